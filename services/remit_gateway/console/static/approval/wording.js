// Each kind of request, and each way that one ends, in plain words.

import { h } from "../lib/dom.js";

export const KINDS = {
  action: {
    headline: ({ tool }) => ["Run ", h("code", tool)],
    lead: ({ agent }) => `${agent} wants to run this tool. It has not run yet.`,
    arguments: "What will run",
    reason: "Why the agent wants it",
    approve: "Approve",
    respond: "Answer instead",
    response:
      "The tool does not run. The agent gets your words in place of its result, and goes on.",
  },
  task: {
    headline: ({ agent }) => ["Start ", h("code", agent)],
    lead: () => "This task may start only once it is approved.",
    arguments: "What will run",
    reason: "What it is asked to do",
    approve: "Approve",
  },
  question: {
    headline: ({ agent }) => ["A question from ", h("code", agent)],
    lead: () => "The task waits for an answer.",
    reason: "The question",
    respond: "Answer",
    response: "The agent gets your words, and goes on.",
  },
  unknown_outcome: {
    headline: ({ tool }) => ["Did ", h("code", tool), " happen?"],
    lead: () =>
      "The tool started and never reported back. It may have acted, or it may not. Look in the system that it acts on, then say what you found.",
    arguments: "What it was running",
    reason: "What is known",
    approve: "Run it again",
    respond: "Say what happened",
    response:
      "The tool does not run again. The agent takes your words as what happened, and goes on.",
  },
};

export const headline = (request) => KINDS[request.kind].headline(request);

export const ENDINGS = {
  approved: ["good", "Approved", "Policy agreed, and the task goes on."],
  answered: ["good", "Answered", "The agent was given the answer."],
  rejected: ["bad", "Rejected", "The task fails."],
  expired: ["wait", "Expired", "Too few people approved in time, so the task fails."],
  withdrawn: [
    "plain",
    "Withdrawn",
    "No decision is needed: the task stopped, policy now denies the action, or its result came after all.",
  ],
};

/** By the gateway's code. Its own remedies speak of the command line. */
export const REFUSALS = {
  own_request: "Ask another approver to open this page.",
  missing_role: "Ask someone with that role to open this page.",
  already_voted: "It waits for someone else's vote.",
  stale_revision: "It was changed before your decision came. Read it as it is now.",
  not_pending: "Your decision changed nothing.",
  policy: "The tool was not run.",
};

export function ruleInWords(rule) {
  if (rule.startsWith("tool:")) return "The tool's own setting";
  return (
    { question: "The agent asked", "unknown-outcome": "Remit never repeats this tool by itself" }[
      rule
    ] ?? h("code.chip", rule)
  );
}

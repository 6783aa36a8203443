// One request. A decision names the revision on the screen, and a later one never takes its place
// unasked, so nobody approves arguments that they have not been shown.

import { address, go } from "../lib/address.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { allOf, anyOf, count, cut } from "../lib/format.js";
import { parseOrKeep } from "../lib/json.js";
import { watch } from "../lib/live.js";
import { badge, facts, meter, notice, scopeChips, taskLink, when } from "../parts/basics.js";
import { button } from "../parts/controls.js";
import { cautions, diff, text, value } from "../parts/values.js";
import { decisions } from "./decisions.js";
import { ENDINGS, headline, KINDS, ruleInWords } from "./wording.js";

const argumentsOf = (request) => parseOrKeep(request.arguments ?? "{}");

export async function requestView(load, signal) {
  const [top, body, standing, actions] = ["header", "div.stack", "div.stack", "div.actions"].map(
    (name) => h(name),
  );
  const news = h("div.report", { role: "status", tabindex: -1 });
  let shown, deciding, purpose;

  function adopt(request) {
    shown = request;
    purpose ??= purposeOf(request.tool, signal);
    fill(body, content(request, purpose));
    deciding = decisions(request, { decided, refused: () => load().then(update) });
  }

  function update(request) {
    const isPending = request.status === "pending";
    // A slow reading may come after the answer to a decision.
    if (shown && isPending && (shown.status !== "pending" || request.revision < shown.revision))
      return;
    if (!shown || !isPending) adopt(request);
    fill(top, title(request));
    fill(standing, votes(request));
    if (!isPending) {
      fill(news, ending(request));
      fill(actions);
    } else if (request.revision > shown.revision) {
      const read = () => {
        adopt(request);
        fill(news).focus();
        update(request);
      };
      fill(news, edited(shown, request));
      fill(actions, button(`Show revision ${request.revision}`, read, "primary"));
    } else if (!actions.contains(deciding)) fill(actions, deciding);
  }

  function decided({ request, outcome }, revision) {
    if (request.revision <= revision) adopt(request);
    fill(news, outcome === "queued" ? queued() : counted());
    update(request);
    dispatchEvent(new Event("decided"));
    setTimeout(() => news.focus()); // Once any dialog has closed.
  }

  await watch(signal, load, update);
  return h("article.card.request", top, body, standing, news, actions);
}

/** The tool's own description, as soon as it comes. A request can be decided without it. */
function purposeOf(tool, signal) {
  const place = h("p.purpose");
  const show = ({ items }) =>
    fill(place, cut(items.find(({ name }) => name === tool)?.description ?? "", 300));
  if (tool) get("/tools", { search: tool }, signal).then(show, () => {});
  return place;
}

function title(request) {
  const isPending = request.status === "pending";
  const state = isPending && request.expires_at ? when(request.expires_at, "left") : undefined;
  return [
    h("div.row.apart", h("h2", headline(request)), badge(request.status, state)),
    isPending && h("p.muted", KINDS[request.kind].lead(request)),
  ];
}

function content(request, purpose) {
  const kind = KINDS[request.kind];
  const data = argumentsOf(request);
  const revision = request.revision > 1 && badge("pending", `Edited: revision ${request.revision}`);
  return [
    kind.arguments &&
      request.arguments && [
        cautions(data),
        h(
          "section",
          h("h3", kind.arguments, " ", revision),
          purpose,
          h("div.data.large", data.size === 0 ? "No arguments." : value(data)),
        ),
      ],
    h(
      "section",
      h("h3", kind.reason),
      request.reason ? h("blockquote", text(request.reason)) : h("p.muted", "It gave no reason."),
    ),
  ];
}

function votes(request) {
  const { approvers, quorum, required_roles: roles, refusal } = request;
  const needed = `${count(quorum, "vote")}${roles.length ? ` from ${anyOf(roles)}` : ""}`;
  const voted = approvers.length ? allOf(approvers) : "Nobody yet";
  return [
    facts({
      "Stopped by": h("span.row", request.rule.split(",").map(ruleInWords)),
      Needs: request.kind !== "question" && needed,
      Voted: (approvers.length > 0 ||
        (request.status === "pending" && request.kind !== "question")) && [
        voted,
        quorum > 1 && meter(approvers.length, quorum, "Votes"),
      ],
      "Requested by": request.requested_by && [
        request.requested_by,
        ", ",
        when(request.created_at),
      ],
      Scope: scopeChips(request.scope),
      Task: taskLink(request.task_id),
      "Part of": request.root_task_id !== request.task_id && taskLink(request.root_task_id),
    }),
    refusal &&
      h("p.muted.text", `The last refused decision was by ${refusal.approver}: ${refusal.reason}`),
  ];
}

const toInbox = () =>
  h(
    "p",
    h(
      "a",
      { href: address("approvals"), onclick: () => go(address("approvals")) },
      "Go on with the inbox",
    ),
  );

const counted = () =>
  notice(
    "good",
    "Your vote counts",
    h("p", "The request needs more votes to go ahead."),
    toInbox(),
  );

const queued = () =>
  notice(
    "plain",
    "Your decision is queued",
    h("p", "It has not been ruled on yet. On a paused task it waits for the resume."),
  );

function ending({ status }) {
  const [tone, name, meaning] = ENDINGS[status];
  return notice(tone, name, h("p", meaning), toInbox());
}

function edited(before, after) {
  return notice(
    "wait",
    "This request was changed while you were reading it",
    h("p", "No vote on the earlier revision counts. This is what differs:"),
    diff(argumentsOf(before), argumentsOf(after)),
  );
}

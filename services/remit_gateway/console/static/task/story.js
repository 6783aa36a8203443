// Folds a task's trail into the entries of its timeline: one for each reply, call, step or message,
// with all that the services recorded about it. No DOM here.

/** Events that tell people nothing by themselves. They stay with the entry before them. */
const QUIET = new Set([
  "AttemptStarted",
  "AttemptHandedOver",
  "StatusChanged",
  "DrawBegun",
  "DrawAnswered",
  "DrawEnded",
  "DescendantsCounted",
  "WorkflowBegun",
  "MessagesRead",
  "StepWoke",
  "GoalForwarded",
  "ForwardingEnded",
  "TaskAdmitted",
  "TaskStopping",
  "SplitClosed",
  "WorkflowAnswered",
  "TurnAwaited",
  "ErasureOrdered",
  "IndexPurged",
]);
const OF_THE_TASK = new Set(["TaskDelegated", "TaskHandedOver", "ContentErased", ...QUIET]);

export class Story {
  /** Each is `{type, at, events, last}`; `last` has the latest data of each type of event. */
  entries = [];
  /** How many verdicts there were of each kind. */
  verdicts = { allow: 0, require_approval: 0, deny: 0 };
  /** The executor's events, which draw a workflow's path and a team's chat. */
  own = [];
  #calls = new Map();
  #uses = [];

  /** Gives the entries that are new or have changed. */
  add(events) {
    return new Set(events.map((event) => this.#add(event)));
  }

  #add(event) {
    const { type, data } = event;
    if (event.service === "executor") this.own.push(event);
    if (type === "VerdictGiven") this.verdicts[data.verdict] += 1;
    if (type === "ModelReplied") this.#uses = data.tool_calls.toReversed();
    const entry = this.#entryOf(event);
    if (type === "ToolRequested") entry.use = this.#uses.pop();
    entry.events.push(event);
    entry.last[type] = data;
    return entry;
  }

  #entryOf({ type, service, stream, data, at }) {
    // A request about an unknown outcome has the call's id, a dot and the attempt's number.
    const callId = data.call_id ?? (service === "executor" ? null : stream.replace(/\.\d+$/, ""));
    const isOfCall =
      callId && (service === "executor" ? !OF_THE_TASK.has(type) : !stream.startsWith("key/"));
    if (isOfCall) {
      if (!this.#calls.has(callId)) this.#calls.set(callId, this.#open("Call", at));
      return this.#calls.get(callId);
    }
    const isQuiet = QUIET.has(type) || (type === "StepEnded" && data.step.startsWith("("));
    return (isQuiet && this.entries.at(-1)) || this.#open(type, at);
  }

  #open(type, at) {
    const entry = { type, at, events: [], last: {} };
    this.entries.push(entry);
    return entry;
  }
}

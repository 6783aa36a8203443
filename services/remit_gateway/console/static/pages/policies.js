import { getAll } from "../lib/api.js";
import { count } from "../lib/format.js";
import { badge, empty, heading, link, when } from "../parts/basics.js";
import { table } from "../parts/lists.js";
import { backtest } from "../parts/backtest.js";

const ORDER = ["active", "shadow", "proposed", "superseded", "retired"];

const COLUMNS = {
  Policy: ({ code, version }) => link("policies", `${code}@${version}`, `${code} ${version}`),
  Status: ({ status }) => badge(status),
  Holds: ({ policy }) =>
    ["grant", "rule", "budget"].map((noun) => count(policy[`${noun}s`].length, noun)).join(", "),
  Since: ({ changed_at: at }) => when(at),
  By: ({ changed_by: by }) => by || "A deployment",
};

export default async function policies({ signal }) {
  const versions = await getAll("/policies", {}, signal);
  versions.sort((one, other) => ORDER.indexOf(one.status) - ORDER.indexOf(other.status));
  return [
    heading("Policies", "All active policies hold together. Without a grant, nothing runs."),
    versions.length
      ? table("Policies", versions, COLUMNS)
      : empty(
          "policies",
          "No policies",
          "Every task is denied until an app with a policy is deployed.",
        ),
    backtest("", signal),
  ];
}

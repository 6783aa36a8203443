// One version of a policy.

import { address } from "../lib/address.js";
import { get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { anyOf, count, duration, money, number } from "../lib/format.js";
import { backLink, badge, card, chips, heading, scopeChips, when } from "../parts/basics.js";
import { table } from "../parts/lists.js";
import { backtest } from "../parts/backtest.js";

const applies = ({ agent, capability }) => [
  chips([capability]),
  agent !== "*" && ["of ", chips([agent])],
];

const RULES = {
  Rule: ({ name }) => h("strong", name),
  "Applies to": applies,
  When: ({ when: condition }) =>
    condition === "true" ? "Always" : h("code.text", condition.trim()),
  Outcome: (rule) => [
    badge(rule.outcome),
    rule.outcome !== "deny" && h("small", requirement(rule)),
  ],
};
const GRANTS = {
  Agent: ({ agent }) => h("strong", agent),
  May: ({ capabilities }) => chips(capabilities),
  "In scope": ({ scope }) => (Object.keys(scope).length ? scopeChips(scope) : "Any"),
};
const BUDGETS = {
  Budget: ({ name }) => h("strong", name),
  "Applies to": (budget) => [applies(budget), scopeChips(budget.scope)],
  Limit: ({ measure, limit }) =>
    measure === "cost_usd" ? money(limit) : `${number(limit)} ${measure}`,
  Period: ({ period_ms: ms }) => (ms ? duration(ms) : "Calendar month"),
  "For each": ({ per }) => chips(per),
};

export default async function policyPage({ id, signal }) {
  const {
    code,
    version,
    status,
    changed_at: at,
    changed_by: by,
    policy,
    text,
  } = await get(route`/policies/${id}`, {}, signal);
  const part = (title, items, columns) =>
    items.length > 0 && card(title, table(title, items, columns));
  return [
    backLink(address("policies"), "Policies"),
    heading(
      [`${code} ${version} `, badge(status)],
      ["Changed ", when(at), ` by ${by || "a deployment"}.`],
    ),
    part("Rules", policy.rules, RULES),
    part("Grants", policy.grants, GRANTS),
    part("Budgets", policy.budgets, BUDGETS),
    backtest(text, signal),
  ];
}

function requirement({ quorum, roles, by_requester, expires_ms, escalate_ms, escalate_to }) {
  return [
    `${count(quorum, "vote")}${roles.length ? ` from ${anyOf(roles)}` : ""}`,
    by_requester && "the requester's counts",
    escalate_ms && `${anyOf(escalate_to)} too after ${duration(escalate_ms)}`,
    expires_ms && `within ${duration(expires_ms)}`,
  ]
    .filter(Boolean)
    .join("; ");
}

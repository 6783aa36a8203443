// A published policy as a file again, to start a draft from. The log keeps no file's text.

export function asYaml({ code, version, grants, rules, budgets }) {
  const section = (name, items) => (items.length ? [`${name}:`, ...items.flatMap(item)] : []);
  return [
    `code: ${flow(code)}`,
    `version: ${flow(version)}`,
    ...section("grants", grants),
    ...section("rules", rules.map(rule)),
    ...section("budgets", budgets.map(budget)),
  ].join("\n");
}

const seconds = (ms) => ms > 0 && `${ms / 1000}s`;

const unlessAny = (pattern) => pattern !== "*" && pattern;

function rule({ name, agent, capability, when, outcome, quorum, roles, ...more }) {
  const escalate = more.escalate_ms > 0 && {
    after: seconds(more.escalate_ms),
    roles: more.escalate_to,
  };
  const approval = outcome !== "deny" && {
    quorum,
    roles,
    by: more.by_requester && "requester",
    expires: seconds(more.expires_ms),
    escalate,
  };
  return {
    name,
    agent: unlessAny(agent),
    capability: unlessAny(capability),
    when,
    outcome,
    approval,
  };
}

function budget({ name, agent, capability, measure, limit, period_ms, scope, per }) {
  return {
    name,
    agent: unlessAny(agent),
    capability: unlessAny(capability),
    [measure]: limit,
    period: seconds(period_ms) || "month",
    scope,
    per,
  };
}

/** Without what is false or empty, which a file leaves out. */
const given = (fields) =>
  Object.entries(fields).filter(
    ([, value]) => value !== false && (typeof value !== "object" || Object.keys(value).length > 0),
  );

function item(fields) {
  return given(fields).map(([key, value], at) => {
    const written =
      key === "when" ? `|-${`\n${value.trim()}`.replaceAll("\n", "\n      ")}` : flow(value);
    return `  ${at ? " " : "-"} ${key}: ${written}`;
  });
}

function flow(value) {
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (typeof value === "object")
    return `{${given(value)
      .map((pair) => pair.map(flow).join(": "))
      .join(", ")}}`;
  const isBare = /^[a-z][\w.-]*$/i.test(value) && !/^(true|false|null|yes|no|on|off)$/i.test(value);
  return isBare ? value : JSON.stringify(value);
}

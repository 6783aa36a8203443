// The inbox, with one request open beside it. A phone shows the one or the other.

import { requestView } from "../approval/request.js";
import { headline } from "../approval/wording.js";
import { address } from "../lib/address.js";
import { get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cut } from "../lib/format.js";
import { backLink, badge, empty, failure, heading, when } from "../parts/basics.js";
import { tabs } from "../parts/controls.js";
import { paged } from "../parts/lists.js";
import { inBrief } from "../parts/values.js";

const VIEWS = [
  ["pending", "Waiting"],
  ["all", "All"],
];

export default async function approvals({ id, query, signal }) {
  const isHistory = query.status === "all";
  let open = id;
  // The first is opened only as the page loads: nothing may change under a hand about to approve.
  let opensFirst = matchMedia("(min-width: 1100px)").matches;
  function show(requests) {
    if (opensFirst) open ||= requests[0].request_id;
    return h(
      "ul.inbox",
      requests.map((request) => entry(request, request.request_id === open, query)),
    );
  }
  const list = await paged({
    signal,
    path: "/approvals",
    query: isHistory ? { status: "all", order: "newest" } : {},
    every: 3000,
    show,
    none: isHistory
      ? empty("approvals", "No requests", "Settled requests are kept here for 7 days.")
      : empty(
          "check",
          "Nothing is waiting",
          "When a rule or a tool asks for a person, the request appears here.",
        ),
  });
  opensFirst = false;
  const load = () => get(route`/approvals/${open}`, {}, signal);
  const request = open && (await requestView(load, signal).catch(failure));
  return [
    heading(
      "Approvals",
      null,
      tabs("Requests", "status", VIEWS, (to) => address("approvals", null, to)),
    ),
    h(
      "div.split",
      { "data-open": Boolean(open) },
      list,
      request && h("div.stack", backLink(address("approvals", null, query), "Inbox"), request),
    ),
  ];
}

function entry(request, isOpen, query) {
  const { status, quorum, approvers, expires_at: expiry } = request;
  const gist =
    request.kind === "question"
      ? request.reason
      : inBrief(request.arguments ?? "{}") || request.reason;
  return h(
    "li",
    h(
      "a",
      { href: address("approvals", request.request_id, query), "aria-current": isOpen && "true" },
      h("span.row.apart", h("strong", headline(request)), h("small", when(request.created_at))),
      gist && h("span.gist", cut(gist, 120)),
      h(
        "span.row",
        h("small", request.agent),
        status !== "pending" && badge(status),
        request.kind === "unknown_outcome" && badge("unknown", "Outcome unknown"),
        status === "pending" &&
          quorum > 1 &&
          badge("plain", `${approvers.length} of ${quorum} votes`),
        status === "pending" && expiry && badge("pending", when(expiry, "left")),
      ),
    ),
  );
}

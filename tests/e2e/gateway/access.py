"""Who may do what, for every operation. Each protocol holds its own messages to this one table.

    check(world, "get_task", lambda key, world: "ok" or the code of the refusal)

An attempt aims at `world.task_id`, `world.thread_id`, `world.request_id` and so on, which all lie
in `world.scope`, and gives what it submits that scope. A list must show its target: else it is
`not_found`. An attempt that changes its target first calls `world.renew()`.
"""

from functools import cached_property
from typing import NamedTuple
from uuid import uuid4

from remit.client import Client
from remit.deploy import open_reader
from remit.log import Outgoing
from remit_schemas import topics
from remit_schemas.public import Goal
from tests.stack import eventually

ROLES = ("submitter", "approver", "auditor", "admin", "finance")
ANYONE, READERS = set(ROLES), {"submitter", "approver", "auditor", "admin"}
SUBMITTERS, AUDITORS, ADMINS = {"submitter", "admin"}, {"auditor", "admin"}, {"admin"}


class Rule(NamedTuple):
    roles: set[str]
    foreign: str
    """What an admin of another scope gets."""
    spans_scopes: bool = False
    """Its target lies in no one scope of ours, so the keys that have none are tried."""


def _hidden(roles):
    return Rule(roles, "not_found")


def _confined(roles):
    return Rule(roles, "foreign_scope")


def _unbound(roles):
    return Rule(roles, "foreign_scope", spans_scopes=True)


RULES = {
    "sign_in": Rule(ANYONE, "ok"),
    "get_session": Rule(ANYONE, "ok"),
    "submit_goal": _confined(SUBMITTERS),
    "submit_goals": _confined(SUBMITTERS),
    "list_tasks": _hidden(READERS),
    "get_task": _hidden(READERS),
    "get_tree": _hidden(READERS),
    "get_trail": _hidden(READERS),
    "stream_task": _hidden(READERS),
    "control_task": _hidden(SUBMITTERS),
    "control_task/migrate": _hidden(ADMINS),
    "fork_task": _hidden(SUBMITTERS),
    "list_threads": _hidden(READERS),
    "get_thread": _hidden(READERS),
    "stop_thread": _hidden(SUBMITTERS),
    "list_agents": Rule(READERS, "ok"),
    "get_agent": Rule(READERS, "ok"),
    "list_tools": Rule(READERS, "ok"),
    "list_approvals": _hidden(READERS),
    "get_approval": _hidden(READERS),
    "decide": _hidden({"submitter", "approver", "admin"}),
    "list_dead_letters": _hidden(AUDITORS),
    "retry_dead_letter": _hidden(ADMINS),
    "create_key": _confined(ADMINS),
    "list_keys": _hidden(ADMINS),
    "revoke_key": _hidden(ADMINS),
    "get_service_levels": _confined(AUDITORS),
    "search_audit": _hidden(AUDITORS),
    "search_audit/task": _hidden(AUDITORS),
    "export_task": _hidden(AUDITORS),
    "list_seals": _unbound(AUDITORS),
    "verify_log": _unbound(AUDITORS),
    "read_log": _unbound(AUDITORS),
    "get_schema": _unbound(AUDITORS),
    "list_policies": _unbound(AUDITORS),
    "get_policy": _unbound(AUDITORS),
    "check_policies": _unbound(AUDITORS),
    "explain_action": _unbound(AUDITORS),
    "backtest_policies": _unbound(AUDITORS),
    "list_budgets": _unbound(AUDITORS),
    "publish_policies": _unbound(ADMINS),
    "activate_policy": _unbound(ADMINS),
    "shadow_policy": _unbound(ADMINS),
    "retire_policy": _unbound(ADMINS),
    "erase": _hidden(ADMINS),
    "list_documents": _confined(ADMINS),
    "ingest_documents": _confined(ADMINS),
    "search_documents": _confined(ADMINS),
    "forget_documents": _confined(ADMINS),
    "reindex_documents": _unbound(ADMINS),
    "list_fleets": Rule(READERS, "ok"),
    "list_runs": _hidden(READERS),
    "start_run": _confined(SUBMITTERS),
    "get_run": _hidden(READERS),
    "list_results": _hidden(READERS),
    "control_run": _hidden(SUBMITTERS),
    "retry_run": _hidden(SUBMITTERS),
    "list_schedules": Rule(READERS, "not_found", spans_scopes=True),
    "get_schedule": Rule(READERS, "not_found", spans_scopes=True),
    "control_schedule": Rule(ADMINS, "not_found", spans_scopes=True),
}
OPEN = {"sign_out"}
"""These need no credential."""


def check(world, operation, attempt):
    rule = RULES[operation]
    keys = world.unbound if rule.spans_scopes else world.keys
    expected = {role: "ok" if role in rule.roles else "forbidden" for role in ROLES}
    expected |= dict.fromkeys(["nobody", "unknown", "revoked"], "unauthenticated")
    expected |= {"foreign": rule.foreign}
    callers = keys | world.strangers
    if "submitter" in rule.roles and rule.foreign == "not_found":
        callers["other submitter"], expected["other submitter"] = world.neighbour, "not_found"

    assert {who: attempt(key, world) for who, key in callers.items()} == expected, operation


class World:
    """Keys inside a scope, outside it and without one, and the work of its submitter."""

    def __init__(self, stack):
        self.stack, self.name = stack, uuid4().hex[:8]
        self.scope = {"tenant": self.name}
        self.root = Client(settings=stack.settings)
        self.keys = {role: self.key(role, self.scope) for role in ROLES}
        self.unbound = {role: self.key(role) for role in ROLES}
        self.neighbour = self.key("submitter", self.scope)
        revoked = self.root.create_key(uuid4().hex, ["admin"])
        self.root.revoke_key(revoked.name)
        foreign = self.key("admin", {"tenant": "another"})
        self.strangers = {"nobody": "", "unknown": "remit_x", "revoked": revoked.key}
        self.strangers["foreign"] = foreign
        self.submitter = self.client(self.keys["submitter"])
        self.thread_id = self.submitter.prompt("scribe", "hello").thread_id
        self.task_id = None
        self.renew()

    def key(self, role, scope=None):
        return self.root.create_key(f"{role}-{uuid4().hex[:8]}", [role], scope).key

    def client(self, key):
        return Client(self.stack.settings.gateway_url, key)

    def renew(self):
        """Sees to it that the task waits for its request."""
        if not (self.task_id and self.root.task(self.task_id).requests):
            task = self.submitter.run("support", "refund A-1", stream=True)
            self.task_id, self.request_id = task.task_id, task.requests[0].request_id

    @cached_property
    def ended_id(self):
        return self.submitter.run("support", "total A-1").task_id

    @cached_property
    def run_id(self):
        return self.submitter.start_run("readers", ["hello"]).run_id

    @cached_property
    def letter_id(self):
        """Of a goal of the scope that took the id of another."""
        reader, goal = open_reader(self.stack.settings), Goal(self.ended_id, "-", scope=self.scope)
        value = reader.codec.encode(topics.GOALS, goal)
        reader.log.send([Outgoing(topics.GOALS.name, 0, None, value)])
        letters = eventually(
            lambda: [each for each in self.root.dead_letters() if each.goal_id == goal.goal_id]
        )
        return letters[0].id

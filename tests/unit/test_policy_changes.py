"""The life of a policy's versions, and trying one out before it counts."""

import pytest

from remit import Agent, RemitError, Reply, tool
from remit.policy_ledger import Version
from remit.policy_versions import view_of
from remit.publishing import publish
from remit.testing import Sandbox
from remit_policy import publishing
from remit_policy.backtest import backtest
from remit_policy.desk import Desk
from remit_policy.files import Action, PolicyFile, Vocabulary
from remit_schemas import topics
from remit_schemas.record import About
from tests.unit.kit import call, outcomes, policy, rows

CEILING = "- {name: ceiling, capability: pay, when: args.amount > 100, outcome: deny}"
GATE = "- {name: gate, capability: pay, when: args.amount > 10, outcome: require_approval}"
FLAGGED = "- {name: flagged, capability: pay, when: has(context.flag), outcome: deny}"


@tool
def pay(amount: int) -> str:
    return "paid"


def payer(turn):
    return "done" if turn.tool_results else Reply(tool_calls=[call(pay, amount=int(turn.input))])


AGENT = Agent("a", payer, tools=[pay])


class Operator:
    def __init__(self, folder, rules=""):
        self.folder = folder
        (folder / "new").mkdir()
        self.box = Sandbox(AGENT, policies=policy(folder, rules))

    @property
    def desk(self):
        return Desk(self.box.stack.reader)

    def files(self, rules, version=2, **more):
        return self.desk.read(policy(self.folder / "new", rules, version=version, **more))

    def apply(self, change):
        publish([change], self.box.stack.reader)
        self.box.settle()

    def propose(self, rules, as_what="proposed", version=2):
        self.apply(publishing.propose(self.files(rules, version), as_what, "operator"))

    def statuses(self):
        return {name: version.status for name, version in self.desk.ledger.versions.items()}

    def pays(self, amount):
        return outcomes(self.box.run("a", str(amount))) == ["ok"]

    def backtest(self, rules):
        book = self.desk.book(file.policy for file in self.files(rules))
        return backtest(book, self.box.stack.reader, None)


def test_a_version_counts_from_its_activation_until_it_is_superseded_or_retired(tmp_path):
    operator = Operator(tmp_path)
    operator.propose(CEILING)
    assert (operator.statuses(), operator.pays(500)) == ({"p@1": "active", "p@2": "proposed"}, True)

    operator.apply(publishing.activate("p@2", "operator"))
    assert operator.statuses() == {"p@1": "superseded", "p@2": "active"}
    assert not operator.pays(500)
    assert rows(operator.box, topics.POLICY_DECISION_ROWS, "rule", "policy_version")[-1] == (
        "ceiling",
        "p@2",
    )

    operator.apply(publishing.activate("p@1", "operator"))
    assert operator.pays(500)

    operator.apply(publishing.retire("p", "operator"))
    assert operator.statuses() == {"p@1": "retired", "p@2": "superseded"}
    assert operator.box.run("a", "1").error_code == "policy_denied"


def test_other_content_under_a_proposed_version_is_a_conflict(tmp_path):
    operator = Operator(tmp_path)
    operator.propose(CEILING)
    operator.propose(CEILING)

    with pytest.raises(RemitError, match=r"policy.yaml:2: p@2 was published before"):
        operator.propose(GATE)
    assert operator.desk.ledger.changes == 2


def test_an_unknown_version_or_code_is_refused_with_the_likely_one(tmp_path):
    operator = Operator(tmp_path)

    with pytest.raises(RemitError, match="Did you mean 'p@1'"):
        operator.apply(publishing.activate("p@11", "operator"))
    with pytest.raises(RemitError, match="No active policy has the code 'q'"):
        operator.apply(publishing.retire("q", "operator"))


def test_a_restart_keeps_an_operators_change_and_a_new_version_in_the_app_replaces_it(tmp_path):
    operator = Operator(tmp_path)
    operator.propose(CEILING, "activated")

    operator.box.deploy(AGENT, policies=policy(tmp_path))
    assert not operator.pays(500)

    operator.box.deploy(AGENT, policies=policy(tmp_path, version=3))
    assert operator.pays(500)


def test_a_shadow_is_recorded_and_decides_nothing(tmp_path):
    operator = Operator(tmp_path)
    operator.propose(CEILING, "shadowed")
    assert operator.pays(500)
    operator.propose(CEILING)
    assert operator.pays(500)

    columns = "verdict", "shadow_verdict", "shadow_rule"
    assert rows(operator.box, topics.POLICY_DECISION_ROWS, *columns)[1::2] == [
        ("allow", "deny", "ceiling"),
        ("allow", None, None),
    ]


def test_a_backtest_counts_each_action_once_and_writes_nothing(tmp_path):
    operator = Operator(tmp_path, GATE)
    for amount in 5, 50, 500:
        for request in operator.box.run("a", str(amount), goal_id=f"g{amount}").requests:
            operator.box.edit(request, {"amount": 1})

    report = operator.backtest(CEILING)

    assert (report.actions, report.changed, report.more_approvals) == (6, 2, -2)
    assert [(e.task_id, e.was, e.would_be, e.rule) for e in report.examples] == [
        ("g50", "require_approval", "allow", "granted"),
        ("g500", "require_approval", "deny", "ceiling"),
    ]
    assert operator.backtest(GATE).changed == 0
    assert operator.statuses() == {"p@1": "active"}


def test_a_backtest_has_the_evidence_that_no_rule_read_at_the_time(tmp_path):
    operator = Operator(tmp_path)
    operator.box.run("a", "5", goal_id="flagged", context={"flag": True})
    operator.box.run("a", "5", goal_id="plain")

    assert [example.task_id for example in operator.backtest(FLAGGED).examples] == ["flagged"]


def test_a_backtest_reports_actions_whose_key_is_gone_and_does_not_judge_them(tmp_path):
    operator = Operator(tmp_path)
    operator.pays(500)
    operator.box.stack.log.places[topics.KEYS.name, 0].records.clear()

    report = operator.backtest(CEILING)

    assert (report.actions, report.erased, report.changed) == (0, 2, 0)


def test_an_explanation_has_every_rule_and_names_a_missing_grant(tmp_path):
    operator = Operator(tmp_path, f"{CEILING}\n{GATE}\n{FLAGGED}")
    desk, about = operator.desk, About(agent="a")

    judged, rules = desk.explain(desk.book(), about, "pay", '{"amount": "500"}', "")
    assert (judged.verdict, judged.rule, judged.arguments) == ("deny", "ceiling", '{"amount":500}')
    assert [(r["rule"], r["holds"]) for r in rules] == [
        ("ceiling", True),
        ("gate", True),
        ("flagged", False),
    ]

    (narrow,) = operator.files("", grants="[{agent: a, capabilities: [pay], scope: {site: x}}]")
    judged, _ = desk.explain(desk.book([narrow.policy]), about, "pay", "{}", "")
    assert 'holds pay only for goals with the scope {"site":"x"}' in judged.reason


def test_a_published_version_reads_back_as_a_file_that_says_the_same(tmp_path):
    text = """
        code: "007"
        version: 1.10
        grants: [{agent: "*", capabilities: ["task:run", pay], scope: {country: NO, tier: 1.0}}]
        rules:
          - {name: never, outcome: deny}
          - name: "größer: 5"
            capability: pay
            when: args.amount > 5 && requested_by != 'a "b"'
            outcome: require_approval
            approval:
              {quorum: 2, roles: [a], by: requester, expires: 1d90.5s,
               escalate: {after: 1h, roles: [b]}}
        budgets:
          - {name: calls, calls: 2_000_000, capability: "*", period: 1h, per: [scope.country]}
          - {name: money, cost_usd: 0.000025, period: month, scope: {tier: "1"}}
    """
    vocabulary = Vocabulary(
        ["teller"], [Action.taking("", "task:run"), Action.taking("pay", "pay", "amount")], []
    )
    first = PolicyFile(tmp_path, vocabulary, text.encode()).policy

    shown = view_of(Version(first, "active", 0, "")).text

    assert PolicyFile(tmp_path, vocabulary, shown.encode()).policy == first

"""`remit policy check` finds the keys whose absence would make a rule deny."""

import json
import subprocess
from itertools import product
from pathlib import Path
from random import Random

import pytest
from pydantic import BaseModel

from remit import Agent, tool
from remit.app import App
from remit.testing import Sandbox
from remit_policy import checking, conditions
from remit_policy.desk import Desk
from remit_policy.files import PolicyFile, Vocabulary
from remit_policy.guards import unguarded
from tests.stack import REMIT
from tests.unit.kit import EVERYTHING, policy


class Line(BaseModel):
    sku: str
    count: int = 1
    notes: dict[str, str]


@tool(capability="money:refund")
def refund(amount: float, lines: list[Line], first: Line | None = None, currency: str = "EUR"): ...


@tool(capability="money:pay")
def pay(amount: float, payee: str): ...


AGENTS = [Agent("a", print, tools=[refund, pay]), Agent("b", print)]
VOCABULARY = Vocabulary.of_app(App.of(AGENTS, []))


def findings(folder, rules, grants=EVERYTHING):
    file = PolicyFile(*policy(folder, rules, grants), VOCABULARY)
    return list(unguarded([file], [file.policy]))


def guards(folder, when, capability="*", agent="*", grants=EVERYTHING):
    rule = {"name": "r", "outcome": "deny", "when": when, "capability": capability, "agent": agent}
    return [finding.guard for finding in findings(folder, f"- {json.dumps(rule)}", grants)]


@pytest.mark.parametrize(
    ("when", "capability", "expected"),
    [
        ("scope.site == 'x'", "*", ["has(scope.site)"]),
        ("scope['cost-centre'] == 'x'", "*", ['"cost-centre" in scope']),
        ("context.a.b > 1.5", "*", ["has(context.a)", "has(context.a.b)"]),
        ("has(context.a.b)", "*", ["has(context.a)"]),
        ("has(context.a) && context.a.b", "*", ["has(context.a.b)"]),
        ("has(scope.a) || scope.a == 'x'", "*", ["has(scope.a)"]),
        ("has(scope.a) && scope.b == 'x'", "*", ["has(scope.b)"]),
        ("has(scope.a) && agent == 'a' || scope.a == 'x'", "*", ["has(scope.a)"]),
        ("has(scope.a) ? false : scope.a == 'x'", "*", ["has(scope.a)"]),
        ("'x' in context.flags", "*", ["has(context.flags)"]),
        ("{'k': [scope.a]}.k == []", "*", ["has(scope.a)"]),
        ("has(context.max) && context.max[agent] > 1", "*", ["agent in context.max"]),
        ("has(context.all) && context.all.exists(o, o.late)", "*", ["has(o.late)"]),
        ("args.amount > 5", "*", ["has(args.amount)"]),
        ("tool != '' && args.amount > 5", "*", ["has(args.amount)"]),
        ("args.payee == 'x'", "money:*", ["has(args.payee)"]),
        ("tool == 'refund' && args.payee == 'x'", "*", ["has(args.payee)"]),
        ("args.lines.all(l, l.notes.gift == 'x')", "money:refund", ["has(l.notes.gift)"]),
        ("['pay'].exists(tool, tool == 'pay' && args.payee == '')", "*", ["has(args.payee)"]),
    ],
)
def test_an_unguarded_key_is_reported_with_its_guard(tmp_path, when, capability, expected):
    assert guards(tmp_path, when, capability) == expected


@pytest.mark.parametrize(
    ("when", "capability"),
    [
        ("has(scope.a) && scope['a'] == 'x'", "*"),
        ("scope.a == 'x' && 'a' in scope", "*"),
        ("!has(scope.a) || scope.a == 'x'", "*"),
        ("has(scope.a) == false || scope.a == 'x'", "*"),
        ("(has(scope.a) ? scope.a : '') == 'x'", "*"),
        ("has(context.a) && has(context.a.b) && context.a.b", "*"),
        ("has(context.max) && agent in context.max && context.max[agent] > 1", "*"),
        ("has(context.all) && context.all.exists(o, has(o.late) && o.late)", "*"),
        ("scope.exists(k, scope[k] == 'x')", "*"),
        ("[{'a': 1}].exists(scope, scope.a == 1)", "*"),
        ("agent == 'scope.a' // context.b", "*"),
        ("args.amount > 5", "money:*"),
        ("args.currency == 'EUR' && args.first != null && args.first.count > 1", "money:refund"),
        ("args.lines.exists(l, l.sku == 'x' && l.count > 1) && args.lines[0].sku == ''", "*refund"),
        ("tool == 'pay' && args.payee == 'x'", "*"),
        ("tool in ['pay', 'refund'] && args.amount > 5", "*"),
        ("!capability.startsWith('money:') || args.amount > 5", "*"),
        ("['pay'].exists(t, t == tool) && args.payee == 'x'", "*"),
        ("has(args.payee) && args.amount > 5", "*"),
        ("args.input == 'x'", "delegate:*"),
    ],
)
def test_a_guarded_key_raises_no_alarm(tmp_path, when, capability):
    assert guards(tmp_path, when, capability) == []


def test_a_key_that_every_grant_asks_for_needs_no_guard(tmp_path):
    grants = "[{agent: a, capabilities: '*', scope: {site: x}}, {agent: b, capabilities: task:run}]"

    def found(**where):
        return guards(tmp_path, "scope.site == 'x'", grants=grants, **where)

    assert found(agent="a") == found(capability="money:*") == []
    assert found() == ["has(scope.site)"]


@pytest.mark.parametrize("style", ["|", ">-  # scope.a", ""])
def test_the_line_is_that_of_the_unguarded_reading(tmp_path, style):
    rule = f"""\
    - name: r
      outcome: deny
      when: {style}
        has(scope.a) && scope.a == 'é'
        || agent == 'x'
        || scope.a == 'y'
    """

    assert [(found.line, found.key) for found in findings(tmp_path, rule)] == [(10, "scope.a")]


def test_findings_agree_with_the_evaluator_on_random_conditions(tmp_path):
    random = Random(4)
    tests = ["has(scope.a)", "'b' in scope", "scope.a == 'x'", "scope.b == 'x'", "tool == 'pay'"]

    def condition(depth):
        if not depth:
            return random.choice(tests)
        form = random.choice(["({} && {})", "({} || {})", "!({})", "({} ? {} : {})"])
        return form.format(*(condition(random.randrange(depth)) for _ in range(3)))

    kinds = set()
    for when in (condition(3) for _ in range(150)):
        denies = False
        for name, a, b in product(["pay", "refund"], ["x", "y", None], ["x", "y", None]):
            scope = {key: value for key, value in {"a": a, "b": b}.items() if value}
            values = conditions.activation({"tool": name, "scope": scope})
            denies |= isinstance(conditions.evaluate(when, values), str)
        found = bool(guards(tmp_path, when, "money:*"))
        assert found or not denies, when
        kinds.add((found, denies))
    assert kinds >= {(True, True), (False, False)}


def test_files_are_checked_with_the_grants_in_force(tmp_path):
    scoped = policy(tmp_path, grants="[{agent: a, capabilities: '*', scope: {site: x}}]")
    desk = Desk(Sandbox(AGENTS, policies=scoped).stack.reader)
    new = tmp_path / "new.yaml"
    new.write_text(
        "code: q\nversion: 1\nrules: [{name: r, outcome: deny, when: scope.site == scope.home}]"
    )

    assert [finding.key for finding in checking.among_active(desk.read([new]), desk)] == [
        "scope.home"
    ]


def remit(*words):
    return subprocess.run([*REMIT, *words], capture_output=True, text=True)


def test_the_command_prints_findings_and_fails(tmp_path):
    remit("init", tmp_path / "app")
    assert remit("policy", "check", tmp_path / "app").stdout == "No mistakes found.\n"
    (path,) = policy(tmp_path / "app/policies", "- {name: r, outcome: deny, when: context.late}")

    text, data = (remit("policy", "check", tmp_path / "app", *more) for more in ([], ["--json"]))

    (found,) = json.loads(data.stdout)
    assert (text.returncode, data.returncode) == (1, 1)
    assert (found["file"], found["line"], found["guard"]) == (str(path), 5, "has(context.late)")
    assert text.stdout == f"{path}:5: {found['message']}\n"


def test_the_examples_are_clean():
    apps = [path.parent for path in Path(__file__).parents[2].glob("examples/*/policies")]
    assert apps
    for app in apps:
        checked = remit("policy", "check", app)
        assert (checked.returncode, checked.stdout) == (0, "No mistakes found.\n"), checked.stderr

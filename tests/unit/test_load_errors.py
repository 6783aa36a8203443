"""A mistake in an app or a policy is reported with its file, its line and the fix."""

import sys

import pytest
from msgspec.structs import replace

from remit import Agent, tool
from remit.app import App
from remit.errors import AppError
from remit.publishing import publications
from remit_policy.files import PolicyFile, Vocabulary
from remit_schemas.tables import Grant, Policy, Rule

OPENING = """from dataclasses import make_dataclass
from typing import Iterable
from remit import *
def f(x: int): ...
Careless = make_dataclass("Careless", [("note", str, None)])
first = Agent("first", f, default=True)
"""
HEAD = "code: p\nversion: 1\n"
RULE = HEAD + "rules:\n- name: r\n  outcome: require_approval\n  "


@tool
def refund(amount: float, lines: dict[str, int]) -> None: ...


@tool
def look_up(order_id: str) -> None: ...


APP = App.of([Agent("support", print, tools=[refund, look_up])], [])


@pytest.fixture(autouse=True)
def forget_apps(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("app", None)


def read(tmp_path, text):
    path = tmp_path / "p.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return PolicyFile(path, Vocabulary.of_app(APP)).policy


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("a = Agent('a', 'gpt-5')", '"PROVIDER:NAME"'),
        ("a = Agent('a b', f)", "letters, digits"),
        ("a = Agent('a', f, tools=[f])", "@tool"),
        ("a = Agent('a', f, tools=tool(f))", "tools=[f]"),
        ("a = Agent('a', f, tools=None)", "list of tools"),
        ("a = Agent('a', f, max_steps=0)", "1 or more"),
        ("a = Agent('a', f, timeout='5s')", "seconds or a timedelta"),
        ("a = Agent('a', f, timeout=True)", "seconds or a timedelta"),
        ("a = Agent('a', f, version=1)", "Give a string"),
        ("a = Agent('first', f)", "Rename one"),
        ("a = Agent('a', f, default=True)", "Keep it on one"),
        ("t, u = tool(f), tool(f)", "Rename one"),
        ("t = tool('refund')", "Pass options by name"),
        ("t = tool(f, approval=True)", '"required"'),
        ("t = tool(f, idempotant=True)", "idempotent"),
        ("t = tool(f, attempts=2)", "Add idempotent=True"),
        ("t = tool(f, capability='pay:*')", "no spaces or *"),
        ("t = tool(f, description=None)", "Give a string"),
        ("t = tool(f, reconcile=lambda: None)", "the tool's parameters"),
        ("t = tool(f, reconcile=True)", "the tool's parameters"),
        ("t = tool(lambda x: x, name='t')", "`x: str`"),
        ("t = tool(lambda *x: x, name='t')", "ordinary parameter"),
        ("@tool\ndef t(x: 'Missing'): ...", "module level"),
        ("@tool\ndef t(x: Agent): ...", "plain types"),
        ("@tool\ndef t(x: int = object()): ...", "None"),
        ("@tool\ndef t(x: float = float('inf')): ...", "None"),
        ("@tool\ndef t(a: ToolContext, b: ToolContext): ...", "Keep one"),
        ("@tool\ndef t(x: Careless): ...", "Add `| None`"),
        ("@tool\ndef t(x: Iterable[int]): ...", "Use a list"),
        ("@tool\ndef t(): yield", "Return its result"),
        ("import no_such_package", "Install it"),
        ("a = (", "Correct this line"),
        ("raise SystemExit(1)", "without raising"),
    ],
)
def test_a_mistake_in_an_app(tmp_path, line, fix):
    (tmp_path / "app.py").write_text(OPENING + line)

    with pytest.raises(AppError) as raised:
        App.load(tmp_path)

    assert str(raised.value).startswith(f"{tmp_path}/app.py:7: ")
    assert fix in str(raised.value)


def test_an_app_needs_its_file_and_an_agent(tmp_path):
    with pytest.raises(AppError, match="remit init"):
        App.load(tmp_path)
    (tmp_path / "app.py").touch()
    with pytest.raises(AppError, match=r"app\.py: There is no agent\. Add one"):
        App.load(tmp_path)


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("", 1, "delete it"),
        ("code: p", 1, "Add `version"),
        (HEAD + "grant: []", 3, "'grants'"),
        ("code:\xa0p\nversion: 1", 1, "no-break space"),
        (
            HEAD + "grants:\n- agent: \uff53\uff55\uff50\uff50ort\n  capabilities: []",
            4,
            "'support'",
        ),
        (HEAD + "code: q", 3, "Merge the two"),
        (HEAD + "grants:\n\t- agent: a", 4, "Indent with spaces"),
        (HEAD + "grants:\n- agent: *\n", 4, "quotes"),
        (HEAD + "grants:\n- agent: suport\n  capabilities: []", 4, "'support'"),
        (HEAD + "grants:\n- agent: support\n  capabilities: [refunds]", 5, "'refund'"),
        (HEAD + "grants:\n- agent: support\n  capabilities: a, b", 5, "brackets"),
        (HEAD + "rules:\n- {name: r, outcome: allow}", 4, "deny, require_approval"),
        (HEAD + "rules:\n- {name: r, outcome: deny, approval: {}}", 4, "Remove it"),
        (RULE + "\n- {name: r, outcome: deny}", 7, "Rename one"),
        (RULE + "capability: refnd", 6, "'refund'"),
        (RULE + "when:", 6, "after the colon"),
        (RULE + "when: amount > 5", 6, "Write CEL over"),
        (RULE + "when: args.amount = 5", 6, "Write CEL over"),
        (RULE + "when: size(args)", 6, "not true or false"),
        (RULE + "when: !has(args.amount)", 6, "quotes"),
        (RULE + "when: ! has(args.amount)", 6, "quotes"),
        (RULE + "when: !!has(args.amount) || true", 6, "quotes"),
        (RULE + "when: args.amout > 5", 6, "Did you mean 'amount'?"),
        (RULE + "when: has(args.amout) && args.amout > 5", 6, "'amount'"),
        (RULE + "when: args['amout'] > 5", 6, "'amount'"),
        (RULE + "when: ('amout' in args)", 6, "'amount'"),
        (RULE + "when: args.amount > 5\n  capability: look_up", 6, "order_id"),
        (RULE + "when: args.amount > 5\n  capability: task:run", 6, "capability"),
        (RULE + "approval: {quorum: 0}", 6, "1 or more"),
        (RULE + "approval: {expires: 4}", 6, "4h"),
        (RULE + "approval: {roles: []}", 6, "brackets"),
        (RULE + "approval: {by: anyone}", 6, "requester"),
        (HEAD.encode() + b"description: caf\xe9", 3, "UTF-8"),
        (HEAD + "description: \x07", 3, "UTF-8"),
    ],
)
def test_a_mistake_in_a_policy(tmp_path, text, line, fix):
    with pytest.raises(AppError) as raised:
        read(tmp_path, text)

    assert str(raised.value).startswith(f"{tmp_path}/p.yaml:{line}: ")
    assert fix in str(raised.value)


@pytest.mark.parametrize(
    "when",
    [
        "tool == 'refund' && args.amount > 5 || has(args.order_id)",
        "args.lines.anything > 1 && args['lines']['other'] > 1",
        "args.size() > 0 && args.exists (k, k == 'x')",
        r"""agent == 'args.x' || agent == "\"args.y" || agent == '''args.z'''""",
        "context.args.x == 1 && context . args . y == 1 && 'k' in args.lines",
        "context.calls.exists(args, args.x == 1)",
        "args['order' + '_id'] == 'x' && 'order' + '_id' in args",
        "true // args.x",
    ],
)
def test_a_sound_use_of_args_raises_no_alarm(tmp_path, when):
    assert read(tmp_path, f"{RULE}when: |\n    {when}").rules[0].when == when


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_are_read_as_they_are_written(tmp_path, encoding):
    text = """---
code: p
version: 1.10
grants:
  - {agent: &who support, capabilities: refund, scope: {country: NO, site: 007}}
rules:
  - name: café
    agent: *who
    when: "!has(args.amount)"
    outcome: require_approval
    approval: {expires: 1h 30m, roles: finance}
"""
    rule = Rule("café", "require_approval", "!has(args.amount)", "support", "*", 1, ["finance"])

    policy = read(tmp_path, text.replace("\n", "\r\n").encode(encoding))

    grant = Grant("support", ["refund"], {"country": "NO", "site": "007"})
    assert policy == Policy("p", "1.10", [grant], [replace(rule, expires_ms=5_400_000)])


def test_two_files_cannot_share_a_code(tmp_path):
    files = [tmp_path / "a.yaml", tmp_path / "b.yaml"]
    for file in files:
        file.write_text(HEAD)

    with pytest.raises(AppError, match=r"b\.yaml:1: .*a\.yaml:1 has this code too"):
        publications(App.of(APP.agents.values(), files))


def test_a_policy_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(AppError, match=r"gone\.yaml cannot be read"):
        PolicyFile(tmp_path / "gone.yaml", Vocabulary.of_app(APP))


def test_two_apps_may_each_have_a_module_of_one_name(tmp_path):
    for name in "first", "second":
        (folder := tmp_path / name).mkdir()
        (folder / "namesake.py").write_text(f"NAME = {name!r}")
        (folder / "app.py").write_text(
            "import namesake, remit\nagent = remit.Agent(namesake.NAME, 'local:model')"
        )
        assert list(App.load(folder).agents) == [name]

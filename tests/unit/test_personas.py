"""Agents from YAML, skills and other packages, and the mistakes in them."""

import json
import sys
import textwrap

import pytest

from remit.app import App
from remit.errors import AppError
from remit.testing import Sandbox

HEAD = "name: support\nmodel: local:m\n"
RULE = HEAD + "escalation_rules:\n- target: human\n  "
SKILL = "---\nversion: 1.10\n---\nBe brief.\n"
POLICY = 'code: p\nversion: 1\ngrants: [{agent: "*", capabilities: ["*"]}]'


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files, with __ for / and _ for the last dot in their names. Gives the folder."""
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    monkeypatch.setenv("REMIT_LOCAL_BASE_URL", "http://127.0.0.1:1/v1")  # Never called.

    def write(**files):
        for name, text in files.items():
            path = tmp_path / ".".join(name.replace("__", "/").rsplit("_", 1))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return tmp_path

    yield write
    for module in "app", "desk":
        sys.modules.pop(module, None)


def refusal(folder):
    with pytest.raises(AppError) as raised:
        Sandbox(folder)
    return str(raised.value).replace(f"{folder}/", "")


def test_a_persona_needs_no_code(write):
    folder = write(
        personas__support_yaml="""
            name: support
            role: Support specialist
            description: Answers customers.
            category: service
            version: 2.10
            graph_template: react
            system: |
              Never guess.
            skills: [tone@1.10]
            model_config:
              provider: openai
              model: gpt-5
              temperature: 0
              extra_params: {stop: ["1", NO], thinking: {on: true, budget: 1024}}
            capabilities: {gsd_enabled: false}
            fallback: local:small
            max_time: 2m
            max_cost_usd: 0.50
            redact: [card, email]
            slo_targets: {latency_p99_ms: 5000, success_rate: 0.995}
        """,
        skills__tone_md=("\ufeff" + SKILL.replace("\n", "\r\n")).encode(),
    )

    app = App.load(folder)

    agent = app.agents[app.default_agent]
    assert agent.system == (
        "Your role: Support specialist\n\nNever guess.\n\n# Skill: tone, version 1.10\n\nBe brief."
    )
    assert (agent.model, agent.fallback, agent.version) == ("openai:gpt-5", ["local:small"], "2.10")
    assert json.loads(agent.model_settings) == {
        "temperature": 0,
        "stop": ["1", "NO"],
        "thinking": {"on": True, "budget": 1024},
    }
    assert (agent.max_time_ms, agent.max_cost_usd) == (120_000, 0.5)
    assert agent.redact == ["email", "card"]
    assert agent.slo == {"latency_p99_ms": 5000, "success_rate": 0.995}


def test_a_skill_with_rules_needs_examples(write):
    folder = write(personas__support_yaml=HEAD, skills__s_md="---\nversion: 1\nrules: [a]\n---\nHi")

    assert "skills/s.md:1: A skill is scored by examples and rules" in refusal(folder)


def test_code_wins_for_each_option_that_it_gives(write):
    folder = write(
        personas__support_yaml=HEAD + "system: Old.\nskills: tone\nmax_steps: 3\nattempts: 7",
        skills__tone_md=SKILL,
        policies__p_yaml=POLICY,
        app_py="""
            from remit import Agent
            a = Agent("support", lambda turn: turn.messages[0].content, system="New.", max_steps=25)
        """,
    )

    agent = App.load(folder).agents["support"]

    assert (agent.max_steps, agent.attempts) == (25, 7)
    assert Sandbox(folder).run("support", "Hi").output.startswith("New.\n\n# Skill: tone")


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("role: Clerk", 1, "Add `name"),
        ("- name: support", 1, "key: value"),
        ("name: Support Desk", 1, "letters, digits"),
        ("name: support", 1, "REMIT_DEFAULT_MODEL"),
        ("name: support\nmodel: gpt-5", 2, "PROVIDER:NAME"),
        (HEAD + "skill: [tone]", 3, "'skills'"),
        (HEAD + "skills: [tome]", 3, "'tone'"),
        (HEAD + "skills: [tone@1.1]", 3, "write tone@1.10"),
        (HEAD + "tools: [recal]", 1, "'recal', which matches no tool"),
        (HEAD + "capabilities: [refund]", 3, "grant"),
        (HEAD + "delegate_to: [clerk]", 3, "under delegates"),
        (HEAD + "model_config: {api_key_env: KEY}", 3, "environment variable"),
        (HEAD + "model_config: {provider: openai}", 3, "Add `model"),
        (HEAD + "model_config: {model: 'openai:gpt-5'}", 3, "Keep one"),
        (HEAD + "model_settings:\n  temperature: 0,3", 4, "plain number"),
        (HEAD + "model_settings: {a: &a [*a]}", 3, "Shorten"),
        (HEAD + "max_cost_usd: $1", 3, "plain number"),
        (HEAD + "max_time: 30", 3, "30m"),
        (HEAD + "redact: [emails]", 3, "'email'"),
        (HEAD + "redact:", 3, "true, false or a list"),
        (HEAD + "default: maybe", 3, "true or false"),
        (HEAD + "slo: {success_rate: 99.5}", 3, "below 1"),
        (HEAD + "escalation_rules:\n- {condition: 'true', target: humans}", 4, "'human'"),
        (HEAD + "escalation_rules:\n- {condition: 'true', target: support}", 4, "no other agent"),
        (RULE + "condition: sentimnet < 0", 5, "Did you mean sentiment?"),
        (RULE + "condition: error_count > 1 and vip", 5, "&&"),
        (RULE + "condition: error_count", 5, "not true or false"),
        (RULE + "condition: metadata.amount > 500", 5, "no condition"),
        (RULE + "condition: angry(1)", 5, "no condition"),
        (RULE + "condition: customer.tier == 1", 5, "none of them"),
        (RULE + "condition: vip\n  priority: high", 6, "normal, urgent"),
    ],
)
def test_a_mistake_in_a_persona(write, text, line, fix):
    message = refusal(write(personas__a_yaml=text, skills__tone_md=SKILL))

    assert message.startswith(f"personas/a.yaml:{line}: ")
    assert fix in message


@pytest.mark.parametrize(
    ("file", "text", "start", "fix"),
    [
        ("personas__b_yml", HEAD, "personas/b.yml:1", "personas/a.yaml:1"),
        ("skills__old__tone_md", SKILL, "skills/tone.md:1", "skills/old/tone.md"),
        ("skills__x_md", "Be brief.", "skills/x.md:1", "version: 1"),
        ("skills__x_md", "---\nversion: 1\nauthor: me\n---\nx", "skills/x.md:3", "no key"),
        ("skills__x_md", "---\nversion: 1\n---\n", "skills/x.md:1", "no instructions"),
        ("skills__x_md", SKILL.encode() + b"caf\xe9", "skills/x.md:5", "UTF-8"),
    ],
)
def test_a_mistake_in_another_file(write, file, text, start, fix):
    message = refusal(write(personas__a_yaml=HEAD, skills__tone_md=SKILL, **{file: text}))

    assert message.startswith(start)
    assert fix in message


def install(folder, package, entry_points):
    info = folder / "site" / f"{package}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(textwrap.dedent(entry_points))


@pytest.fixture
def installed(write):
    folder = write(
        site__desk_py="""
            from remit import Agent, tool
            @tool
            def stock(item: str) -> int: ...
            tools = [stock]
            triage, other = Agent("triage", lambda turn: "Sorted."), Agent("other", print)
        """
    )
    points = """
        [remit.agents]
        triage = desk:triage
        other = desk:other
        twice = desk:other
        broken = no_such_module:agent
        [remit.tools]
        stock = desk:tools
        mixed-up = desk:triage
    """
    install(folder, "desk", points)
    install(folder, "rival", "[remit.agents]\ntwice = rival:agent")


def test_only_what_the_app_names_comes_from_a_package(write, installed):
    folder = write(personas__a_yaml=HEAD, policies__p_yaml=POLICY)
    assert (list(App.load(folder).agents), "desk" in sys.modules) == (["support"], False)

    app = App.load(write(plugins_yaml="agents: [triage]\ntools: [stock]"))

    assert (list(app.agents), list(app.tools)) == (["triage", "support"], ["stock"])
    assert Sandbox(folder).run("triage", "Hi").output == "Sorted."


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("agents: [traige]", "'triage'"),
        ("agents: [twice]", "desk and rival"),
        ("agents: [broken]", "no_such_module"),
        ("tools: [mixed-up]", "is no Tool"),
        ("agent: [triage]", "'agents'"),
    ],
)
def test_a_mistake_in_the_plugins(write, installed, text, fix):
    message = refusal(write(plugins_yaml=text))

    assert message.startswith("plugins.yaml:1: ")
    assert fix in message


def test_a_persona_has_the_tools_that_its_names_and_patterns_match(write):
    folder = write(
        personas__support_yaml="name: support\ntools: [order_*, recall]",
        policies__p_yaml=POLICY,
        app_py="""
            from remit import Agent, Reply, ToolCall, tool
            def f() -> int: ...
            order_total, refund = tool(f, name="order_total"), tool(f, name="refund")
            calls = [ToolCall(name) for name in ("order_total", "recall", "refund")]
            a = Agent("support", lambda turn: "" if turn.tool_results else Reply(tool_calls=calls))
        """,
    )

    task = Sandbox(folder).run("support", "Hi")

    assert [call.outcome == "ok" for call in task.tool_invocations] == [True, True, False]

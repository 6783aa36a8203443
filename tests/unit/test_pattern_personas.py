"""A persona keeps what it had, whichever pattern it is given."""

import json
import sys

import pytest

from remit import Reply
from remit.errors import AppError
from remit.testing import Sandbox
from tests.model_apis import Says, stand_in
from tests.unit.pattern_kit import (
    APPROACHES,
    PASSED,
    Script,
    after_calling,
    app_with,
    calls,
    roadmap_of,
    task_of,
    under,
)

REFUND = {"order": "A", "amount": 20}
SKILL = "---\nversion: 1\n---\nBe brief."
GOOD = {"feedback": "", "is_good": True}
PLANNED = "graph_template: plan-and-execute\n"


@pytest.fixture(autouse=True)
def _forget_the_app(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")  # Never called.
    yield
    sys.modules.pop("app", None)


def refunding(template, answer):
    """The models with which the pattern asks for a refund, and then gives that answer."""
    compiled = {"calls": [{"id": "r", "tool": "refund", "arguments": REFUND}]}
    planned = {
        "planner": Script({"steps": ["Refund."]}, {"steps": []}),
        "executor": Script(after_calling("refund", {"report": "", "succeeded": True}, **REFUND)),
        "answer": Script(answer),
    }
    parts = {
        "plan-and-execute": planned,
        "plan-and-execute\nreflexion: true": under("actor", **planned) | {"critic": Script(GOOD)},
        "reflexion": {
            "actor": Script(after_calling("refund", answer, **REFUND)),
            "critic": Script(GOOD),
        },
        "llm-compiler": {
            "planner": Script(compiled),
            "joiner": Script({"missing": "", "needs_more_calls": False}),
            "answer": Script(answer),
        },
        "supervisor": {
            "router": Script(calls("refund", **REFUND), {"assignments": []}),
            "self": Script(after_calling("refund", "Paid.", **REFUND)),
            "answer": Script(answer),
        },
        "orchestrator\ncapabilities: {superpowers_flow: false}": {
            "roadmapper": Script(roadmap_of([task_of("pay")])),
            "phases/builder": Script(after_calling("refund", {"summary": "Paid."}, **REFUND)),
            "phases": Script(PASSED),
            "answer": Script(answer),
        },
    }
    return under("support", **parts[template]) if template else list(parts)


@pytest.mark.parametrize("template", refunding("", None))
def test_it_keeps_its_options_through_an_approval_and_a_release(tmp_path, template):
    persona = "system: Help.\nskills: tone\nredact: true\ndelegates: billing\ngraph_template: "
    code = """
        from dataclasses import dataclass, replace

        @dataclass
        class Paid:
            amount: int

        def checked(turn, reply):
            met = dict.fromkeys(turn.success_criteria, True)
            return replace(reply, explanation="Why.", criteria=met)

        seen = []
        support = Agent(
            "support",
            tools=["ref*"],
            output=Paid,
            before_run=lambda turn: seen.append(turn.input),
            after_run=checked,
            before_tool=lambda call, ctx: seen.append(call.name),
        )
    """
    folder = app_with(tmp_path, persona + template, code, tone=SKILL)
    models = refunding(template, {"amount": 20})
    app = Sandbox(folder, models={"support": Script("unused")} | models)

    task = app.prompt("support", "Repay a@example.com.", "t", success_criteria=["paid"])
    app.deploy(folder, models={"support": Script("unused")} | models)
    task = app.approve(*task.requests)

    assert (task.status, task.output, task.explanation) == ("completed", '{"amount":20}', "Why.")
    assert [(each.name, each.met) for each in task.criteria] == [("paid", True)]
    asked, called = sys.modules["app"].seen
    assert (asked.startswith("Repay"), called) == (True, "refund")
    for turn in (turn for script in models.values() for turn in script.turns):
        assert turn.messages[0].content.startswith("Help.\n\n# Skill: tone, version 1\n\nBe brief.")
        assert "example.com" not in str(turn.messages)

    first = next(iter(models.values()))
    known = len(first.turns)
    app.prompt("support", "And again.", "t")
    assert '{"amount":20}' in [message.content for message in first.turns[known].messages]


def test_a_rejection_fails_the_task(tmp_path):
    folder = app_with(tmp_path, PLANNED + "tools: refund")
    app = Sandbox(folder, models=refunding("plan-and-execute", "Paid."))

    assert app.reject(*app.run("support", "Go.").requests).error_code == "approval_rejected"


def test_limits_on_spending_cover_all_parts(tmp_path):
    planner = Script(Reply('{"steps": ["More."]}', input_tokens=60))
    executor = Script(Reply('{"report": "", "succeeded": true}', input_tokens=60))
    folder = app_with(tmp_path, PLANNED + "max_tokens: 100")

    app = Sandbox(folder, models=under("support", planner=planner, executor=executor))

    assert app.run("support", "Go.").error_code == "limit_exceeded"
    assert len(planner.turns) == 1


def test_escalation_rules_judge_the_goal_once(tmp_path):
    rules = """
escalation_rules:
- {condition: sentiment < -0.7, target: human}
- {condition: has(metadata.amount) && amount > 500, target: billing}
"""
    opening, planner = Script("CONTINUE"), Script({"steps": []})
    models = under("support", opening=opening, planner=planner, answer=Script("Mine."))
    app = Sandbox(app_with(tmp_path, PLANNED + rules), models=models)

    large = app.run("support", "Repay me.", metadata={"amount": "900"})
    assert (large.output, planner.turns) == ("Billing took: Repay me.", [])

    (question,) = app.run("support", "Awful. I hate this terrible shop.").requests
    assert question.reason.endswith("The user wrote: Awful. I hate this terrible shop.")
    assert app.respond(question, "Offer a voucher.").output == "Mine."
    assert "Offer a voucher." in planner.inputs[0]

    opening.answers = [calls("hand_over_to_billing", reason="Theirs.")]
    assert app.run("support", "An invoice.").output == "Billing took: An invoice."


def test_a_callback_may_answer_in_place_of_a_pattern_that_code_chose(tmp_path):
    code = """
        from remit.patterns import LlmCompiler, Reflexion

        def guard(turn):
            return turn.messages if turn.input == "?" else Reply("no")

        plain = Agent("support", before_run=guard, after_run=lambda t, r: Reply(r.text.upper()))
        support = Reflexion(LlmCompiler(plain))
    """
    app = Sandbox(app_with(tmp_path, PLANNED, code), models={"support/actor/joiner": Script()})

    assert app.run("support", "Sue them.").output == "NO"
    assert "Return them from before_model" in app.run("support", "?").error


def test_a_person_approves_the_start_once_and_not_for_each_part(tmp_path):
    rule = "rules: [{name: gate, agent: support, capability: task:run, outcome: require_approval}]"
    models = under("support", planner=Script({"steps": []}), answer=Script("Done."))
    app = Sandbox(app_with(tmp_path, PLANNED, policy=rule), models=models)

    assert app.approve(*app.run("support", "Go.").requests).output == "Done."


def test_a_persona_cannot_have_the_name_of_a_workflow(tmp_path):
    code = 'from remit import Team\nsupport = Team("support", [billing])'

    with pytest.raises(AppError, match="options of a team"):
        Sandbox(app_with(tmp_path, "", code))


@pytest.mark.parametrize(
    ("model", "key"),
    [("openai:gpt-5", "OPENAI"), ("anthropic:claude-sonnet-4-6", "ANTHROPIC")],
)
def test_a_provider_takes_the_schemas_and_is_the_fallback(tmp_path, monkeypatch, model, key):
    persona = f"graph_template: orchestrator\ntools: total\nattempts: 1\nfallback: {model}"
    code = 'support = Agent("support", lambda turn: 1 / 0)'
    said = ["Seen.", "Read.", APPROACHES, "Spec.", roadmap_of([task_of("a")]), {"summary": "Did."}]
    said += PASSED, PASSED, PASSED, 'Done.\nCriteria met: {"ships": true}'
    with stand_in() as server:
        monkeypatch.setenv(f"{key}_BASE_URL", server.url + "/v1" * (key == "OPENAI"))
        monkeypatch.setenv(f"{key}_API_KEY", "k")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        server.answers += [Says(s if isinstance(s, str) else json.dumps(s)) for s in said]
        app = Sandbox(app_with(tmp_path, persona, code))

        task = app.run("support", "Ship.", success_criteria=["ships"])
        task = app.respond(*app.respond(*task.requests, "1").requests, "yes")

    assert (task.output, task.criteria[0].met) == ("Done.", True)
    assert sum("json_schema" in str(request.body) for request in server.requests) == 6
    assert task.input_tokens == 10_000


@pytest.mark.parametrize(
    ("persona", "line", "cause"),
    [
        ("graph_template: plan-execute", 3, "'plan-and-execute'"),
        ("graph_template: supervisor", 3, "under delegates"),
        (PLANNED + "graph_options: {max_rounds: 2}", 4, "max_replans"),
        ("graph_options: {max_rounds: 2}", 3, "react has no"),
        (PLANNED + "capabilities: {gsd_enabled: true}", 4, "graph_template: orchestrator"),
        ("graph_template: orchestrator\ncapabilities: {auto_research: true}", 4, "examples"),
        ("graph_template: orchestrator\ncapabilities: {gsd_enabled: false}", 3, "no roadmap"),
        ("reflexion: true\nmax_tool_calls: 3", 3, "max_tool_calls"),
        (
            PLANNED + "escalation_rules: {condition: error_count > 2, target: human}",
            4,
            "error_count",
        ),
    ],
)
def test_what_cannot_hold_is_refused_with_its_line(tmp_path, persona, line, cause):
    with pytest.raises(AppError, match=f"support.yaml:{line}: .*{cause}"):
        Sandbox(app_with(tmp_path, persona))

"""The reasoning patterns, from Python."""

import pytest
from pydantic import BaseModel

from remit import Agent, Reply, State, ToolCall, ToolError, Workflow, tool, use
from remit.errors import AppError
from remit.patterns import LlmCompiler, PlanAndExecute, React, Reflexion, Supervisor
from remit.testing import Sandbox
from tests.unit.pattern_kit import Script, calls, under

OK, BAD = {"feedback": "", "is_good": True}, {"feedback": "Too curt.", "is_good": False}
JOINED = {"missing": "", "needs_more_calls": False}


@tool
def total(order: str) -> dict:
    """Look an order up."""
    if order == "lost":
        raise ToolError("No such order.")
    return {"amounts": [len(order)], "note": "{{a}}"}


@tool
def echo(value: object = None) -> object:
    """Give it back."""
    return value


def agent(**options):
    return Agent("a", Script("Answer."), **{"tools": [total, echo]} | options)


def run(pattern, **scripts):
    return Sandbox(pattern, models=under("a", **scripts)).run("a", "Go.")


def step(report, succeeded=True):
    return {"report": report, "succeeded": succeeded}


def plan(*listed):
    return {
        "calls": [dict(zip(("id", "tool", "arguments", "after"), c, strict=False)) for c in listed]
    }


def test_react_is_the_agent_itself():
    plain = agent()

    assert React(plain) is plain


def test_a_failed_step_drops_the_rest_of_its_plan():
    planner = Script({"steps": ["one", "two", "never"]}, {"steps": ["three"]}, {"steps": []})
    executor, answer = Script(step("1"), step("Stuck.", False), step("3")), Script("Done.")

    task = run(PlanAndExecute(agent()), planner=planner, executor=executor, answer=answer)

    assert (task.output, task.warnings) == ("Done.", [])
    assert [text.split()[-1] for text in executor.inputs] == ["one", "two", "three"]
    assert "Stuck." in planner.inputs[1]
    assert '"report":"3"' in answer.inputs[0]


def test_a_planner_runs_no_tool_and_replans_only_so_often():
    planner, executor = Script(calls("total", order="A")), Script(step("Tried."))
    app = Sandbox(
        PlanAndExecute(agent(), max_replans=1),
        models=under("a", planner=planner, executor=executor),
    )

    task = app.run("a", "Go.")

    assert task.warnings == ["Steps were left after 2 plans. Raise max_replans."]
    assert [text.splitlines()[-1] for text in executor.inputs] == [
        'Call total with {"order":"A"}.'
    ] * 2
    assert not list(app.stack.events("tools"))


def test_reflexion_tries_again_with_the_criticism():
    actor = Script("No.", "Sorry, no.")

    task = run(Reflexion(agent()), actor=actor, critic=Script(BAD, OK))

    assert (task.output, task.warnings) == ("Sorry, no.", [])
    assert actor.inputs[0] == "Go."
    assert '{"answer":"No.","feedback":"Too curt."}' in actor.inputs[1]


def test_reflexion_around_a_pattern_keeps_the_type_and_warns_when_it_gives_up():
    class Sum(BaseModel):
        amount: int

    inner = PlanAndExecute(agent(output=Sum, before_tool=lambda call, ctx: None))
    scripts = {"actor/planner": Script({"steps": []})}
    scripts["actor/answer"] = Script("no JSON", {"amount": 1}, {"amount": 2})

    task = run(Reflexion(inner, max_attempts=2), critic=Script(BAD), **scripts)

    assert task.output == '{"amount":2}'
    assert task.warnings == ["The critic accepted none of 2 attempts: Too curt."]


def test_compiled_calls_run_in_waves_and_use_earlier_outputs():
    planner = Script(
        plan(
            ("c", "say", {"value": ["{{a.amounts.0}}", {"k": "$1 {{b.amounts}} {{b.note}}"}]}),
            ("a", "total", {"order": "A"}),
            ("b", "total", {"order": "BB"}),
        )
    )
    pattern = LlmCompiler(agent(tools=[total, "ec*", use(echo, name="say")]))

    task = run(pattern, planner=planner, joiner=Script(JOINED))

    made = [each for each in task.tool_invocations if not each.tool.startswith("part:")]
    assert [each.tool for each in made] == ["total", "total", "say"]
    assert made[2].output == '[1,{"k":"$1 [2] {{a}}"}]'


def test_a_wave_waits_for_all_its_approvals_at_once_and_words_are_no_output():
    planner = Script(
        plan(*[(id, "total", {"order": id}) for id in "ab"], ("c", "echo", {"value": "{{b}}"}))
    )
    joiner = Script(JOINED)
    pattern = LlmCompiler(agent(tools=[use(total, approval="required"), echo]))
    app = Sandbox(pattern, models=under("a", planner=planner, joiner=joiner))

    first, second = sorted(app.run("a", "Go.").requests, key=lambda request: request.arguments)
    app.respond(second, "Do not look.")

    assert app.edit(first, {"order": "z"}).status == "completed"
    for words in '"order":"z"', '"a person answered":"Do not look."', "since b gave no output":
        assert words in joiner.inputs[0]


def test_the_joiner_replans_after_failures_only_so_often():
    planner = Script(
        plan(("a", "total", {"order": "lost"}), ("b", "echo", {}, ["a"])),
        plan(("a", "total", {"order": "A"}), ("b", "echo", {"value": "{{a.nothing}}"})),
    )
    joiner = Script({"missing": "The total.", "needs_more_calls": True})

    task = run(LlmCompiler(agent(), max_replans=1), planner=planner, joiner=joiner)

    assert task.warnings == ["Calls were still needed after 2 plans. Raise max_replans."]
    assert "echo" not in [each.tool for each in task.tool_invocations]
    assert all(words in planner.inputs[1] for words in ("No such order.", "The total."))
    assert "the output has no {{a.nothing}}" in joiner.inputs[1]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (plan(("a", "erase")), "no tool 'erase'. Tools: total, echo"),
        (plan(("a", "echo", {"value": "{{b}}"}), ("b", "echo", {}, ["a"])), "wait for each other"),
        (plan(("a", "echo", {"value": "{{z.x}}"})), "'a' needs 'z'"),
        (plan(("a", "echo"), ("a", "echo")), "used twice"),
        (plan(*[(f"c{n}", "echo") for n in range(51)]), "at most 50"),
        (Reply(tool_calls=[ToolCall("echo", "{oops")]), "calls.0.arguments"),
    ],
)
def test_a_bad_plan_goes_back_with_the_cause(bad, cause):
    planner = Script(bad, calls("echo", value=1))

    task = run(LlmCompiler(agent(tools=[total, echo])), planner=planner, joiner=Script(JOINED))

    assert cause in planner.objection
    assert [c.output for c in task.tool_invocations if c.tool == "echo"] == ["1"]


def test_a_star_admits_no_part_and_a_plan_that_stays_bad_fails_the_task():
    task = run(LlmCompiler(agent(tools=[echo, "*"])), planner=Script(plan(("a", "part:answer"))))

    assert task.error_code == "invalid_output"


def test_a_step_cannot_call_a_part_as_a_tool():
    flow = Workflow("a", State, parts=[Agent("p", Script(""))])
    flow.start(flow.step(lambda state, ctx: ctx.call("part:p"), name="s"))

    assert "Start a part with ctx.run" in Sandbox(flow).run("a", "").error


def test_a_supervisor_routes_in_rounds_and_is_told_of_failures():
    clerk = Agent("clerk", lambda turn: f"{turn.input} cost 20.")
    broken = Agent("broken", lambda turn: 1 / 0, attempts=1)
    assigned = [{"agent": name, "input": "A"} for name in ("clerk", "broken", "self")]
    router = Script(
        {"assignments": [{"agent": "nobody", "input": "A"}]},
        {"assignments": assigned},
        calls("delegate_to_clerk", input="B"),
    )
    answer = Script("Done.")
    pattern = Supervisor(agent(delegates=[clerk, broken]), max_rounds=2)

    task = run(pattern, router=router, self=Script("Mine."), answer=answer)

    assert "no agent 'nobody'. Agents: clerk, broken, self" in router.objection
    assert task.warnings == ["Work was left after 2 rounds. Raise max_rounds."]
    for words in "A cost 20.", "broken failed (model_error)", "Mine.", "B cost 20.":
        assert words in answer.inputs[0]


def test_an_agent_and_its_pattern_may_both_stand_in_an_app():
    plain = agent()
    caller = Agent("b", Script(calls("delegate_to_a", input="Go."), "Ok."), delegates=[plain])
    critic = Script(OK)

    app = Sandbox([plain, Reflexion(plain), caller], models=under("a", critic=critic))

    assert app.run("b", "Go.").tool_invocations[0].output == '"Answer."'
    assert len(critic.turns) == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Supervisor(agent()), "nobody to supervise"),
        (lambda: Supervisor(agent(delegates=["answer"])), "Rename that delegate"),
        (lambda: PlanAndExecute(Reflexion(agent())), "Give it an Agent"),
        (lambda: Reflexion(Workflow("w", State)), "Give it an Agent"),
        (lambda: LlmCompiler(agent(), max_replans="2"), "whole number"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_defined(make, cause):
    with pytest.raises(AppError, match=cause):
        make()

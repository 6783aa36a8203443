"""Workflows: state, kinds of step, routes, people, time, errors and deployments."""

import asyncio
import dataclasses
import json
import operator
import threading
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar

import pytest
from pydantic import BaseModel, Field

from remit import END, Agent, CallFailed, Halt, Reply, State, Team, ToolError, Workflow, tool
from remit.errors import RemitError
from remit.testing import Sandbox, run
from remit_schemas import topics
from remit_schemas.events.workflows import StepEnded
from tests.unit.kit import Script, call, ending, events, outcomes, policy, rows


class Doc(State):
    topic: str
    text: str = ""
    score: int = 0
    log: Annotated[list[str], operator.add] = []


def flow(*functions, **options):
    """One step after another."""
    made = Workflow(options.pop("name", "w"), Doc, **options)
    made.start(*(made.step(each, name=f"s{n}") for n, each in enumerate(functions)))
    return made


def logs(made, name, **options):
    return made.step(lambda state: {"log": [name]}, name=name, **options)


def final(task):
    assert task.status == "completed", task.error
    return json.loads(task.output)


@tool(approval="required")
def publish(topic: str, text: str = "") -> str:
    return f"published {topic}:{text}"


def test_a_step_receives_the_state_and_returns_a_partial_update():
    async def later(state, ctx):
        await asyncio.sleep(0)
        return {"score": len(state.text), "log": [ctx.step, ctx.scope["site"]]}

    made = flow(lambda state: {"text": state.topic * 2, "log": ["a"]}, later, lambda state: None)
    assert final(run(made, "ab", scope={"site": "n"})) == {
        "topic": "ab",
        "text": "abab",
        "score": 4,
        "log": ["a", "s1", "n"],
    }
    assert made.steps["s0"](Doc(topic="x"))["text"] == "xx"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ('{"text": "x"}', "It lacks topic"),
        ('{"topic": "x", "scor": 1}', "Did you mean 'score'"),
        ('{"topic": "x", "score": "many"}', "score: Input should be a valid integer"),
        ('{"topic": ', "must be a JSON object of: topic, text"),
        ("", "It lacks topic"),
    ],
)
def test_an_input_that_does_not_fit_the_state_fails_with_the_cause(given, words):
    task = run(flow(lambda state: None), given)
    assert (ending(task), words in task.error) == (("failed", "invalid_goal"), True), task.error


def test_the_input_and_output_may_each_be_one_field():
    made = flow(lambda state: {"text": state.topic.upper()}, input="topic", output="text")
    assert run(made, '{"a": 1}').output == '{"A": 1}'


def test_the_output_may_be_a_reply():
    reply = Reply("ok", explanation="why", warnings=["w"], criteria={"fast": False})
    task = run(flow(lambda state: None, output=lambda state: reply), "x", success_criteria=["fast"])
    assert (task.output, task.explanation, task.warnings) == ("ok", "why", ["w"])
    assert task.criteria[0].met is False


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda state: {"scor": 1}, "Did you mean 'score'"),
        (lambda state: {"score": "x"}, "score: Input should be a valid integer"),
        (lambda state: "text", "It gave a str"),
        (lambda state: setattr(state, "text", "x"), "cannot set state.text"),
        (lambda state: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_step_fails_the_task_and_is_named(step, words):
    task = run(flow(step), "x")
    assert ending(task) == ("failed", "step_failed")
    assert task.error.startswith("Step 's0' failed.") and words in task.error


def test_a_state_past_the_limit_fails():
    task = run(flow(lambda state: {"text": "x" * (9 << 20)}), "x")
    assert ending(task) == ("failed", "payload_too_large")


def test_a_list_that_grows_is_recorded_by_its_new_end():
    made = Workflow("w", Doc)
    made.start(step := made.step(lambda state: {"log": ["x" * 100]}, name="add"))
    step.to(step, when=lambda state: len(state.log) < 50).to(END)
    box = Sandbox(made)
    assert len(final(box.run(made, "x"))["log"]) == 50
    changes = [c for event in events(box, "executor", StepEnded) for c in event.changes]
    assert max(len(change.text) for change in changes) < 110


def test_steps_run_agents_teams_workflows_and_tools():
    class Mark(BaseModel):
        score: int

    writer = Agent("writer", lambda turn: f"on {turn.input}")
    judge = Agent("judge", lambda turn: '{"score": 7}', output=Mark)
    team = Team("panel", [Agent("chair", lambda turn: "DONE: agreed")])
    inner = flow(lambda state: {"log": [state.topic]}, name="inner", output="log")
    made = Workflow("w", Doc)
    made.start(
        made.run(writer, input=lambda state: state.topic, output="text"),
        made.run(judge, output=lambda mark, state: {"score": mark.score}),
        made.run(team, input=lambda state: "?", output=lambda said, state: {"log": [said]}),
        made.run(inner, input=lambda state: {"topic": "deep"}, output="log"),
        made.call(
            publish,
            reason=lambda state: f"It scored {state.score}.",
            output=lambda said, state: {"log": [said]},
        ),
    )
    box = Sandbox(made)
    (request,) = box.run(made, "bees").requests
    assert (request.agent, request.reason) == ("w", "It scored 7.")
    state = final(box.approve(request))
    assert (state["score"], state["log"]) == (7, ["agreed", "deep", "published bees:on bees"])


def test_a_tool_step_passes_policy_and_a_denial_fails_the_task(tmp_path):
    made = Workflow("w", Doc)
    made.start(made.call(publish))
    rules = "- {name: never, capability: publish, outcome: deny}"
    task = Sandbox(made, policies=policy(tmp_path, rules)).run(made, "x")
    assert (ending(task), outcomes(task)) == (("failed", "policy_denied"), ["denied"])


def test_a_rejection_fails_the_task_whatever_its_error_routes():
    made = Workflow("w", Doc)
    made.start(made.call(publish).on_error(logs(made, "handled")))
    box = Sandbox(made)
    assert ending(box.reject(box.run(made, "x").requests[0])) == ("failed", "approval_rejected")


def test_a_part_acts_under_the_workflows_name_and_grants(tmp_path):
    @tool
    def look() -> str:
        return "seen"

    part = Agent("eye", Script(call(look)), tools=[look])
    made = flow(lambda state, ctx: {"text": ctx.run(part, "go")}, parts=[part], output="text")
    grants = "[{agent: w, capabilities: [task:run, look]}]"
    box = Sandbox(made, policies=policy(tmp_path, grants=grants))
    assert box.run(made, "x").output == "done"
    assert set(rows(box, topics.POLICY_DECISION_ROWS, "agent")) == {"w"}
    assert ending(box.run("w/eye", "x")) == ("failed", "unknown_agent")


@pytest.mark.parametrize(("score", "path"), [(9, ["high"]), (5, ["middle"]), (1, ["low"])])
def test_the_first_condition_that_holds_picks_the_route(score, path):
    made = Workflow("w", Doc, output="log")
    made.start(first := made.step(lambda state: {"score": score}, name="first"))
    first.to(logs(made, "high"), when=lambda state: state.score > 7)
    first.to(logs(made, "middle"), when=lambda state: state.score > 3)
    first.to(logs(made, "low"))
    assert final(run(made, "x")) == path


def test_a_function_may_choose_the_route_among_those_declared():
    made = Workflow("w", Doc, output="log")
    made.start(first := logs(made, "first"))
    first.to(logs(made, "a"), logs(made, "b"), END, choose=lambda state: state.topic)
    assert final(run(made, "b")) == ["first", "b"]
    assert "chose 'c', which is none of a, b" in run(made, "c").error


@pytest.mark.parametrize(
    ("steps", "visits", "words"), [(10, {}, "after 10 steps"), (99, {"max_visits": 3}, "3 times")]
)
def test_a_cycle_is_bounded(steps, visits, words):
    made = Workflow("w", Doc, max_steps=steps)
    made.start(step := logs(made, "again", **visits))
    step.to(END, when=lambda state: False).to(step)
    task = run(made, "x")
    assert (ending(task), words in task.error) == (("failed", "limit_exceeded"), True)


def test_error_routes_cannot_loop_for_ever():
    made = Workflow("w", Doc, max_steps=6)
    made.start(step := made.step(lambda state: 1 / 0, name="bad"))
    step.on_error(step)
    assert ending(run(made, "x")) == ("failed", "limit_exceeded")


def test_an_interrupted_workflow_resumes_in_the_next_deployment():
    ran = []

    def build():
        def review(state, ctx):
            return {"score": ctx.ask(f"Marks for {state.text}?", int)}

        return flow(lambda state: ran.append(1) or {"text": "draft"}, review, output="score")

    box = Sandbox(build())
    (request,) = box.run("w", "x").requests
    assert (request.kind, request.reason) == ("question", "Marks for draft? (a whole number)")
    box.deploy(build())
    (again,) = box.respond(request, "lots").requests
    assert "did not" in again.reason
    assert (box.respond(again, " 8 ").output, ran) == ("8", [1])


def test_a_step_that_makes_several_calls_repeats_none():
    made_calls = []

    @tool
    def count(n: int) -> int:
        made_calls.append(n)
        if n == 2:
            raise ToolError("Not two.")
        return n

    def step(state, ctx):
        try:
            ctx.call(count, n=2)
        except CallFailed as failure:
            said = str(failure)
        return {"score": ctx.call(count, n=1) + ctx.call("count", n=3), "text": said}

    state = final(run(flow(step, tools=[count]), "x"))
    assert (state["score"], "Not two." in state["text"], made_calls) == (4, True, [2, 1, 3])


def test_a_step_that_strays_from_its_earlier_calls_fails_before_it_makes_another():
    def build(*names):
        return flow(
            lambda s, ctx: [ctx.call(publish, topic=n) for n in names] and None, tools=[publish]
        )

    box = Sandbox(build("Ann", "Bob"))
    task = box.run("w", "x")
    box.deploy(build("Bob", "Ann"))
    task = box.approve(task.requests[0])
    assert (ending(task), outcomes(task)) == (("failed", "step_failed"), ["ok"])
    assert 'publish({"topic":"Bob"}) where it had asked for publish({"topic":"Ann"})' in task.error


def test_the_input_of_a_declared_step_may_differ_from_run_to_run():
    made, numbers = Workflow("w", Doc, output="text"), iter(range(9))
    echo = Agent("echo", lambda turn: turn.input)
    made.start(made.run(echo, input=lambda state: f"n{next(numbers)}", output="text"))
    assert run(made, "x").output == "n0"


def test_a_hook_may_ask_before_a_step():
    def gate(state, ctx):
        if not ctx.ask("Go?", bool):
            raise Halt("No.")

    box = Sandbox(
        flow(lambda state, ctx=None: {"text": ctx.ask("Text?")}, before_step=gate, output="text")
    )
    assert ending(box.respond(box.run("w", "x").requests[0], "no")) == ("failed", "halted")
    task = box.respond(box.run("w", "x").requests[0], "yes")
    assert box.respond(task.requests[0], "words").output == "words"


def test_an_unknown_name_stays_out_of_the_plain_facts():
    box = Sandbox(flow(lambda state, ctx: ctx.run(state.topic, "go")))
    assert "There is no tool 'delegate_to_Secret'" in box.run("w", "Secret").error
    assert not any(b"Secret" in r.value for r in box.stack.log.read("remit.events.executor", 0))


def test_fields_may_be_written_as_for_pydantic_or_a_dataclass():
    class Odd(State):
        LIMIT: ClassVar[int] = 3
        items: Annotated[list[int], operator.add] = Field(default_factory=list, max_length=2)
        names: list[str] = dataclasses.field(default_factory=list)
        share: float = 0

    made = Workflow("w", Odd)
    made.start(made.step(lambda s: {"items": [s.LIMIT], "share": s.share * 1e308}, name="s"))
    assert final(run(made, '{"items": [1]}')) == {"items": [1, 3], "names": [], "share": 0}
    assert "at most 2 items" in run(made, '{"items": [1, 2]}').error
    assert "read back from JSON" in run(made, '{"share": 1e308}').error


def test_a_gated_start_is_approved_once_for_all_of_its_parts(tmp_path):
    part = Agent("part", Script())
    made = flow(*[lambda state, ctx: ctx.run(part, "go") and None] * 2, parts=[part])
    box = Sandbox(made, policies=policy(tmp_path, "- {name: ask, outcome: require_approval}"))
    assert box.approve(box.run(made, "x").requests[0]).status == "completed"
    assert sorted(rows(box, topics.TASK_ROWS, "is_part")) == [False, True, True]


@pytest.mark.parametrize(
    "duration", [timedelta(days=3), lambda state: datetime.now(UTC) + timedelta(days=3)]
)
def test_a_wait_survives_a_deployment_and_holds_no_worker(duration):
    made = Workflow("w", Doc, output="log")
    made.start(made.wait("rest", duration), logs(made, "woke"))
    box = Sandbox(made)
    task = box.run(made, "x")
    box.advance(timedelta(days=2))
    box.deploy(made)
    assert (box.task(task).status, box._shards["executor"].streams.busy) == ("running", 0)
    box.advance(timedelta(days=1, seconds=1))
    assert final(box.task(task)) == ["woke"]


def test_a_paused_workflow_runs_no_step():
    made = Workflow("w", Doc, output="log")
    made.start(made.wait("rest", 10), logs(made, "woke"))
    box = Sandbox(made)
    task = box.pause(box.run(made, "x"))
    box.advance(20)
    assert box.task(task).status == "paused"
    assert final(box.resume(task)) == ["woke"]


def test_a_step_is_retried_and_keeps_the_calls_that_succeeded():
    asked = []

    def flaky(turn):
        asked.append(turn.input)
        return None if asked.count("second") < 3 and turn.input == "second" else "ok"

    def step(state, ctx):
        return {"log": [ctx.run("flaky", "first"), ctx.run("flaky", "second"), str(ctx.attempt)]}

    made = Workflow("w", Doc, delegates=[Agent("flaky", flaky)], output="log")
    made.start(made.step(step, attempts=3))
    assert final(run(made, "x")) == ["ok", "ok", "3"]
    assert asked == ["first", "second", "second", "second"]


def test_a_child_that_a_person_rejected_is_not_tried_again():
    agent = Agent("a", Script(call(publish, topic="t")), tools=[publish])
    made = Workflow("w", Doc)
    made.start(made.run(agent, attempts=3))
    box = Sandbox(made)
    assert ending(box.reject(box.run(made, "x").requests[0])) == ("failed", "approval_rejected")


def test_a_step_that_hangs_runs_out_of_time():
    release = threading.Event()
    made = Workflow("w", Doc)
    made.start(made.step(lambda state: release.wait() and None, name="hang", timeout=0.05))
    task = run(made, "x")
    release.set()
    assert (ending(task), "time limit" in task.error) == (("failed", "step_failed"), True)


def test_a_failure_takes_its_steps_route_or_else_the_workflows():
    def note(state, ctx):
        return {"log": [f"{ctx.step}: {ctx.error.step} {ctx.error.code}"]}

    made = Workflow("w", Doc, output="log")
    one, two = (made.step(lambda state: 1 / 0, name=name) for name in ("one", "two"))
    made.start(one.on_error(made.step(note, name="own").to(two)))
    made.on_error(made.step(note, name="any"))
    assert final(run(made, "x")) == ["own: one step_failed", "any: two step_failed"]


def test_hooks_surround_each_step_and_may_halt():
    seen = []

    def before(state, ctx):
        seen.append(ctx.step)
        if state.topic == "stop":
            raise Halt("Not this one.")

    async def after(state, ctx, update):
        return {**update, "log": [ctx.step]}

    steps = (lambda state: {}), (lambda state, ctx: ctx.sleep(0) or {})
    made = flow(*steps, before_step=before, after_step=after, output="log")
    made.on_error(logs(made, "handled"))
    box = Sandbox(made)
    task = box.run(made, "x")
    box.advance(1)
    assert (final(box.task(task)), seen) == (["s0", "s1"], ["s0", "s1", "s1"])
    assert ending(box.run(made, "stop")) == ("failed", "halted")


@pytest.mark.parametrize(("keeps", "log"), [(True, ["one", "two"]), (False, ["two"])])
def test_in_a_thread_it_goes_on_from_its_last_state(keeps, log):
    made = flow(lambda state: {"log": [state.topic]}, output="log", keeps_state=keeps)
    box = Sandbox(made)
    box.prompt(made, "one", "t")
    assert final(box.prompt(made, "two", "t")) == log


def test_a_waiting_task_keeps_its_graph_and_is_stranded_only_by_a_missing_step():
    def build(*names):
        made = Workflow("w", Doc, output="log")
        made.start(made.wait("rest", 10), *(logs(made, name) for name in names))
        return made

    box = Sandbox(build("a", "b"))
    first = box.run("w", "x")
    box.deploy(build("b", "a", "c"))
    box.advance(11)
    assert final(box.task(first)) == ["a", "b"]

    second = box.run("w", "x")
    box.deploy(build("a"))
    box.advance(11)
    assert "no longer has the step" in box.task(second).stranded
    assert final(box.migrate(second)) == ["a"]

    third = box.run("w", "x")
    box.deploy(flow(lambda state: None))
    with pytest.raises(RemitError, match="no step 'rest' now"):
        box.migrate(third)


def test_what_a_step_returns_is_redacted():
    made = flow(lambda state: {"text": "Write to a@example.com."}, redact=True)
    state = final(run(made, json.dumps({"topic": "jörg@müller.de"})))
    assert "@" not in state["text"] + state["topic"]


def test_watchers_hear_of_each_step():
    box = Sandbox(flow(lambda state: {"text": "hi"}, lambda state: None, output="text"))
    heard = box.streamed(box.run("w", "x", stream=True))
    assert [(each.type, each.name or each.text) for each in heard] == [
        *(("started", None), ("step", "s0"), ("step", "s1"), ("text", "hi"), ("finished", None))
    ]


def test_a_workflow_is_not_forked_since_its_calls_would_be_made_again():
    box = Sandbox(flow(lambda state: None))
    with pytest.raises(RemitError, match="Only an agent's can be forked"):
        box.fork(box.run("w", "x"), 1)

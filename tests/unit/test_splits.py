"""Splits and joins."""

import operator
import threading
from typing import Annotated

import pytest

from remit import END, Agent, State, Workflow, tool
from remit.testing import Sandbox, run
from remit_schemas import topics
from tests.unit.kit import Script, call, ending, rows
from tests.unit.test_workflows import final


class Tally(State):
    size: int = 0
    left: str = ""
    right: str = ""
    log: Annotated[list[str], operator.add] = []
    total: Annotated[int, operator.add] = 0


def begun(**options):
    made = Workflow("w", Tally, **options)
    made.start(first := logs(made, "first"))
    return made, first


def logs(made, name):
    return made.step(lambda state: {"log": [name]}, name=name)


def fails(made, name):
    return made.step(lambda state: 1 / 0, name=name)


@tool(approval="required")
def gate() -> str:
    return "open"


def test_branches_run_side_by_side_from_one_snapshot_and_merge_in_their_order():
    both, second_ended = threading.Barrier(2, timeout=30), threading.Event()
    made, first = begun()

    @made.step
    def slow(state):
        both.wait()
        second_ended.wait(30)
        return {"left": "L", "log": ["slow"]}

    @made.step
    def quick(state):
        both.wait()
        return {"log": ["quick"]}

    @made.step
    def then(state):
        second_ended.set()
        return {"right": f"{state.left}{state.log}"}

    quick.to(then)
    first.split(slow, quick, name="checks").join(logs(made, "last"))
    state = final(run(made, "{}"))
    assert (state["left"], state["right"]) == ("L", "['first', 'quick']")
    assert state["log"] == ["first", "slow", "quick", "last"]


def test_a_branch_ends_where_it_reaches_the_joins_step():
    made, first = begun(output="log")
    last = logs(made, "last")
    first.split(logs(made, "a").to(last), logs(made, "b").to(END)).join(last)
    assert final(run(made, "")) == ["first", "a", "b", "last"]


def test_two_writes_to_a_field_with_no_reducer_conflict():
    made, first = begun()
    first.split(*(made.step(lambda state: {"left": "x"}, name=n) for n in "ab")).join(END)
    task = run(made, "")
    assert (ending(task), "set 'left'" in task.error) == (("failed", "state_conflict"), True)


@pytest.mark.parametrize("chosen", [["c", "a"], []])
def test_a_conditional_split_waits_only_for_the_chosen(chosen):
    made, first = begun(output="log")
    branches = [logs(made, name) for name in "abc"]
    first.split(*branches, choose=lambda state: chosen).join(logs(made, "last"))
    assert final(run(made, "")) == ["first", *sorted(chosen), "last"]


@pytest.mark.parametrize(("wait", "arrive"), [("any", "a"), (2, "ab")])
def test_a_join_that_has_enough_gives_up_the_other_branches(wait, arrive):
    made, first = begun(output="log")
    gated = Agent("gated", Script(call(gate)), tools=[gate])
    others = made.call(gate), made.run(gated), made.wait("rest", 3600)
    quick = [made.wait(f"until-{name}", 5).to(logs(made, name)) for name in arrive]
    first.split(*others, *quick).join(logs(made, "last"), wait=wait)
    box = Sandbox(made)
    task = box.run(made, "")
    assert len(task.requests) == 2
    box.advance(6)
    assert (final(box.task(task)), box.approvals()) == (["first", *arrive, "last"], [])
    assert sorted(rows(box, topics.TASK_ROWS, "status")) == ["cancelled", "completed"]


def test_a_delegation_that_policy_allows_after_its_branch_was_given_up_starts_nothing():
    made, first = begun(output="log")
    late = Script()
    called = threading.Event()

    def delegating(state, ctx):
        called.set()
        ctx.run("late", "go")

    made.run(Agent("late", late)).to(END)
    quick = made.step(lambda state: called.wait(30) and None, name="quick")
    first.split(made.step(delegating).to("late"), quick).join(END, wait="any")
    box = Sandbox(made)
    assert final(box.run(made, "")) == ["first"]
    assert not box._shards["executor"].streams.loaded


def test_a_join_bears_failures_while_enough_can_still_arrive():
    made, first = begun(output="log")
    first.split(fails(made, "a"), logs(made, "b")).join(END, wait="any")
    assert final(run(made, "")) == ["first", "b"]


def test_a_failed_branch_fails_the_split_which_takes_its_steps_error_route():
    made, first = begun(output="log")
    first.split(fails(made, "a"), made.call(gate), logs(made, "b")).join(END)
    task = run(made, "")
    assert ending(task) == ("failed", "step_failed") and task.error.startswith("Step 'a' failed.")

    first.on_error(made.step(lambda state, ctx: {"log": [ctx.error.step]}, name="mend"))
    box = Sandbox(made)
    assert (final(box.run(made, "")), box.approvals()) == (["first", "a"], [])


def test_splits_nest():
    made, first = begun()
    outer = made.step(lambda state, ctx: {"log": [f"outer {ctx.item}"], "total": 10}, name="outer")
    inner = made.step(lambda state, ctx: {"log": [ctx.item], "total": 1}, name="inner")
    first.each(lambda state: ["x", "y"], outer).join(END)
    outer.each(lambda state, ctx: [ctx.item + n for n in "12"], inner).join(END)
    state = final(run(made, ""))
    assert state["log"] == ["first", "outer x", "x1", "x2", "outer y", "y1", "y2"]
    assert state["total"] == 24


def test_a_wide_split_keeps_to_max_parallel():
    made, first = begun(output="total", max_parallel=7)

    @made.step
    def ask(state, ctx):
        return {"total": ctx.ask(f"{ctx.item}?", int)}

    first.each(lambda state: range(state.size), ask).join(END)
    box = Sandbox(made)
    task, most = box.run(made, '{"size": 20}'), 0
    while task.requests:
        most, task = max(most, len(task.requests)), box.respond(task.requests[0], "2")
    assert (final(task), most) == (40, 7)


def test_a_split_is_as_wide_as_its_limit_and_no_wider():
    made, first = begun(output="total")
    one = made.step(lambda state: {"total": 1}, name="one")
    first.each(lambda state: range(state.size), one).join(END)
    assert final(run(made, '{"size": 1000}')) == 1000
    assert ending(run(made, '{"size": 1000000000}')) == ("failed", "limit_exceeded")

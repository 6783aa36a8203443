"""Delegation, a workflow and a team for the simulator, and what each must come to."""

import json
import operator
from contextlib import suppress
from typing import Annotated

from remit import END, Agent, CallFailed, Member, Reply, State, Team, ToolCall, Workflow
from tests.simulation.app import TIMEOUT, Outside, look, pay, ship, wire, worker


def delegate_the_plan(turn):
    """Each turn of the plan goes to a worker of its own."""
    Outside.think(turn.metadata.get("task"))
    calls = [
        ToolCall("delegate_to_worker", {"input": json.dumps([t])}) for t in json.loads(turn.input)
    ]
    return Reply("done", [] if turn.tool_results else calls, input_tokens=10)


lead = Agent("lead", delegate_the_plan, delegates=[worker], timeout=TIMEOUT)


class Tally(State):
    plan: str
    log: Annotated[list[str], operator.add] = []


def this_turns(state):
    """In a thread, the log goes on from the last task's."""
    return state.log[-1 - state.log[::-1].index("begin None") :]


flow = Workflow(
    "flow",
    Tally,
    input="plan",
    output=this_turns,
    tools=[pay, wire, look, ship],
    delegates=[worker],
)


def noting(name, act=lambda ctx: None):
    def step(state, ctx):
        if Outside.chance(0.05):
            raise ConnectionError("try again")
        with suppress(CallFailed):
            act(ctx)
        return {"log": [f"{name} {ctx.item}"]}

    return flow.step(step, name=name, attempts=50, backoff=0.01, timeout=TIMEOUT)


def turns(state):
    return json.loads(state.plan)


begin, race, last = noting("begin"), noting("race"), noting("last")
delegate = noting("delegate", lambda ctx: ctx.run(worker, [ctx.item]))
call = noting("call", lambda ctx: ctx.call(ctx.item[0], **ctx.item[1]))
runners = [
    flow.step(lambda state, ctx: ctx.sleep(0.2), name="sleeper", attempts=50, timeout=TIMEOUT),
    flow.run(worker, input=lambda state: [[["pay", {"amount": 90}]]], name="payer"),
    flow.call(wire, input=lambda state: {"amount": 1}),
]
flow.start(begin)
begin.each(turns, delegate).join(race)
delegate.each(lambda state, ctx: ctx.item, call).join(END)
race.split(*runners).join(last, wait="any")


def expected_log(plan):
    branches = (
        [f"delegate {turn}", *(f"call {each}" for each in turn)] for turn in json.loads(plan)
    )
    return ["begin None", *(line for lines in branches for line in lines), "race None", "last None"]


def speaker(name):
    def speak(turn):
        Outside.think(turn.metadata.get("task"))
        said = [post.text for post in turn.chat[1:]]
        return Reply(
            "DONE: " + " ".join(said) if len(said) > 2 else f"{name}{len(said)}", input_tokens=10
        )

    return Agent(name, speak, timeout=TIMEOUT)


team = Team("team", [speaker("a"), Member(speaker("b"), max_responses=2)])
EXPECTED = {
    "worker": lambda plan: "done",
    "lead": lambda plan: "done",
    "flow": lambda plan: json.dumps(expected_log(plan), separators=(",", ":")),
    "team": lambda plan: "a0 b0 a2 b2",
}
"""The output of each task that completes, whatever has crashed."""

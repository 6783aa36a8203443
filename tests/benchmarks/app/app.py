"""The standard task, and agents for the other measurements."""

import json
import operator
import os
from typing import Annotated

from remit import END, Agent, Fleet, Provider, Reply, State, ToolCall, Workflow, tool


def remark():
    return os.urandom(150).hex()


@tool
def look_up(order_id: str) -> float:
    return 42.5


@tool
def book(order_id: str, amount: float) -> str:
    return "booked"


@tool(approval="required")
def release(order_id: str) -> str:
    return "released"


def three_turns(turn):
    match turn.tool_results:
        case []:
            return Reply(remark(), [ToolCall("look_up", {"order_id": turn.input})])
        case [total]:
            return Reply(
                remark(), [ToolCall("book", {"order_id": turn.input, "amount": total.output})]
            )
    return Reply(remark())


def one_approval(turn):
    if turn.tool_results:
        return Reply(remark())
    return Reply(remark(), [ToolCall("release", {"order_id": turn.input})])


def many_steps(turn):
    if len(turn.tool_results) == int(turn.input):
        return Reply(remark())
    return Reply(remark(), [ToolCall("look_up", {"order_id": f"order-{len(turn.tool_results)}"})])


standard = Agent("standard", three_turns, tools=[look_up, book])
gated = Agent("gated", one_approval, tools=[release])
long = Agent("long", many_steps, tools=[look_up], max_steps=1_000_000)
thousand = Fleet("thousand", standard, max_running=1000, max_queue=100_000)
hundred = Fleet("hundred", standard, max_running=100, max_queue=100_000)


class Instant(Provider):
    name = "instant"

    async def complete(self, request):
        body = json.dumps([(message.role, message.content) for message in request.messages])
        return Reply(remark(), input_tokens=len(body) // 4)


instant = Instant()
chat = Agent("chat", "instant:model")


class Work(State):
    order_id: str
    count: int = 0
    notes: Annotated[list[str], operator.add] = []


def step(state):
    return {"count": state.count + 1, "notes": [os.urandom(50).hex()]}


ten_steps = Workflow("ten-steps", Work)
ten_steps.start(*(ten_steps.step(step, name=f"step-{n}") for n in range(10)))


class Wide(State):
    kind: str
    width: int
    found: Annotated[list[str], operator.add] = []


echo = Agent("echo", lambda turn: turn.input)
wide = Workflow(
    "wide", Wide, output=lambda state: str(len(state.found)), tools=[look_up], delegates=[echo]
)


@wide.step
def branch(state, ctx):
    if state.kind == "tool":
        ctx.call(look_up, order_id=ctx.item)
    return {"found": [ctx.run(echo, ctx.item) if state.kind == "agent" else ctx.item]}


wide.start(fan_out := wide.step(lambda state: None, name="fan-out"))
fan_out.each(lambda state: [f"order-{n}" for n in range(state.width)], branch).join(END)

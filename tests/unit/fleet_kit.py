"""An app with a fleet, whose jobs say how they are to go."""

from collections import Counter

from remit import Agent, Fleet, Reply, ToolCall, erasure, tool


@tool(approval="required")
def gate() -> str:
    return "open"


class Worker:
    """`hold` waits for a person, and `fail N` fails its first N attempts."""

    def __init__(self):
        self.runs = Counter()

    def __call__(self, turn):
        if turn.tool_results:
            return "held"
        self.runs[turn.input] += 1
        word, _, times = turn.input.partition(" ")
        if word == "fail" and self.runs[turn.input] <= int(times):
            raise ValueError("not yet")
        asked = [message.content for message in turn.messages if message.role == "user"]
        return Reply(tool_calls=[ToolCall("gate", {})]) if word == "hold" else "+".join(asked)


def app(worker=None, **limits):
    agent = Agent("worker", worker or Worker(), tools=[gate], attempts=1)
    return [agent, Fleet("crew", agent, **{"max_running": 2} | limits)]


def counts(run):
    return run.status, run.queued, run.running, run.completed, run.failed, run.cancelled


def approve_all(box):
    while pending := box.approvals():
        box.approve(pending[0])


def erase(box, **wanted):
    found = erasure.find(box.stack.reader, erasure.Selection(**wanted))
    erasure.order(box.stack.reader, found, "officer")
    box.settle()

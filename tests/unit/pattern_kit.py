"""Scripted models for the parts of patterns, and an app that has a persona."""

import json
import textwrap

from remit import Reply, ToolCall

TOOLS = """
from remit import Agent, Halt, Reply, tool, use

@tool
def total(order: str) -> dict:
    "Look an order up."
    return {"amount": 20}

@tool(approval="required")
def refund(order: str, amount: float) -> str:
    "Pay back."
    return f"paid {amount:g}"

billing = Agent("billing", lambda turn: f"Billing took: {turn.input}")
"""
POLICY = """
code: p
version: 1
grants:
- {agent: support, capabilities: [task:run, total, refund, ask_person, "delegate:billing"]}
- {agent: billing, capabilities: [task:run]}
"""


class Script:
    """Gives its answers in turn, and then the last again. Dicts are typed outputs."""

    def __init__(self, *answers):
        self.answers, self.turns = answers, []

    def __call__(self, turn):
        self.turns.append(turn)
        answer = self.answers[min(len(self.turns), len(self.answers)) - 1]
        answer = answer(turn) if callable(answer) else answer
        return json.dumps(answer) if isinstance(answer, dict) else answer

    @property
    def inputs(self):
        return [turn.input for turn in self.turns]

    @property
    def objection(self):
        return self.turns[1].messages[-1].content


def calls(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


def after_calling(name, answer, **arguments):
    return lambda turn: answer if turn.tool_results else calls(name, **arguments)


def under(whole, **scripts):
    return {f"{whole}/{name}": script for name, script in scripts.items()}


def app_with(folder, persona, code="", policy="", **skills):
    files = {
        "app.py": TOOLS + textwrap.dedent(code),
        "policies/p.yaml": POLICY + policy,
        "personas/support.yaml": "name: support\nmodel: openai:gpt-5\n" + textwrap.dedent(persona),
        **{f"skills/{name}.md": text for name, text in skills.items()},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def task_of(id, *depends_on):
    facts = {"description": id, "spec": f"Do {id}.", "verification_criteria": [f"{id} is done"]}
    return {"id": id, "depends_on": depends_on} | facts


def roadmap_of(*phases):
    listed = [{"name": f"p{n}", "tasks": p, "gate": "It works."} for n, p in enumerate(phases, 1)]
    return {"title": "Plan", "objectives": ["It ships."], "phases": listed}


PASSED = {"feedback": "", "passed": True}
APPROACHES = {"approaches": [{"name": n, "description": "", "trade_offs": ""} for n in "AB"]}

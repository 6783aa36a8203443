"""Escalation rules: a `before_model` callback that asks for a person or another agent.

It keeps no state. A rule has fired if the task has a call that begins with the rule's name, so the
log alone makes it fire once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from remit.hooks import Halt
from remit.own_tools import HAND_OVER
from remit.tooling import ask_person
from remit.turn import Reply, ToolCall, ToolResult, Turn
from remit.yaml_file import Value

if TYPE_CHECKING:
    from remit.escalation_condition import Condition

PERSON = "human"
_QUOTED_LENGTH = 2000
_CHANGING = re.compile(r"""(?<![.\w'"])(error_count|duration_minutes)\b""")


@dataclass(frozen=True)
class Rule:
    name: str
    condition: "Condition"
    target: str
    is_urgent: bool
    place: str

    @property
    def _opening(self) -> str:
        return f"{'Urgent escalation' if self.is_urgent else 'Escalation'} ({self.name}): "

    @property
    def changing(self) -> str:
        """A variable of its condition that changes while a task runs, if it has one."""
        return found[1] if (found := _CHANGING.search(self.condition.text)) else ""

    def reply(self, turn: Turn) -> Reply:
        reason = self._opening + self.condition.text
        if self.target != PERSON:
            call = ToolCall(HAND_OVER + self.target, {"reason": reason})
        else:
            cut = "…" * (len(turn.input) > _QUOTED_LENGTH)
            said = f"The user wrote: {turn.input[:_QUOTED_LENGTH]}{cut}"
            call = ToolCall(ask_person.name, {"question": f"{reason}\n\n{said}"})
        return Reply(tool_calls=[call], explanation=reason)

    def caused(self, result: ToolResult) -> bool:
        if self.target == PERSON:
            tool, argument = ask_person.name, "question"
        else:
            tool, argument = HAND_OVER + self.target, "reason"
        return result.name == tool and str(result.arguments.get(argument)).startswith(self._opening)


def read_rules(value: Value, agent: str) -> list[Rule]:
    """The urgent ones first."""
    from remit.escalation_condition import Condition

    rules: dict[str, Rule] = {}
    for number, item in enumerate(value.items(), 1):
        fields = item.fields(("condition", "target"), ("name", "priority"))
        name = fields["name"].identifier("a rule") if "name" in fields else f"rule-{number}"
        name = f"{agent}.{name}"  # An agent that takes a task over sees the calls of the last.
        if name in rules:
            raise item.error(f"Two escalation rules are named {name!r}. Rename one of them.")
        target = fields["target"]
        urgent = "priority" in fields and fields["priority"].choice("normal", "urgent") == "urgent"
        rules[name] = Rule(
            name,
            Condition(fields["condition"]),
            target.identifier("an agent"),
            urgent,
            target.place,
        )
    return sorted(rules.values(), key=lambda rule: not rule.is_urgent)


@dataclass(frozen=True)
class Escalate:
    rules: Sequence[Rule]

    def __call__(self, turn: Turn) -> Reply | None:
        waiting = []
        for rule in self.rules:
            results = list(filter(rule.caused, turn.tool_results))
            if not results:
                waiting.append(rule)
            elif error := results[0].error:
                raise Halt(f"Escalation rule {rule.name} could not reach {rule.target}: {error}")
        for rule in waiting:
            holds = rule.condition.holds(turn)
            if isinstance(holds, str):
                raise Halt(f"Escalation rule {rule.name} cannot be evaluated: {holds}.")
            if holds:
                return rule.reply(turn)
        return None

"""The agents' models. They are rules, and write to each other in plain text."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from remit import Halt, Reply, ToolCall, Turn

Severity = Literal["none", "concern", "blocker"]

PERMISSIVE = {"MIT", "BSD-3-Clause", "Apache-2.0"}
ADVICE: dict[Severity, str] = {
    "none": "Adopt it.",
    "concern": "Adopt it only with a waiver.",
    "blocker": "Do not adopt it.",
}


def list_the_packages(turn: Turn) -> Reply:
    """The last word of the goal names the package."""
    if not turn.tool_results:
        asked = turn.chat[0].text if turn.chat else turn.input
        return _ask("resolve", re.findall(r"[\w-]+", asked)[-1:] or [""])
    [pins] = _outputs(turn)
    return Reply(f"That installs {', '.join(pins)}.")


def check_advisories(turn: Turn) -> Reply:
    pins = _pins(turn)
    if not turn.tool_results:
        return _ask("advisories", pins)
    return _report(
        f"{'Blocker' if float(flaw['score']) >= 7 else 'Concern'}: {name} {version} "
        f"{flaw['summary']} ({flaw['id']}, fixed in {flaw['fixed_in']})."
        for (name, version), flaws in zip(pins.items(), _outputs(turn), strict=True)
        for flaw in flaws
        if _numbers(version) < _numbers(flaw["fixed_in"])
    )


def check_licences(turn: Turn) -> Reply:
    pins = _pins(turn)
    if not turn.tool_results:
        return _ask("licence_of", pins)
    return _report(
        f"{'Concern' if licence.startswith('LGPL') else 'Blocker'}: {name} is under {licence}."
        for name, licence in zip(pins, _outputs(turn), strict=True)
        if licence not in PERMISSIVE
    )


def sum_up(turn: Turn) -> str:
    return f"DONE: {_advice(turn)}"


def hand_out_the_work(turn: Turn) -> str:
    if len(turn.chat) > 1:
        return _advice(turn)
    return "@resolver List what it installs.\nTHEN\n@security Check them.\n@licensing Check them."


def findings_in(text: str) -> list[str]:
    return re.findall(r"^(?:Blocker|Concern): .*", text, re.MULTILINE)


def worst_of(findings: list[str]) -> Severity:
    if any(finding.startswith("Blocker") for finding in findings):
        return "blocker"
    return "concern" if findings else "none"


def _advice(turn: Turn) -> str:
    findings = [finding for post in turn.chat[1:] for finding in findings_in(post.text)]
    return " ".join([ADVICE[worst_of(findings)], *findings])


def _pins(turn: Turn) -> dict[str, str]:
    """In a team they are in the chat. A workflow gives them as the input."""
    text = " ".join(post.text for post in turn.chat[1:]) or turn.input
    if pins := dict(re.findall(r"([\w-]+)==(\d+(?:\.\d+)*)", text)):
        return pins
    raise Halt("There is nothing to check. Name packages as NAME==VERSION.")


def _ask(tool: str, packages: Iterable[str]) -> Reply:
    return Reply(tool_calls=[ToolCall(tool, {"package": package}) for package in packages])


def _outputs(turn: Turn) -> list[Any]:
    for result in turn.tool_results:
        if result.error:  # A check that could not be made must not read as a clean one.
            raise Halt(result.error)
    return [result.output for result in turn.tool_results]


def _report(findings: Iterable[str]) -> Reply:
    return Reply("\n".join(findings) or "Nothing found.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]

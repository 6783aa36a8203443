"""What a team's members are told of how to reply, and how their replies are read."""

import re
from collections.abc import Collection
from typing import NamedTuple


class Rules(NamedTuple):
    glue: str
    """For a team that has none of its own."""
    replies: str


BROADCAST = Rules(
    "You are {{participant}} in the team {{team}}. Above is its chat, with news from {{sender}}. "
    "Read it from your role.",
    "Reply with your message to the team. Begin it with @NAME if only that member should answer. "
    "Reply PASS if you have nothing to add. Begin with DONE: if the work is complete, and give "
    "the final answer.",
)
ASSIGNED = Rules(
    "You are {{participant}} in the team {{team}}. Above is its chat. {{sender}} asks you:\n\n"
    "{{message}}",
    "Reply with your result, which the whole team will see.",
)
COORDINATING = Rules(
    "You are {{participant}}, and coordinate the team {{team}}. Above is its chat.",
    "To hand out work, write a line for each member: @NAME and what to do. They work at the same "
    "time; after a line that says THEN, the next ones wait for those before it. Once you can, "
    "reply with the final answer for the user, with no line that begins with @.",
)
LAST_ROUND = Rules(
    COORDINATING.glue, "No more work can be handed out. Reply with the final answer for the user."
)

_WORD = re.compile(r"[\W_]{0,9}(pass|done)[\W_]{0,9}", re.IGNORECASE)
_DONE_FIRST = re.compile(r"[*#\s]{0,9}DONE(?:\*{0,2}[:.]\*{0,2}|\*{0,2}\s+-|\*{0,2}(?=\s))\s*")
_DONE_LAST = re.compile(r"(?:\n|(?<=[.!]) )\s{0,9}\*{0,2}DONE[.!*]{0,4}\Z")
_MENTION = re.compile(
    r"(?:[*,\s]|and\b){0,9}@([A-Za-z0-9_-]{1,64})(?=[*,:\s]|\Z)\*{0,2}[,:]?\*{0,2}"
)
_BULLET = re.compile(r"\s{0,9}(?:[-*+]\s|\d{1,2}[.)]\s)?")
_THEN = re.compile(r"[*\s]{0,9}then\b[*,:.\s]{0,9}(?=@|\Z)", re.IGNORECASE)


class Said(NamedTuple):
    text: str
    """Empty: a pass."""
    audience: list[str]
    is_done: bool


def read(reply: str, members: Collection[str]) -> Said:
    text = reply.strip()
    if word := _WORD.fullmatch(text):
        return Said("", [], word[1].lower() == "done")
    if done := _DONE_FIRST.match(text):
        return Said(text[done.end() :], [], True)
    if done := _DONE_LAST.search(text, max(0, len(text) - 30)):
        return Said(text[: done.start()].rstrip(), [], True)
    return Said(text, [name for name in _mentions(text)[0] if name in members], False)


def assignments(reply: str) -> list[dict[str, str]]:
    """Stage by stage, what each member is to do. None: the reply is the final answer."""
    stages: list[dict[str, list[str]]] = [{}]
    current: list[list[str]] = []
    is_code = False
    for line in [] if read(reply, ()).is_done else reply.splitlines():
        is_code ^= line.lstrip().startswith("```")  # A decorator is no mention.
        start = "" if is_code else _BULLET.sub("", line, count=1)
        if then := _THEN.match(start):
            stages.append({})
            line = start = start[then.end() :]
        names, rest = _mentions(start)
        current = [stages[-1].setdefault(name, []) for name in names] or current
        for lines in current:
            lines.append(rest if names else line)
    return [{n: "\n".join(lines).strip() for n, lines in s.items()} for s in stages if s]


def _mentions(text: str) -> tuple[list[str], str]:
    """The names that it begins with, and the rest."""
    names, at = dict[str, None](), 0
    while mention := _MENTION.match(text, at):
        names[mention[1]], at = None, mention.end()
    return list(names), text[at:]

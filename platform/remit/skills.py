"""Skills: versioned instructions in `skills/*.md`, which agents share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from remit.errors import AppError
from remit.yaml_file import Value, contents

_HEAD = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_MOST_LISTED = 50


@dataclass(frozen=True)
class Skill:
    name: str
    version: str
    instructions: str
    examples: Sequence[str] = ()
    """Requests to try it on, for the orchestrator to improve it."""
    rules: Sequence[str] = ()
    """What a good answer does. Each is true or false of an answer."""
    path: Path | None = None

    @property
    def prompt(self) -> str:
        """With its version, so that the definition which a task pins says which one it had."""
        return f"# Skill: {self.name}, version {self.version}\n\n{self.instructions}"


def read_skills(paths: Iterable[Path]) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for skill in map(_read, paths):
        if (first := skills.setdefault(skill.name, skill)) is not skill:
            raise AppError(
                f"{skill.path}:1: Two skills are named {skill.name!r}; the other is {first.path}. "
                "Rename one of them."
            )
    return skills


def _read(path: Path) -> Skill:
    try:
        text = re.sub(r"\r\n?", "\n", contents(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise AppError(f"{path}:{line}: This is not UTF-8. Save the file as UTF-8.") from None
    head = _HEAD.match(text)
    if not head:
        raise AppError(
            f"{path}:1: A skill has a version. Begin the file with three lines: `---`, "
            "`version: 1` and `---`."
        )
    fields = Value.parse(path, "a skill", head[1].encode()).fields(
        ["version"], ["name", "description", "examples", "rules"]
    )
    if not (instructions := text[head.end() :].strip()):
        raise AppError(f"{path}:1: The skill has no instructions. Write them below the second ---.")
    name = fields["name"].text() if "name" in fields else path.stem
    examples, rules = (_listed(fields.get(key)) for key in ("examples", "rules"))
    if bool(examples) != bool(rules):
        raise AppError(f"{path}:1: A skill is scored by examples and rules. Give both, or neither.")
    return Skill(name, fields["version"].text(), instructions, examples, rules, path)


def _listed(value: Value | None) -> tuple[str, ...]:
    items = value.items() if value else []
    if value and len(items) > _MOST_LISTED:
        raise value.error(f"A skill may have {_MOST_LISTED} {value.name}. Keep the most telling.")
    return tuple(item.text() for item in items)

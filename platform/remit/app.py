"""An app: the agents and tools of `app.py`, of its personas and of the packages that it names."""

import copy
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from remit.errors import AppError, RemitError

if TYPE_CHECKING:
    from remit.agent import Agent, ModelFunction
    from remit.tooling import Tool

_Named = TypeVar("_Named", "Agent", "Tool[..., Any]")
_YAML = (".yaml", ".yml")
_sources: dict[Path, bytes] = {}
"""Each app file as it was when it was last loaded."""


@dataclass(frozen=True)
class App:
    agents: "dict[str, Agent]"
    tools: "dict[str, Tool[..., Any]]"
    default_agent: str | None
    policy_files: list[Path] | None
    """None only in `remit.testing`, where it grants every agent its own tools."""
    definitions: tuple[object, ...] = ()
    """Everything at the top level of `app.py`, with what personas and plugins add."""
    folder: Path | None = None

    @classmethod
    def of(
        cls,
        definitions: Iterable[object],
        policy_files: list[Path] | None,
        file: Path | None = None,
    ) -> "App":
        from remit.agent import outermost
        from remit.tooling import Tool

        found = list(definitions)
        agents = _by_name("agents", outermost(found))
        if not agents:
            raise AppError(
                f"{file or 'app.py'}: There is no agent. Add one at the top level: "
                '`a = Agent("a", ...)`, or write one in personas/.'
            )
        defaults = [name for name, agent in agents.items() if agent.default or len(agents) == 1]
        _add_delegates(agents)
        loose = [item for item in found if isinstance(item, Tool)]
        used = [tool for agent in _with_parts(agents).values() for tool in agent.tools]
        tools = _by_name("tools", loose + used)
        if len(defaults) > 1:
            raise AppError(
                f"{agents[defaults[1]].place}: {' and '.join(defaults)} have default=True. "
                "Keep it on one."
            )
        return cls(
            agents, tools, next(iter(defaults), None), policy_files, (*found,), file and file.parent
        )

    @cached_property
    def everyone(self) -> "dict[str, Agent]":
        """The agents, and their parts under names such as `writer/critic`."""
        return _with_parts(self.agents)

    def with_models(self, models: "Mapping[str, ModelFunction]") -> "App":
        """A workflow's name stands for all of its parts."""
        for name in models.keys() - self.everyone.keys():
            raise RemitError(f"`models` names {name!r}, but the agents are {list(self.everyone)}.")

        def given(agent: "Agent", name: str, model: "ModelFunction | None") -> "Agent":
            agent, model = copy.copy(agent), models.get(name, model)
            agent.model = model or agent.model
            agent.parts = {n: given(part, f"{name}/{n}", model) for n, part in agent.parts.items()}
            return agent

        return replace(self, agents={n: given(agent, n, None) for n, agent in self.agents.items()})

    @classmethod
    def load(cls, path: Path) -> "App":
        file = (path if path.suffix == ".py" else path / "app.py").resolve()
        folder, found = file.parent, list[object]()
        personas = _files(folder / "personas", *_YAML)
        plugins = [each for end in _YAML for each in folder.glob(f"plugins{end}")]
        if file.is_file():
            try:
                found += vars(_import(file)).values()
            except (Exception, SystemExit) as error:
                raise AppError(_locate(error, file)) from None
        elif path.suffix == ".py" or not (personas or plugins):
            raise AppError(f"{file} does not exist. Name an app's folder, or run `remit init DIR`.")
        if plugins:
            from remit.plugins import read_plugins

            found += [item for each in plugins for item in read_plugins(each)]
        if personas:
            from remit.personas import with_personas

            found = with_personas(found, personas, _files(folder / "skills", ".md"))
        return cls.of(found, _files(folder / "policies", *_YAML), file)


def _add_delegates(agents: "dict[str, Agent]") -> None:
    everyone = list(agents.values())
    for agent in everyone:
        agent.complete()
        for other in agent.named:
            if (first := agents.get(other.name)) is None:
                everyone.append(agents.setdefault(other.name, other))
            elif other not in first.overridden:
                _by_name("agents", [first, other])


def _with_parts(agents: "Mapping[str, Agent]", within: str = "") -> "dict[str, Agent]":
    found: dict[str, Agent] = {}
    for name, agent in agents.items():
        found |= {within + name: agent} | _with_parts(agent.parts, f"{within}{name}/")
    return found


def _files(folder: Path, *suffixes: str) -> list[Path]:
    return sorted(
        found
        for found in folder.rglob("*")
        if found.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in found.relative_to(folder).parts)
    )


def _by_name(kind: str, items: list[_Named]) -> dict[str, _Named]:
    named: dict[str, _Named] = {}
    for item in items:
        if (first := named.setdefault(item.name, item)) is not item:
            raise AppError(
                f"{item.place}: Two {kind} are named {item.name!r}; the other is at {first.place}. "
                "Rename one of them."
            )
    return named


def _import(file: Path) -> ModuleType:
    loaded, source = sys.modules.get(file.stem), file.read_bytes()
    unchanged, _sources[file] = _sources.get(file, source) == source, source
    if unchanged and loaded and loaded.__file__ and Path(loaded.__file__).resolve() == file:
        return loaded  # A test has imported it, and may have patched it.
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    _forget_namesakes(file.parent)
    try:
        # From the source, since cached bytecode misses an edit made within the same second.
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[file.stem]
        raise
    return module


def _forget_namesakes(folder: Path) -> None:
    """Another app that this process has loaded may have a module of the same name."""
    others = {file.parent for file in _sources} - {folder}
    for path in folder.glob("*.py"):
        origin = getattr(sys.modules.get(path.stem), "__file__", None)
        if origin and Path(origin).resolve().parent in others:
            del sys.modules[path.stem]


def _locate(error: BaseException, file: Path) -> str:
    """The innermost place in the app's own files, with what went wrong there."""
    if isinstance(error, SyntaxError):
        line = (error.text or "").strip()
        return f"{error.filename}:{error.lineno}: {error.msg}. Correct this line:\n    {line}"
    problem = str(error)
    if isinstance(error, ModuleNotFoundError):
        problem += ". Install it beside Remit, or correct the import."
    elif not isinstance(error, AppError):
        problem = f"{type(error).__name__}: {problem}. The app must load without raising."
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(file.parent)
        and not Path(frame.filename).is_relative_to(Path(__file__).parent)
        and "site-packages" not in frame.filename
    ]
    if not frames:
        return f"{file}: {problem}"
    return f"{frames[-1].filename}:{frames[-1].lineno}: {problem}\n    {frames[-1].line}"

"""A workflow's typed state. It is kept as JSON, field by field, and read only where it is used."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Self,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from remit.errors import AppError
from remit.output import problems
from remit.yaml_file import suggest

Update = Mapping[str, Any] | None
"""What a step returns: new values, or for a field with a reducer, what to add."""
Values = dict[str, str]
"""The JSON of each field that has been set."""

_REQUIRED: Any = object()


class Misfit(ValueError):
    """A value that its field cannot hold, or a field that the state lacks."""


class Field(NamedTuple):
    name: str
    adapter: TypeAdapter[Any]
    default: Any
    reducer: Callable[[Any, Any], Any] | None

    @property
    def is_required(self) -> bool:
        return self.default is _REQUIRED

    def read(self, text: str | None) -> Any:
        if text is None and self.is_required:
            raise Misfit(f"The state's field {self.name!r} has no value, and no default.")
        if text is None:
            return copy.deepcopy(self.default)
        try:
            return self.adapter.validate_json(text)
        except ValidationError as error:
            raise Misfit(f"{problems(error, self.name)}.") from None

    def write(self, value: object) -> str:
        try:
            checked = self.adapter.validate_python(value)
        except ValidationError as error:
            raise Misfit(f"{problems(error, self.name)}.") from None
        text = self.adapter.dump_json(checked, by_alias=True)
        if not isinstance(checked, str | int) and not self._survives(text):
            words = "would not be the same when read back from JSON, as with NaN or a one-way alias"
            raise Misfit(f"The value of {self.name!r} {words}.")
        return text.decode()

    def _survives(self, text: bytes) -> bool:
        try:
            return self.adapter.dump_json(self.adapter.validate_json(text), by_alias=True) == text
        except ValidationError:
            return False


@dataclass_transform(kw_only_default=True, frozen_default=True)
class State:
    """Subclass it with annotated fields. `Annotated[list[str], operator.add]` has a reducer."""

    _defaults: ClassVar[dict[str, Any]] = {}
    _fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        hints = inspect.get_annotations(cls).items()
        own = [n for n, h in hints if n in vars(cls) and n[0] != "_" and "ClassVar" not in str(h)]
        cls._defaults, cls._fields = cls._defaults | {name: vars(cls)[name] for name in own}, {}
        for name in own:
            delattr(cls, name)  # Or it would be found in place of the instance's value.

    def __init__(self, **given: Any) -> None:
        vars(self)["_values"] = written(type(self), given)

    @classmethod
    def _of(cls, values: Values) -> Self:
        state = cls.__new__(cls)
        vars(state)["_values"] = values
        return state

    if not TYPE_CHECKING:  # An editor would take any name for a field.

        def __getattr__(self, name: str) -> Any:
            if (field := fields_of(type(self)).get(name)) is None:
                hint = suggest(name, fields_of(type(self)))
                raise AttributeError(f"{type(self).__name__} has no field {name!r}. {hint}")
            value = vars(self)[name] = field.read(self._values.get(name))
            return value

        def __setattr__(self, name: str, value: object) -> None:
            raise AttributeError(f"A step cannot set state.{name}. Return {{{name!r}: ...}}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({as_json(self)})"


def fields_of(kind: type[State]) -> dict[str, Field]:
    """Made on first use, since a hint may name a class that is defined later."""
    kind._fields = kind._fields or _read_hints(kind)
    return kind._fields


def _read_hints(kind: type[State]) -> dict[str, Field]:
    try:
        hints = get_type_hints(kind, include_extras=True)
        plain = {n: h for n, h in hints.items() if n[0] != "_" and get_origin(h) is not ClassVar}
        return {n: _field(n, hint, kind._defaults.get(n, _REQUIRED)) for n, hint in plain.items()}
    except (NameError, PydanticUserError) as error:
        raise AppError(
            f"{kind.__name__} has a field that JSON cannot carry: {str(error).split('. ')[0]}. "
            "Use plain types, enums, dataclasses or pydantic models, defined at module level."
        ) from None


def _field(name: str, hint: Any, default: Any) -> Field:
    if isinstance(default, FieldInfo | dataclasses.Field):
        info = FieldInfo.from_annotated_attribute(hint, default)
        hint = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
        default = _REQUIRED if info.is_required() else info.get_default(call_default_factory=True)
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    if any(map(_reducer, get_args(hint))):
        raise AppError(
            f"The field {name!r} has its reducer inside. Write Annotated[TYPE, REDUCER]."
        )
    if "'format': 'password'" in repr(adapter.json_schema()):
        raise AppError(
            f"The field {name!r} holds a secret, and a state is logged. Let a tool fetch it."
        )
    return Field(name, adapter, default, _reducer(hint))


def _reducer(hint: Any) -> Callable[[Any, Any], Any] | None:
    marks = hint.__metadata__ if get_origin(hint) is Annotated else ()
    return next((m for m in marks if inspect.isroutine(m) or isinstance(m, partial)), None)


def schema_of(kind: type[State]) -> str:
    """Of a goal's input."""
    fields = fields_of(kind)
    schemas, shared = TypeAdapter.json_schemas(
        (name, "validation", field.adapter) for name, field in fields.items()
    )
    schema = {
        "type": "object",
        "properties": {name: each for (name, _), each in schemas.items()},
        "required": [name for name, field in fields.items() if field.is_required],
        "additionalProperties": False,
    }
    return msgspec.json.encode(schema | shared).decode()


def field_of(kind: type[State], name: object) -> Field:
    fields = fields_of(kind)
    if not isinstance(name, str) or name not in fields:
        raise Misfit(f"{kind.__name__} has no field {name!r}. {suggest(str(name), fields)}")
    return fields[name]


def written(kind: type[State], update: object) -> Values:
    if not isinstance(update, Mapping | None):
        raise Misfit(f"It gave a {type(update).__name__}. Give a dict of fields, or None.")
    return {name: field_of(kind, name).write(value) for name, value in (update or {}).items()}


def merged(kind: type[State], values: Values, updates: list[Values]) -> Values:
    """The new values of the fields that the updates name."""
    found: Values = {}
    reduced: dict[str, Any] = {}
    for update in updates:
        for name, text in update.items():
            field = field_of(kind, name)
            if field.reducer is None:
                found[name] = text
            elif name in reduced or name in values or not field.is_required:
                old = reduced[name] if name in reduced else field.read(values.get(name))
                reduced[name] = field.reducer(old, field.read(text))
            else:
                reduced[name] = field.read(text)
    return found | written(kind, reduced)


def joined(values: Values) -> str:
    return msgspec.json.encode({name: msgspec.Raw(text) for name, text in values.items()}).decode()


def parted(text: str) -> Values:
    raws = msgspec.json.decode(text or "{}", type=dict[str, msgspec.Raw])
    return {name: bytes(raw).decode() for name, raw in raws.items()}


def as_json(state: State) -> str:
    """With the defaults."""
    values: Values = vars(state)["_values"]
    known = (f for f in fields_of(type(state)).values() if f.name in values or not f.is_required)
    return joined({f.name: values.get(f.name) or _default_json(f) for f in known})


def _default_json(field: Field) -> str:
    return field.adapter.dump_json(field.default, by_alias=True, warnings=False).decode()

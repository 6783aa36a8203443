"""An agent's structured output: the schema that its model is shown, and the check of its answer."""

import json
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from remit.errors import AppError

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)```\s*", re.DOTALL | re.IGNORECASE)
_PROBLEMS_SHOWN = 20


def unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def problems(error: ValidationError, *within: str) -> str:
    return "; ".join(
        f"{'.'.join(map(str, (*within, *each['loc']))) or 'The answer'}: {each['msg']}"
        for each in error.errors()[:_PROBLEMS_SHOWN]
    )


class OutputType:
    def __init__(self, owner: str, hint: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(hint)
            self.schema = json.dumps(self._adapter.json_schema(), separators=(",", ":"))
        except (PydanticUserError, TypeError, NameError) as error:
            cause = str(error).split(". ")[0]
            raise AppError(
                f"{owner} has output={hint!r}, which JSON cannot carry: {cause}. "
                "Give a pydantic model, a dataclass or a plain type."
            ) from None

    def read(self, text: str) -> str:
        """The value as JSON, with its defaults. A ValueError says what the model must correct."""
        try:
            value = self._adapter.validate_json(unfenced(text))
        except ValidationError as error:
            raise ValueError(problems(error)) from None
        return self._adapter.dump_json(value, by_alias=True).decode()

    def value(self, text: str) -> Any:
        return self._adapter.validate_json(text)

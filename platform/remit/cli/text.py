"""Printing. Text from users and models must never reach the terminal as a command to it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

# Control characters, and those that hide text or turn its direction.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


def safe(text: object) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object, width: int | None = None) -> str:
    whole = str(text)
    cut = f"{whole[: width - 3]}..." if width and len(whole) > width else whole
    return safe(cut).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """For CSV. A spreadsheet would take these beginnings for a formula."""
    return safe(f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text)


def moment(milliseconds: int | None) -> str | None:
    if not milliseconds:
        return None
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M:%S}"


def print_json(value: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    cells = [[one_line("-" if cell in (None, "") else cell) for cell in row] for row in rows]
    if not cells:
        return print(empty)
    widths = [min(60, max(map(len, column))) for column in zip(heads, *cells, strict=True)]
    for row in [heads, *cells]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return None


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Whole values. Their further lines are indented, so none can pose as another field."""
    for name, value in fields:
        if value not in (None, ""):
            print(f"{name:13}{safe(value)}".replace("\n", "\n" + " " * 13))


def scope_words(scope: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in scope.items())

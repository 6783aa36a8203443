"""The tools: a small index of made-up packages, and the list of those that may be used."""

import csv
import os
from pathlib import Path

from remit import ToolError, tool


@tool(idempotent=True, capability="index:read")
def resolve(package: str) -> list[str]:
    """The package and all that it pulls in, each as NAME==VERSION."""
    names = [package]
    for name in names:
        names += [need for need in _entry(name)["needs"].split() if need not in names]
    return [f"{name}=={_entry(name)['version']}" for name in names]


@tool(idempotent=True, capability="index:read")
def licence_of(package: str) -> str:
    """The SPDX name of a package's licence."""
    return _entry(package)["licence"]


@tool(idempotent=True, capability="index:read")
def install_scripts(packages: list[str]) -> list[str]:
    """Those of the packages, given as NAME==VERSION, that run code when they are installed."""
    return [pin for pin in packages if _entry(pin.partition("==")[0])["install_script"] == "true"]


@tool(idempotent=True)
def advisories(package: str) -> list[dict[str, str]]:
    """A package's known flaws, each with a score up to 10 and the version that fixed it."""
    return [row for row in _rows("advisories.csv") if row["package"] == package]


@tool(idempotent=True)
def admit(package: str, scripts: list[str]) -> str:
    """Let a package be used with all that it pulls in, and let those in `scripts` run theirs."""
    pins = resolve(package)
    if undeclared := set(install_scripts(pins)) - set(scripts):  # Policy judges by `scripts`.
        raise ToolError(f"{min(undeclared)} has an install script. Name it in `scripts`.")
    folder = Path(os.environ.get("REMIT_DATA_DIR") or ".remit") / "admitted"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{package}.txt").write_text("".join(f"{pin}\n" for pin in pins))
    return f"Admitted {', '.join(pins)}."


def _entry(package: str) -> dict[str, str]:
    for row in _rows("packages.csv"):
        if row["name"] == package:
            return row
    raise ToolError(f"The index has no package {package!r}. Give a name from packages.csv.")


def _rows(file: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(file).open(newline="") as lines:
        return list(csv.DictReader(lines))

"""`remit policy`. Imports wait until a command runs, so that `remit --help` stays fast."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.cli.options import Json, Limit, Person, Scopes, connect, json_object, json_value, pairs
from remit.cli.text import (
    moment,
    one_line,
    print_fields,
    print_json,
    print_table,
    safe,
    scope_words,
)
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client.oversight import Policies, PolicyText

commands = typer.Typer(help="Check, try out and change policies.", no_args_is_help=True)

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)]
Label = Annotated[str, typer.Argument(metavar="CODE@VERSION")]


def _texts(paths: Iterable[Path]) -> "list[PolicyText]":
    from remit.client.oversight import PolicyText
    from remit.yaml_file import Value, contents

    texts = []
    for path in paths:
        Value.parse(path, "a policy", data := contents(path))  # It names a wrong encoding's line.
        is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
        texts.append(PolicyText(str(path), data.decode("utf-16" if is_wide else "utf-8")))
    return texts


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(one_line(warning), file=sys.stderr)


def _show(policies: "Policies", as_json: bool) -> None:
    _warn(policies.warnings)
    rows = [(v.code, v.version, v.status, v.changed_at, v.changed_by) for v in policies.items]
    names = "code", "version", "status", "changed_at", "changed_by"
    if as_json:
        return print_json([dict(zip(names, row, strict=True)) for row in rows])
    lines = ((*row[:3], moment(row[3]), row[4] or "a deployment") for row in rows)
    return print_table(["CODE", "VERSION", "STATUS", "SINCE", "BY"], lines, "No policies.")


def _move(
    name: str, action: Literal["activate", "shadow", "retire"], person: str | None, as_json: bool
) -> None:
    from remit.client import oversight_verbs as verbs

    _show(connect(person).perform(verbs.move(name, action)), as_json)


@commands.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="APP|FILE...", exists=True)],
    as_json: Json = False,
) -> None:
    """Find mistakes and unguarded keys: in an app's folder, or in files against the stack."""
    from remit.client import oversight_verbs as verbs
    from remit_policy.checking import of_app

    found = [each for folder in filter(Path.is_dir, paths) for each in of_app(folder)]
    if files := _texts(path for path in paths if not path.is_dir()):
        checked = connect().perform(verbs.check(files))
        _warn(checked.warnings)
        found += checked.items
    if as_json:
        print_json(found)
    else:
        lines = (one_line(f"{each.file}:{each.line}: {each.message}") for each in found)
        print("\n".join(lines) or "No mistakes found.")
    if found:
        raise typer.Exit(1)


@commands.command("list")
def search(as_json: Json = False) -> None:
    """List every version with its status."""
    from remit.client import oversight_verbs as verbs

    _show(connect().perform(verbs.policies()), as_json)


@commands.command()
def show(
    name: Annotated[str, typer.Argument(metavar="CODE[@VERSION]")], as_json: Json = False
) -> None:
    """Print a version, or a code's active one, as YAML."""
    from remit.client import oversight_verbs as verbs

    found = connect().perform(verbs.policy(name))
    print_json(found) if as_json else print(safe(found.text), end="")


@commands.command()
def budgets(as_json: Json = False) -> None:
    """Show what each active budget has spent in its present period."""
    from remit.client import oversight_verbs as verbs

    lines = connect().perform(verbs.budgets())
    if as_json:
        return print_json(lines)
    rows = (
        (
            line.policy,
            line.budget,
            scope_words(line.holder),
            f"{line.spent:,.10g} of {line.limit:,.10g} {line.measure}",
            line.under_way,
            moment(line.ends_at),
        )
        for line in lines
    )
    heads = ["POLICY", "BUDGET", "FOR", "SPENT", "UNDER WAY", "UNTIL"]
    return print_table(heads, rows, "No active policy has a budget.")


@commands.command()
def publish(
    files: Files,
    shadow: Annotated[bool, typer.Option("--shadow", help="Record what it would say.")] = False,
    active: Annotated[bool, typer.Option("--activate", help="Put it in force at once.")] = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Put versions on the log, as proposed."""
    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Proposal

    if shadow and active:
        raise RemitError("A version runs in shadow or is active. Give one of the two options.")
    proposal = Proposal(_texts(files), "active" if active else "shadow" if shadow else "proposed")
    _show(connect(person).perform(verbs.publish(proposal)), as_json)


@commands.command()
def activate(name: Label, person: Person = None, as_json: Json = False) -> None:
    """Put a published version in force, in place of its code's active one."""
    _move(name, "activate", person, as_json)


@commands.command()
def shadow(name: Label, person: Person = None, as_json: Json = False) -> None:
    """Record what a published version would say, beside the active ones."""
    _move(name, "shadow", person, as_json)


@commands.command()
def retire(code: str, person: Person = None, as_json: Json = False) -> None:
    """Take a policy out of force: its grants and its rules."""
    _move(code, "retire", person, as_json)


@commands.command()
def explain(
    agent: str,
    action: Annotated[str, typer.Argument(help="A tool's name, or task:run.")],
    arguments: Annotated[str, typer.Argument(help="JSON or @FILE.")] = "{}",
    scope: Scopes = None,
    context: Annotated[str | None, typer.Option(help="Evidence, as JSON or @FILE.")] = None,
    requested_by: Annotated[str, typer.Option(metavar="NAME")] = "",
    files: Annotated[
        list[Path] | None,
        typer.Option("--with", exists=True, dir_okay=False, help="As if this file were active."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether an action would be allowed, and why. Nothing runs."""
    from msgspec.structs import astuple

    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Supposition

    given = json_object(arguments), pairs("--scope", scope), json_value("--context", context)
    supposed = Supposition(agent, action, *given, requested_by, _texts(files or ()))
    judged = connect().perform(verbs.explain(supposed))
    if as_json:
        return print_json(judged)
    print_fields((label, getattr(judged, name)) for name, label in _EXPLAINED.items())
    for needs in judged.requirements:
        who = f" with a role among {', '.join(needs.roles)}" if needs.roles else ""
        print_fields([("Needs", f"{needs.quorum} approval(s){who}, for {needs.rule}")])
    if judged.rules:
        print()
        print_table(["RULE", "POLICY", "OUTCOME", "WHEN", "HOLDS"], map(astuple, judged.rules), "")
    return None


_EXPLAINED = {
    "verdict": "Verdict",
    "capability": "Capability",
    "rule": "Rule",
    "policy_version": "Policy",
    "arguments": "Arguments",
    "reason": "Reason",
}


@commands.command()
def backtest(files: Files, limit: Limit = 20, as_json: Json = False) -> None:
    """Judge the whole history again, as if these files had been active beside today's others."""
    from msgspec.structs import astuple

    from remit.client import oversight_verbs as verbs
    from remit.client.oversight import Trial

    report = connect().perform(verbs.backtest(Trial(_texts(files), examples=limit)))
    if as_json:
        return print_json(report)
    more = f"{abs(report.more_approvals):,} {'fewer' if report.more_approvals < 0 else 'more'}"
    print(f"{report.changed:,} of {report.actions:,} past actions would have had another verdict.")
    print(f"People would have faced {more} approval requests.")
    if report.erased:
        print(f"{report.erased:,} more were erased, and could not be judged.")
    if report.changes:
        print()
        print_table(["WAS", "WOULD BE", "RULE", "ACTIONS"], map(astuple, report.changes), "")
        print()
        rows = ((moment(e.at), one_line(e.task_id, 40), *astuple(e)[3:]) for e in report.examples)
        print_table(["WHEN", "TASK", "AGENT", "CAPABILITY", "WAS", "WOULD BE", "RULE"], rows, "")
    return None

"""Commands that start work: `run` and `submit`."""

import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit import clock, durations
from remit.cli.options import Json, Person, connect, json_value, pairs
from remit.cli.text import one_line, print_json, print_table
from remit.errors import RemitError

if TYPE_CHECKING:
    from remit.client import Client, Task
    from remit.client.views import Submission

commands = typer.Typer()

Pairs = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")]


@commands.command()
def run(
    agent: str,
    text: str,
    scope: Pairs = None,
    metadata: Pairs = None,
    context: Annotated[str | None, typer.Option(help="Evidence, as JSON or @FILE.")] = None,
    success_criteria: Annotated[str | None, typer.Option(help="As JSON or @FILE.")] = None,
    goal_id: Annotated[
        str | None, typer.Option("--id", help="The same id and goal again starts nothing.")
    ] = None,
    thread: Annotated[
        str | None, typer.Option(metavar="ID", help="The conversation to begin or continue.")
    ] = None,
    thread_mode: Annotated[Literal["auto", "new", "existing"] | None, typer.Option()] = None,
    no_save: Annotated[
        bool, typer.Option("--no-save", help="Read the thread, and add nothing to it.")
    ] = False,
    attach: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A path or a URL. May be repeated.")
    ] = None,
    not_before: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With its offset, or a delay such as 90m. Do not wait."),
    ] = None,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Give an agent one goal, and follow it until it ends or needs a person."""
    from remit.client.verbs import GoalOptions, in_thread

    options = GoalOptions(
        goal_id=goal_id,
        scope=pairs("--scope", scope),
        metadata=pairs("--metadata", metadata),
        context=json_value("--context", context),
        success_criteria=json_value("--success-criteria", success_criteria),
        attachments=attach or (),
        not_before=_later(not_before) if not_before else None,
        save=False if no_save else None,
        stream=True,  # With --json too, so that --id names the same goal either way.
    )
    if thread is not None or thread_mode:
        options = in_thread(thread, thread_mode, options)
    client = connect(person)
    submission = client.submit(agent, text, **options)
    if not_before:
        when = f"Task {one_line(submission.task_id)} begins at {options['not_before']}."
        return print_json(client.task(submission)) if as_json else print(when)
    try:
        task = client.wait(submission) if as_json else _attend(client, submission)
    except (KeyboardInterrupt, typer.Abort):
        name = one_line(submission.task_id)
        print(f"\nThe task goes on. To stop it: remit tasks cancel {name}", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print_json(task)
    raise typer.Exit(int(_has_failed(task)))


def _later(text: str) -> datetime:
    from remit.cli.goal_files import read_time

    delay = durations.milliseconds(text)
    try:
        time = clock.now() + delay if delay else read_time("time", text)
        return datetime.fromtimestamp(time // 1000).astimezone()
    except (ValueError, OverflowError) as error:
        raise RemitError(f"Cannot read --not-before: {error}.") from None


def _attend(client: "Client", submission: "Submission") -> "Task":
    from remit.cli.follow import at_terminal, offer
    from remit.cli.live import Screen
    from remit.cli.show import show_pending, show_task

    again = " was submitted before" if submission.outcome == "repeated" else ""
    print(f"Task {one_line(submission.task_id)}{again}", flush=True)
    screen = Screen(client, submission)
    while True:
        task = screen.follow()
        offers = task.status == "awaiting_approval" and task.requests and at_terminal()
        if not (offers and offer(client, task.requests[0])):
            print()
            show_task(task, with_output=not screen.has_shown(task.output))
            show_pending(task, client.local)
            return task


@commands.command()
def submit(
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines, one goal to a row.")],
    agent: Annotated[str | None, typer.Option(help="For the rows that name none.")] = None,
    batch: Annotated[
        str, typer.Option(help="A label that makes rows without a goal_id count as new.")
    ] = "",
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and print the results.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only print the goals.")] = False,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Submit a file of goals. The same rows again start nothing."""
    from remit.cli.goal_files import read_goals

    rows = read_goals(file, agent, batch)
    goals = [goal for _, goal in rows]
    if any(goal.requested_by for goal in goals):
        print("requested_by is ignored: it comes from your key, or from --as.", file=sys.stderr)
    if check and as_json:
        return print_json([goal.record() for goal in goals])
    if check:
        cells = ((line, g.goal_id, g.agent, one_line(g.input, 80)) for line, g in rows)
        return print_table(["LINE", "TASK", "AGENT", "INPUT"], cells, "")
    client = connect(person)
    submissions = client.submit_all(goals)
    print(_summary(submissions), file=sys.stderr if as_json else sys.stdout, flush=True)
    failed = False
    if wait:
        failed = _print_results(client, submissions, as_json)
    elif as_json:
        print_json(submissions)
    _refuse_conflicts(file, [line for line, _ in rows], submissions)
    raise typer.Exit(int(failed))


def _summary(submissions: list["Submission"]) -> str:
    counts = Counter(submission.outcome for submission in submissions)
    summary = f"Submitted {counts['accepted']} of {len(submissions)} goals."
    if counts["repeated"]:
        summary += (
            f" {counts['repeated']} had been submitted before, and started nothing. To run them "
            "again, give them a new goal_id or, if they have none, add --batch LABEL."
        )
    return summary


def _print_results(client: "Client", submissions: list["Submission"], as_json: bool) -> bool:
    tasks = [client.wait(each) for each in submissions if each.outcome != "conflict"]
    if as_json:
        print_json(tasks)
    elif tasks:
        cells = ((task.task_id, task.status, one_line(gist(task), 100)) for task in tasks)
        print_table(["TASK", "STATUS", "RESULT"], cells, "")
    return any(map(_has_failed, tasks))


def gist(task: "Task") -> str:
    waiting = " ".join(f"request {request.request_id}" for request in task.requests)
    return task.output or task.error or task.error_code or waiting


def _refuse_conflicts(file: Path, lines: list[int], submissions: list["Submission"]) -> None:
    faults = [
        f"{file}:{line}: goal_id_conflict: {each.task_id!r} is the id of a goal with other content "
        "or another requester, so this one was not started. Give it an id of its own."
        for line, each in zip(lines, submissions, strict=True)
        if each.outcome == "conflict"
    ]
    if faults:
        raise RemitError("\n".join(faults))


def _has_failed(task: "Task") -> bool:
    return task.status in ("failed", "cancelled")

"""`remit approvals`."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from remit.cli.options import Json, Limit, Person, Roles, connect, json_object, pairs
from remit.cli.text import one_line, print_json, print_table
from remit.errors import RemitError
from remit_schemas.record import RequestStatus

if TYPE_CHECKING:
    from remit.client.views import Ruling
    from remit_schemas.public import ApprovalRequest

commands = typer.Typer(help="See and decide what waits for a person.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="REQUEST")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="Why, for the trail.")]
Revision = Annotated[
    int | None, typer.Option(min=1, help="The revision that you saw. Needed after an edit.")
]


@commands.command("list")
def search(
    status: Annotated[Literal[RequestStatus, "all"], typer.Option()] = "pending",
    task: Annotated[str | None, typer.Option(help="Only this task's.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List requests, oldest first."""
    found = connect().approvals(status=status, task=task, limit=limit or None)
    if as_json:
        return print_json(found)
    rows = (
        (
            *(r.request_id, r.status, f"{len(r.approvers)}/{r.quorum}", r.agent, r.kind),
            r.root_task_id or r.task_id,
            one_line(_about(r), 80),
        )
        for r in found
    )
    heads = ["REQUEST", "STATUS", "VOTES", "AGENT", "KIND", "TASK", "ABOUT"]
    return print_table(heads, rows, "No such requests.")


def _about(request: "ApprovalRequest") -> str:
    is_call = request.tool and request.kind != "question"
    return f"{request.tool}({request.arguments})" if is_call else request.reason or ""


@commands.command()
def show(request_id: Id, as_json: Json = False) -> None:
    """Show all of one request."""
    from remit.cli.show import show_how_to_decide, show_request

    client = connect()
    request = client.approval(request_id)
    if as_json:
        return print_json(request)
    show_request(request)
    if request.status == "pending":
        show_how_to_decide(request, client.local)
    return None


@commands.command()
def approve(
    request_id: Id,
    message: Message = None,
    revision: Revision = None,
    person: Person = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Vote for the action."""
    _print(connect(person, roles).approve(request_id, message, revision=revision), as_json)


@commands.command()
def reject(
    request_id: Id,
    message: Message = None,
    revision: Revision = None,
    person: Person = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Refuse the action, which fails its task."""
    _print(connect(person, roles).reject(request_id, message, revision=revision), as_json)


@commands.command()
def respond(
    request_id: Id,
    message: str,
    revision: Revision = None,
    person: Person = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Run nothing, and give the model a message."""
    _print(connect(person, roles).respond(request_id, message, revision=revision), as_json)


@commands.command()
def edit(
    request_id: Id,
    arguments: Annotated[
        str | None, typer.Argument(help="All the new arguments, as JSON or @FILE.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Changes one. May be repeated."),
    ] = None,
    message: Message = None,
    revision: Revision = None,
    person: Person = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Approve the action with other arguments."""
    if arguments is None and not changes:
        raise RemitError(
            "Give all the new arguments as JSON, or change some with --set FIELD=VALUE."
        )
    client = connect(person, roles)
    new = json_object(arguments or client.approval(request_id).arguments or "{}")
    for name, text in pairs("--set", changes).items():
        new[name] = text if isinstance(new.get(name), str) else _value(text)
    _print(client.edit(request_id, new, message, revision=revision), as_json)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _print(ruling: "Ruling", as_json: bool) -> None:
    from remit.cli.show import show_ruling

    (print_json if as_json else show_ruling)(ruling)

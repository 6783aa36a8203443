"""Commands that run Remit itself: `up`, `status`, `sign-in` and `serve`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from remit.cli.options import Json

commands = typer.Typer()

APP_HELP = "The folder that holds app.py."


@commands.command()
def up(
    app: Annotated[Path, typer.Argument(help=APP_HELP)],
    replicas: Annotated[
        str, typer.Option(help="Processes for each service, as in executor=2,tools=2.")
    ] = "",
    partitions: Annotated[
        int | None,
        typer.Option(min=1, help="Fixed at the first start. Default: the largest replica count."),
    ] = None,
) -> None:
    """Run an app with Kafka, PostgreSQL and every service, until Ctrl-C."""
    from remit.local import plan, up
    from remit.settings import Settings

    up.up(app, Settings.load().data_dir, plan.parse_replicas(replicas), partitions)


@commands.command()
def status(as_json: Json = False) -> None:
    """Show the local stack's addresses and processes."""
    from remit.local import roster
    from remit.local.folder import Folder
    from remit.settings import Settings

    folder = Folder(Settings.load().data_dir)
    found = roster.status(folder)
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found["services"]:
        print(f"No stack is running in {folder.path}. Start one with `remit up APP`.")
    else:
        print("Ready" if found["ready"] else "Not ready")
        for name in roster.ADDRESSES:
            print(f"  {name:21}{found[name]}")
        print(f"\n{'PROCESS':11}{'PID':9}{'READY':7}METRICS")
        for each in found["services"]:
            ready = "yes" if each["ready"] else "no"
            print(f"{each['name']:11}{each['pid']:<9}{ready:7}{each['metrics_url'] or '-'}")


@commands.command()
def sign_in(as_json: Json = False) -> None:
    """Print a new link that signs you in to the local stack's console."""
    from remit.local.sign_in import link
    from remit.settings import Settings

    settings = Settings.load()
    found = link(settings.require("gateway_url"), settings.require("local_key"))
    print(json.dumps({"link": found}) if as_json else found)


@commands.command()
def serve(
    service: Annotated[str, typer.Argument(help="Such as executor, tools or gateway.")],
    app: Annotated[Path | None, typer.Argument(help=APP_HELP)] = None,
    hold: Annotated[bool, typer.Option("--hold", hidden=True)] = False,
) -> None:
    """Run one service against the infrastructure that REMIT_* settings name."""
    from remit import deploy
    from remit.settings import Settings

    if hold:
        _import_and_wait(service)
    deploy.serve(service, app, Settings.load())


def _import_and_wait(service: str) -> None:
    """`remit up` has services import while the broker starts, then closes their standard input."""
    from importlib.metadata import entry_points

    for group in ("remit.runners", "remit.servers"):
        for entry in entry_points(group=group, name=service):
            entry.load()
    sys.stdin.read()

"""`remit graph`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def graph(
    name: Annotated[str, typer.Argument(help="A workflow or a team.")],
    app: Annotated[Path, typer.Argument(help="The app's folder.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Draw a workflow or a team as a Mermaid flowchart. It needs no running stack."""
    import msgspec

    from remit.app import App
    from remit.errors import RemitError
    from remit.workflow import Workflow
    from remit.yaml_file import suggest

    flows = {n: each for n, each in App.load(app).everyone.items() if isinstance(each, Workflow)}
    if name not in flows:
        hint = suggest(name, flows) if flows else "It has only plain agents."
        raise RemitError(f"The app has no workflow or team {name!r}. {hint}")
    print(msgspec.json.encode(flows[name].graph).decode() if as_json else flows[name].drawing())

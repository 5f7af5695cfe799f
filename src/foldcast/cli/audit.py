"""foldcast audit."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from foldcast.cli.options import WorkspaceOption, parse_time
from foldcast.cli.runtime import connected
from foldcast.errors import RunError


def audit(
    workspace: WorkspaceOption = Path(),
    cut: Annotated[
        datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Corrupt and remove what follows this.")
    ] = None,
    symbol: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Replay this one. May be repeated.")] = None,
) -> None:
    """Check that no stage or member sees the future, by replaying a sample with the future changed."""
    from foldcast.workspace import Workspace

    place = Workspace(workspace)
    _ = place.settings
    with connected(place):
        from foldcast.flows.audit import audit

        checks = audit(str(place.root), cut, symbol)
    for check in checks:
        result = "LEAK" if check.leak else "passed" if check.rows else "nothing to compare"
        typer.echo(f"{check.stage:<9} {check.subject:<33} {check.rows:>9,} rows  {result}")
    if leak := next((check for check in checks if check.leak), None):
        raise RunError(f"the {leak.stage} stage sees the future ({leak.subject}): {leak.leak}")
    typer.echo("No look-ahead was found.")

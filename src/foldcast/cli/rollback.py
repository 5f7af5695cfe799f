"""foldcast rollback."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption


def rollback(
    member: Annotated[str, typer.Argument(help="The member's name, such as kronos-event.")],
    version: Annotated[str, typer.Argument(help="Its model_version, from `foldcast sql models`.")],
    workspace: WorkspaceOption = Path(),
    as_of: AsOfOption = None,
) -> None:
    """Withdraw a trained version from now on. The one before it takes over, and past forecasts stay."""
    from foldcast.store.models import roll_back
    from foldcast.workspace import Workspace

    place, instant = Workspace(workspace), as_of or datetime.now(UTC)
    _ = place.settings
    with place.writer() as store:
        roll_back(store, member, version, instant)
    typer.echo(f"{member} {version} is withdrawn from {instant:%Y-%m-%d %H:%M} UTC.")

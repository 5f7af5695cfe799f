"""foldcast demo."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from foldcast.cli.run import run
from foldcast.errors import WorkspaceError


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put the workspace.")] = Path("demo"),
    market: Annotated[
        Literal["simulated", "noise", "sp500"],
        typer.Option(help="Made up with a planted signal, made up with none, or real daily bars."),
    ] = "simulated",
) -> None:
    """Run every stage on a market that needs no account, and say where the report is."""
    from foldcast.config.settings import Settings, save_settings
    from foldcast.market.simulated import NOTES, write_market
    from foldcast.workspace import Workspace

    workspace = Workspace(folder)
    if (
        workspace.root.exists()
        and any(workspace.root.iterdir())
        and not (workspace.config.exists() and workspace.settings.note == NOTES[market])
    ):
        raise WorkspaceError(f"{folder} holds something other than the {market} demo: name another folder")
    typer.echo(NOTES[market])
    made = write_market(market, workspace.root)
    if not workspace.config.exists():
        calendar = "calendar.parquet" if made.releases.height else None
        settings = {
            "note": made.note,
            "data": {"bars": "bars", "calendar": calendar, "builtin_releases": False},
            "symbols": made.instruments,
            "forecast": {
                "start": made.first_origin,
                "members": ["kronos-local", "kronos-local-event", "chronos-2", "volatility"],
            },
        }
        save_settings(Settings.model_validate(settings), workspace.config)
    run(folder, made.end)

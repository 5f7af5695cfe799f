"""foldcast run and foldcast report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption
from foldcast.cli.runtime import connected
from foldcast.stages import STAGES


def _known_stages(names: list[str] | None) -> list[str] | None:
    if unknown := set(names or ()) - set(STAGES):
        raise typer.BadParameter(f"there is no stage '{min(unknown)}': choose from {', '.join(STAGES)}")
    return names


def _names(text: str, **options: Any) -> Any:
    return typer.Option(metavar="NAME", help=f"{text} May be repeated.", **options)


def run(
    workspace: WorkspaceOption = Path(),
    as_of: AsOfOption = None,
    stage: Annotated[list[str] | None, _names(f"Run only this: {', '.join(STAGES)}.", callback=_known_stages)] = None,
    force: Annotated[list[str] | None, _names("Recompute this stage.", callback=_known_stages)] = None,
    symbol: Annotated[list[str] | None, _names("Work on this symbol only.")] = None,
    member: Annotated[list[str] | None, _names("Train or run this member only.")] = None,
) -> None:
    """Run the pipeline. Only what is new or changed is computed."""
    from foldcast.workspace import Workspace

    place = Workspace(workspace)
    _ = place.settings  # a bad file is refused before a server starts
    with connected(place):
        from foldcast.flows.pipeline import pipeline

        chosen: dict[str, Any] = {"stages": stage, "force": force, "symbols": symbol, "members": member}
        pipeline(str(place.root), as_of, **chosen)
    if not stage or "report" in stage:
        typer.echo(f"Report: {place.reports / 'latest.html'}")


def report(workspace: WorkspaceOption = Path(), as_of: AsOfOption = None) -> None:
    """Write the report again from what is stored, as of the last run."""
    from foldcast.report.page import write_report
    from foldcast.store.runs import last_as_of
    from foldcast.workspace import Workspace

    place = Workspace(workspace)
    with place.reader() as store:
        as_of = as_of or last_as_of(store)
        with store.as_of(as_of):
            typer.echo(f"Report: {write_report(place, store, as_of)}")

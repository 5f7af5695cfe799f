"""foldcast study and foldcast open-reserve."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption
from foldcast.cli.runtime import connected

if TYPE_CHECKING:
    from foldcast.workspace import Workspace


def study(
    name: Annotated[str | None, typer.Argument(help="'stack' or a pool's name. Every study if left out.")] = None,
    workspace: WorkspaceOption = Path(),
    as_of: AsOfOption = None,
    manual: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="KEY=VALUE", help="Score this setting as a manual trial. May be repeated."),
    ] = None,
) -> None:
    """Run the nested studies as of the last run, and print the verdicts."""
    params = dict(map(_setting, manual or ()))
    place = _checked(workspace)
    with connected(place):
        from foldcast.flows.study import study as run_study

        tried = run_study(str(place.root), name, as_of, params or None)
    for trial in tried:
        typer.echo(f"{trial['study']}: " + (trial["error"] or f"J = {trial['objective']:.2f} basis points a day"))
    _print_verdicts(place, show=not tried)


def open_reserve(
    reason: Annotated[str, typer.Option(help="Why. It goes on record, and into every later report.")],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Let the verdicts use the reserved days, up to the last run. This cannot be undone."""
    place = _checked(workspace)
    with connected(place):
        from foldcast.flows.study import open_reserve as run_opening

        run_opening(reason, str(place.root))
    _print_verdicts(place)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise typer.BadParameter(f"'{text}' is not a setting such as trading.min_edge=2", param_hint="--try")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _checked(folder: Path) -> "Workspace":
    """A bad file, or a workspace that has never run, is refused before a server starts."""
    from foldcast.workspace import Workspace

    place = Workspace(folder)
    _ = place.settings
    with place.reader():
        return place


def _print_verdicts(place: "Workspace", show: bool = True) -> None:
    findings = json.loads((place.reports / "latest.json").read_text(encoding="utf-8"))
    for row in [*findings["verdicts"], *findings.get("pool_verdicts", [])] if show else ():
        typer.echo(f"{row['study']}: {row['verdict']}. {row['reason']}")
    typer.echo(f"Report: {place.reports / 'latest.html'}")

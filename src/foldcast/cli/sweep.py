"""foldcast sweep."""

from pathlib import Path
from typing import Annotated

import typer

from foldcast.cli.options import WorkspaceOption
from foldcast.cli.runtime import connected
from foldcast.errors import DataError


def sweep(
    config: Annotated[Path, typer.Argument(help="A Weights & Biases sweep configuration, in YAML or JSON.")],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Parquet eras, or numerai:NAME. May be repeated. Default: the workspace's bars."
        ),
    ] = None,
    count: Annotated[int | None, typer.Option(min=0, help="Trials to run now. Default: until stopped.")] = None,
    workspace: WorkspaceOption = Path(),
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="network or lightgbm. Give both, and they take turns.")
    ] = None,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The files' column to predict.")] = "target",
    purge: Annotated[
        int | None,
        typer.Option(min=0, help="Later eras that a target in the files overlaps. Default: 4, or 12 for *_60."),
    ] = None,
    horizon: Annotated[
        int, typer.Option(min=1, max=1000, help="Trading days of return, for the workspace's bars.")
    ] = 5,
    wandb: Annotated[bool, typer.Option("--wandb", help="Copy each trial to Weights & Biases.")] = False,
) -> None:
    """Search era models' parameters. The same command resumes a sweep, or joins one that is running."""
    from foldcast.tabular.configs import load_config
    from foldcast.tabular.numerai import feature_names
    from foldcast.tabular.sources import NUMERAI
    from foldcast.workspace import Workspace

    place = Workspace(workspace)
    data = [item if item.startswith(NUMERAI) else str(Path(item).expanduser().resolve()) for item in data or ()]
    # Bad input is refused before a server starts or a folder is made.
    load_config(config, model or ())
    if not data and not place.snapshot.is_file():
        raise DataError(f"{place.root} has no bars: give a Parquet file with --data, or name a workspace with -w")
    if data and not any(item.startswith(NUMERAI) for item in data):
        feature_names([Path(item) for item in data], target)
    with connected(place):
        from foldcast.flows.sweep import sweep as flow

        flow(str(place.root), str(config.absolute()), data, count, model, target, purge, horizon, wandb)  # type: ignore[arg-type]

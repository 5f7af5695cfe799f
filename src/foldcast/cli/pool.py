"""foldcast pool"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption
from foldcast.cli.runtime import connected

if TYPE_CHECKING:
    from foldcast.workspace import Workspace


def pool(
    config: Annotated[Path, typer.Argument(help="A .toml or .json file of pool settings, or a run_fingerprint.")],
    workspace: WorkspaceOption = Path(),
    name: Annotated[str | None, typer.Option(help="What to save it as. The file's name if left out.")] = None,
    cycles: Annotated[int | None, typer.Option(min=0, help="Also walk forward, through this many cycles.")] = None,
    against_single: Annotated[
        bool, typer.Option("--against-single", help="Compare with the rule alone, walking forward.")
    ] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Stop running the saved pool of this name.")] = False,
    as_of: AsOfOption = None,
) -> None:
    """Train a pool and save it. Every later run extends its weights."""
    from foldcast.workspace import Workspace

    place, name = Workspace(workspace), name or config.stem
    if forget:
        _forget(place, name)
        return
    values = _values(config, cycles, against_single)
    with place.reader():  # says what to do if there are no bars yet
        pass
    with connected(place):
        from foldcast.flows.pool import pool as train_pool

        train_pool(name, values, str(place.root), as_of)
    _print(place, name, as_of or datetime.now(UTC))


def _values(config: Path, cycles: int | None, against_single: bool) -> dict[str, Any]:
    from foldcast.pools.custom import located
    from foldcast.pools.fingerprint import read_settings

    settings = located(read_settings(config), config.resolve().parent)
    changes: dict[str, Any] = {} if cycles is None else {"walk_forward.cycles": cycles}
    if against_single:
        single = {"rule": settings.rule.replace("ensemble__", ""), "init": "gaussian"}
        changes = {
            "walk_forward.cycles": settings.walk_forward.cycles or 4,
            "walk_forward.against.single": single,
        } | changes
    return settings.override(changes).model_dump(mode="json", exclude_defaults=True) | {
        "symbols": list(settings.symbols)
    }


def _forget(place: "Workspace", name: str) -> None:
    from foldcast.errors import ConfigError
    from foldcast.store.pool_records import forget_pool

    with place.writer() as store:
        if not forget_pool(store, name):
            raise ConfigError(f"no pool named '{name}' was saved: see `foldcast sql 'FROM saved_pools'`")
    typer.echo(f"Pool {name} no longer runs. Its weights and trials are kept.")


def _print(place: "Workspace", name: str, as_of: datetime) -> None:
    from foldcast.report.pools import summary

    with place.reader(as_of) as store:
        typer.echo("\n".join([f"Saved pool {name}.", *summary(store, place.settings, as_of, name)]))

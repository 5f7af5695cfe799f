"""foldcast status."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption

if TYPE_CHECKING:
    import polars as pl

    from foldcast.store.database import Store

MINUTE = "%Y-%m-%d %H:%M"


def status(workspace: WorkspaceOption = Path(), as_of: AsOfOption = None) -> None:
    """Show the last run, the state of each series, the empty event channels and any notices."""
    from foldcast.store.health import empty_channels, series_health
    from foldcast.store.runs import last_as_of
    from foldcast.workspace import Workspace

    space = Workspace(workspace)
    settings = space.settings
    if not space.snapshot.is_file():
        typer.echo(f"No run yet: `foldcast run` will load the {len(settings.symbols)} symbols in {space.config}")
        return
    with space.reader(as_of) as store:
        now = as_of or last_as_of(store)
        parts = [
            _last_run(store),
            f"Series as of {now:{MINUTE}} UTC\n{_table(series_health(store, settings, now))}",
            f"{_releases(store)}\nEmpty event channels: {', '.join(empty_channels(store)) or 'none'}",
            _notices(store),
        ]
    typer.echo("\n\n".join(filter(None, parts)))


def _last_run(store: "Store") -> str:
    last = store.query("SELECT outcome, started_at, as_of, message FROM runs ORDER BY started_at DESC LIMIT 1")
    if last.is_empty():
        return "No run yet"
    outcome, started, as_of, message = last.row(0)
    line = f"Last run: {outcome}, started {started:{MINUTE}} UTC, as of {as_of:{MINUTE}} UTC"
    if (days := (datetime.now(UTC) - as_of).days) > 1:
        line += f" ({days} days ago: nothing here is newer)"
    return f"{line}\n  {message}" if message else line


def _releases(store: "Store") -> str:
    count, first, last = store.query("SELECT count(*), min(ts), max(ts) FROM releases").row(0)
    return f"Releases: {count:,} from {first:%Y-%m-%d} to {last:%Y-%m-%d}" if count else "Releases: none"


def _notices(store: "Store") -> str:
    rows = store.query("FROM notices ORDER BY list_position(['failed', 'stale', 'missing', 'info'], level), subject")
    lines = [f"  {row['level']:<8}{row['subject']} ({row['stage']}): {row['message']}" for row in rows.to_dicts()]
    return "\n".join(["Notices", *lines]) if lines else ""


def _table(rows: "pl.DataFrame") -> str:
    columns = []
    for column in rows.iter_columns():
        spec = MINUTE if column.dtype.is_temporal() else "," if column.dtype.is_numeric() else ""
        cells = [column.name.replace("_", " "), *("" if value is None else format(value, spec) for value in column)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if spec == "," else cell.ljust(width) for cell in cells])
    return "\n".join("  " + "  ".join(line).rstrip() for line in zip(*columns, strict=True))

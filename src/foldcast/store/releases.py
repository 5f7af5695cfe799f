"""Keep the stored releases in step with the user's calendar and the built-in one."""

from datetime import datetime
from pathlib import Path

import polars as pl

from foldcast.config.data import DataSettings
from foldcast.errors import FoldcastError
from foldcast.market.history import RELEASE_SCHEMA
from foldcast.market.release_files import read_calendar
from foldcast.market.releases import run_out, update_calendar, with_builtin
from foldcast.store.database import Store
from foldcast.store.runs import Notice

_COLUMNS = [*RELEASE_SCHEMA, "builtin"]


def load_releases(store: Store, data: DataSettings, root: Path, as_of: datetime) -> list[Notice]:
    """Read the calendar again. One that cannot be read leaves the stored releases as they are."""
    stored = store.query(f"SELECT rowid, {', '.join(_COLUMNS)} FROM release_revisions WHERE superseded_at IS NULL")
    own, notices = stored.filter(~pl.col("builtin")).select(*RELEASE_SCHEMA), []
    try:
        if data.calendar:
            calendar = read_calendar(
                root / Path(data.calendar).expanduser(), data.calendar_timezone, data.calendar_dayfirst
            )
            own = update_calendar(own, calendar.releases)
            if calendar.untimed:
                notices.append(
                    Notice("info", "calendar", f"left out {calendar.untimed} of its rows for want of a clock time")
                )
        wanted = with_builtin(own) if data.builtin_releases else own.with_columns(builtin=False)
    except FoldcastError as error:
        return [Notice("failed", "calendar", str(error))]
    _save(store, stored, wanted, as_of)
    if ended := run_out(wanted, as_of):
        listed = ", ".join(f"{kind} on {last:%Y-%m-%d}" for kind, last in ended.items())
        message = f"release times have run out ({listed}): give a newer file as [data] calendar, or upgrade foldcast"
        notices.append(Notice("missing", "calendar", message))
    return notices


def _save(store: Store, stored: pl.DataFrame, wanted: pl.DataFrame, as_of: datetime) -> None:
    """The first calendar holds for all time. A later change is known from the run that found it."""
    added = wanted.join(stored, on=_COLUMNS, how="anti", nulls_equal=True).sort(_COLUMNS)
    gone = stored.join(wanted, on=_COLUMNS, how="anti", nulls_equal=True).select("rowid")
    if stored.height and (added.height or gone.height):
        now = max(as_of, store.scalar("SELECT max(greatest(known_at, superseded_at)) FROM release_revisions"))
        store.execute(
            "UPDATE release_revisions SET superseded_at = $now WHERE rowid IN (FROM gone)", now=now, gone=gone
        )
        added = added.with_columns(known_at=pl.lit(now))
    store.append("release_revisions", added)

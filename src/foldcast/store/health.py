"""The state of the stored market, read without a trading calendar so that it is quick."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.store.database import Store, named_query
from foldcast.store.runs import Level, Notice


def _is_stale(settings: Settings, as_of: datetime) -> pl.Expr:
    return pl.col("overdue_at") + timedelta(hours=settings.data.stale_hours) <= as_of


def series_health(store: Store, settings: Settings, as_of: datetime) -> pl.DataFrame:
    """Each series' span, gaps, rejects and restatements, and its state: current, stale, retired or empty."""
    states = {"retired": pl.col("retired"), "empty": pl.col("bars") == 0, "stale": _is_stale(settings, as_of)}
    state = pl.coalesce(*(pl.when(test).then(pl.lit(name)) for name, test in states.items()), pl.lit("current"))
    return store.query(named_query("series_health")).with_columns(state=state).drop("retired", "overdue_at")


def empty_channels(store: Store) -> list[str]:
    """The event member's channels that no stored release or leader fills."""
    return [name for name, count in store.query(named_query("channel_counts")).row(0, named=True).items() if not count]


def series_notices(store: Store, settings: Settings, as_of: datetime) -> list[Notice]:
    """What is wrong with the series that are in use: none at all, stale, off their calendar, or not adjusted."""
    rows = store.query(named_query("series_state")).with_columns(stale=_is_stale(settings, as_of))
    return [Notice(level, row["symbol"], text) for row in rows.to_dicts() for level, text in _faults(row)]


def _faults(row: dict[str, Any]) -> Iterator[tuple[Level, str]]:
    if row["last_closed_at"] is None and row["others"]:
        yield "failed", f"its {row['others']} bars make no {row['timeframe']} bar: correct its timeframe or calendar"
    elif row["last_closed_at"] is None:
        yield "missing", "it has no closed bars yet"
    elif row["on_schedule"] < 0.7:
        share = f"only {row['on_schedule']:.0%} of its newest bars fit calendar {row['calendar']}"
        yield "missing", f"{share}: check its calendar and timezone"
    if row["stale"]:
        last = f"its last bar closed at {row['last_closed_at']:%Y-%m-%d %H:%M} UTC"
        yield "stale", f"{last}: update it, or set retired = true"
    if row["split_at"]:
        setting = f"splits = {{ {row['split_at']:%Y-%m-%d} = {row['ratio']:.6g} }}"
        yield "missing", f"its price jumps as in a split: if it was one, use adjusted bars or set {setting}"

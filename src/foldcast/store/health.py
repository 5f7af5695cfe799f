"""The state of the stored market, read without a trading calendar so that it is quick."""

from datetime import datetime, timedelta

import polars as pl

from foldcast.config.settings import Settings
from foldcast.market.symbols import LEADERS
from foldcast.store.database import Store, named_query
from foldcast.store.runs import Notice

_HAS_SURPRISE = "headline AND actual IS NOT NULL AND forecast IS NOT NULL"
# The event member's channels, by the releases that fill them.
_CHANNELS = {
    "is_fomc, days_to_fomc": "headline AND event_type = 'FOMC'",
    "is_cpi, days_to_cpi": "headline AND event_type = 'CPI'",
    "is_nfp": "headline AND event_type = 'NFP'",
    "is_gdp": "headline AND event_type = 'GDP'",
    "is_pce": "headline AND event_type = 'PCE'",
    "cpi_surprise_z": f"event_type = 'CPI' AND {_HAS_SURPRISE}",
    "nfp_surprise_z": f"event_type = 'NFP' AND {_HAS_SURPRISE}",
    "fomc_hawkish_score": "headline AND event_type = 'FOMC' AND actual IS NOT NULL",
    "is_earnings": "event_type = 'EARNINGS'",
}
_LEADER_CHANNELS = {leader: "vix_level_z" if leader == "vix" else f"{leader}_log_return_1h" for leader in LEADERS}


def _is_stale(settings: Settings, as_of: datetime) -> pl.Expr:
    return pl.col("overdue_at") + timedelta(hours=settings.data.stale_hours) <= as_of


def series_health(store: Store, settings: Settings, as_of: datetime) -> pl.DataFrame:
    """Each series' span, gaps, rejects and restatements, and its state: current, stale, retired or empty."""
    state = (
        pl.when("retired").then(pl.lit("retired"))
        .when(pl.col("bars") == 0).then(pl.lit("empty"))
        .when(_is_stale(settings, as_of)).then(pl.lit("stale"))
        .otherwise(pl.lit("current"))
    )  # fmt: skip
    return store.query(named_query("series_health")).with_columns(state=state).drop("retired", "overdue_at")


def empty_channels(store: Store) -> list[str]:
    counts = ", ".join(f'count(*) FILTER ({test}) AS "{name}"' for name, test in _CHANNELS.items())
    empty = [
        name for name, count in store.query(f"SELECT {counts} FROM releases").row(0, named=True).items() if not count
    ]
    present = store.query("SELECT leader FROM instruments JOIN series USING (symbol, timeframe)")["leader"]
    return empty + [name for leader, name in _LEADER_CHANNELS.items() if leader not in present.to_list()]


def series_notices(store: Store, settings: Settings, as_of: datetime) -> list[Notice]:
    """What is wrong with the series that are in use: none at all, stale, off their calendar, or not adjusted."""
    rows = store.query(named_query("series_state")).with_columns(stale=_is_stale(settings, as_of))
    return [Notice(level, row["symbol"], text) for row in rows.to_dicts() for level, text in _faults(row)]


def _faults(row: dict) -> list:
    if row["last_closed_at"] is None:
        if row["others"]:
            return [
                (
                    "failed",
                    f"it has {row['others']} bars, too few or too long to make {row['timeframe']} bars: set its timeframe",
                )
            ]
        return [("missing", "it has no closed bars yet")]
    faults = []
    if row["stale"]:
        faults.append(
            (
                "stale",
                f"its last bar closed at {row['last_closed_at']:%Y-%m-%d %H:%M} UTC: update it, or set retired = true",
            )
        )
    if row["on_schedule"] < 0.7:
        share = f"only {row['on_schedule']:.0%} of its newest bars fit calendar {row['calendar']}"
        faults.append(("missing", f"{share}: check its calendar and timezone"))
    if row["split_at"]:
        setting = f"splits = {{ {row['split_at']:%Y-%m-%d} = {row['ratio']:.6g} }}"
        faults.append(("missing", f"its price jumps as in a split: if it was one, use adjusted bars or set {setting}"))
    return faults

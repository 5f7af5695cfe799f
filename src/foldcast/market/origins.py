"""When forecasts are made, and which bars they are about. Both follow from calendars alone."""

from datetime import datetime, timedelta

import polars as pl

from foldcast.config.forecast import ForecastSettings
from foldcast.keys import seed
from foldcast.market.calendars import schedule
from foldcast.market.history import HEADLINES, History

LONGEST_CLOSURE = timedelta(days=21)
SECONDS = {"1h": 3600, "1d": 86400}


def horizons(timeframe: str) -> tuple[str, ...]:
    return ("1h", "1d") if timeframe == "1h" else ("1d",)


def timetable(history: History, symbol: str, start: datetime) -> pl.DataFrame:
    """The symbol's scheduled bars, from before `start` to past its newest bar's furthest target."""
    item, last = history.instruments[symbol], history.bars(symbol)["closed_at"][-1]
    return schedule(item.calendar, item.timeframe, min(start, last) - LONGEST_CLOSURE, last + LONGEST_CLOSURE)


def headline_releases(history: History) -> pl.DataFrame:
    """The planned releases that move every market."""
    return history.releases.filter("headline", "scheduled", pl.col("event_type").is_in(HEADLINES))


def find_origins(history: History, symbol: str, slots: pl.DataFrame, settings: ForecastSettings) -> pl.DataFrame:
    """One row for each origin: `bar`, its row in the bars; `slot`, the next row in `slots`; and each horizon's steps.

    An origin is on the grid, is the last close before a headline release, or is the newest close.
    """
    item, bars = history.instruments[symbol], history.bars(symbol)
    rows = (
        bars.select("ts", origin_ts="closed_at", last_close="close", bar=pl.int_range(pl.len()))
        .filter(pl.col("origin_ts") >= settings.start)
        .with_columns(slot=pl.lit(slots["closed_at"]).search_sorted(pl.col("origin_ts"), "right").cast(pl.Int64))
    )
    spacing = settings.spacing(item.asset_class, item.timeframe)
    on_grid = (pl.col("ts").dt.epoch("s") // SECONDS[item.timeframe] + seed(symbol) % spacing) % spacing == 0
    times = pl.lit(headline_releases(history)["ts"])
    next_close = pl.lit(slots["closed_at"]).gather(pl.col("slot"))
    before_release = times.search_sorted(next_close, "left") > times.search_sorted(pl.col("origin_ts"), "left")
    kind = (
        pl.when(on_grid)
        .then(pl.lit("grid"))
        .when(before_release)
        .then(pl.lit("release"))
        .when(pl.col("bar") == bars.height - 1)
        .then(pl.lit("latest"))
    )
    rows = rows.with_columns(origin_kind=kind).drop_nulls("origin_kind").drop("ts")
    if item.timeframe == "1d":
        return rows.with_columns(steps=pl.concat_list(pl.lit(1, pl.Int64)))
    day_later = pl.lit(_same_time_next_session(slots)).gather(pl.col("slot") - 1)
    return rows.with_columns(steps=pl.concat_list(pl.lit(1, pl.Int64), day_later - pl.col("slot") + 1))


def targets(origins: pl.DataFrame, slots: pl.DataFrame, history: History, timeframe: str) -> pl.DataFrame:
    """One row for each origin and horizon, with its target and the headline releases planned on the way."""
    releases = headline_releases(history)
    first, last = (pl.lit(releases["ts"]).search_sorted(pl.col(end), "left") for end in ("origin_ts", "target_ts"))
    rows = (
        origins.with_columns(horizon=pl.lit(list(horizons(timeframe))))
        .explode("horizon", "steps")
        .with_columns(target_ts=pl.lit(slots["closed_at"]).gather(pl.col("slot") + pl.col("steps") - 1))
    )
    names = releases["event_type"].to_list()
    spans = rows.select(first=first, last=last).iter_rows()
    due = pl.Series([sorted(set(names[low:high])) for low, high in spans], dtype=pl.List(pl.String))
    return rows.with_columns(event_context=pl.struct(releases=due).struct.json_encode())


def _same_time_next_session(slots: pl.DataFrame) -> pl.Series:
    """For each slot, the row of the next session's slot that closes as long after the open, or its last before."""
    rows = slots.select(
        row=pl.int_range(pl.len()),
        day=pl.col("session").rle_id(),
        elapsed=pl.col("closed_at") - pl.col("ts").first().over("session"),
    )
    following = rows.filter(pl.col("day") > 0).select("elapsed", day=pl.col("day") - 1, later="row")
    opening = following.group_by("day").agg(first=pl.col("later").min())
    matched = rows.join_asof(following, on="elapsed", by="day", check_sortedness=False).join(opening, "day", "left")
    return matched.sort("row").select(pl.coalesce("later", "first")).to_series()

"""The bars that a trading calendar expects, and how real bars lie against them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import polars as pl

from foldcast.errors import ConfigError
from foldcast.market.history import UTC_TIME
from foldcast.market.sessions import trading_hours

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE}
_TICK = timedelta(microseconds=1)


def bar_length(timeframe: str) -> timedelta:
    return int(timeframe[:-1]) * _UNITS[timeframe[-1]]


def timeframe_of(length: timedelta) -> str:
    """The name, such as `15m` or `4h`, of a whole number of minutes."""
    return next(f"{length // unit}{letter}" for letter, unit in _UNITS.items() if not length % unit)


def schedule(calendar: str, timeframe: str, start: datetime, end: datetime) -> pl.DataFrame:
    """`ts`, `closed_at` and `session` of each scheduled bar that closes after `start` and opens by `end`, in order.

    Bars count from the open, and the last of a stretch may be short. In a name such as `XNYS@00`, hourly bars start
    at that minute of the UTC hour instead. A daily bar's `ts` is 00:00 UTC of its session.
    """
    years = range((start - DAY).year, max(start, end + DAY).year + 1)
    slots = pl.concat([_year(calendar, timeframe, year) for year in years], rechunk=False)
    first = slots["closed_at"].search_sorted(start.astimezone(UTC), side="right")
    return slots.slice(first, max(0, slots["ts"].search_sorted(end.astimezone(UTC), side="right") - first))


@lru_cache(maxsize=256)
def _year(calendar: str, timeframe: str, year: int) -> pl.DataFrame:
    parts = re.fullmatch(r"([^@]+)(?:@([0-5]\d))?", calendar)
    if not parts:
        raise ConfigError(f"calendar '{calendar}' must be a name, or a name and a minute such as XNYS@00")
    hours = trading_hours(parts[1], year, year)
    if timeframe == "1d":
        days = hours.unique("session", maintain_order=True)
        return days.select(ts=pl.col("session").cast(UTC_TIME), closed_at="day_close", session="session")
    return _cut(hours, bar_length(timeframe), int(parts[2]) if parts[2] else None)


def _cut(hours: pl.DataFrame, length: timedelta, minute: int | None) -> pl.DataFrame:
    step = length // _TICK
    opens, closes = (hours[name].to_physical().to_numpy() for name in ("open", "close"))
    origins = opens if minute is None else opens - (opens - minute * MINUTE // _TICK) % min(step, HOUR // _TICK)
    counts = -((origins - closes) // step)
    stretch = np.repeat(np.arange(hours.height), counts)
    starts = origins[stretch] + (np.arange(len(stretch)) - (counts.cumsum() - counts)[stretch]) * step
    slots = {"ts": np.maximum(starts, opens[stretch]), "closed_at": np.minimum(starts + step, closes[stretch])}
    return pl.DataFrame(slots).cast(UTC_TIME).with_columns(hours["session"].gather(stretch))


def slots_around(bars: pl.DataFrame, calendar: str, timeframe: str) -> pl.DataFrame:
    """The schedule over the span of some sorted bars."""
    return schedule(calendar, timeframe, bars["ts"][0], bars["ts"][-1] + bar_length(timeframe))


def with_close_times(bars: pl.DataFrame, calendar: str, timeframe: str) -> pl.DataFrame:
    """Add `closed_at` to sorted bars. One that the calendar does not expect is given its full length."""
    closes = bars["ts"] + bar_length(timeframe)
    if bars.height:
        slots = slots_around(bars, calendar, timeframe)
        short = slots.filter(pl.col("closed_at") != pl.col("ts") + bar_length(timeframe))
        rows = bars["ts"].search_sorted(short["ts"]).clip(upper_bound=bars.height - 1)
        found = bars["ts"].gather(rows) == short["ts"]
        closes = closes.scatter(rows.filter(found), short["closed_at"].filter(found))
    return bars.select("ts", closes.alias("closed_at"), pl.exclude("ts", "closed_at"))


def find_gaps(bars: pl.DataFrame, calendar: str, timeframe: str) -> pl.DataFrame:
    """Each run of scheduled bars that is missing between two of `bars`. It is known when the later one closes."""
    slots = slots_around(bars, calendar, timeframe)
    breaks = bars.select("ts", since=pl.col("closed_at").shift(), known_at="closed_at").filter(
        pl.col("ts") > pl.col("since")
    )
    first, after = (slots["closed_at"].search_sorted(breaks[name], side="right") for name in ("since", "ts"))
    runs = breaks.with_columns(first=first, after=after).filter(pl.col("after") > pl.col("first"))
    return runs.select(
        first_ts=slots["ts"].gather(runs["first"]),
        last_ts=slots["ts"].gather(runs["after"] - 1),
        bars=pl.col("after") - pl.col("first"),
        known_at="known_at",
    )


def overdue_at(last_close: datetime, calendar: str, timeframe: str) -> datetime | None:
    """When a series that stops at `last_close` has missed a daily bar, or three hours of trading."""
    coming = schedule(calendar, "1d" if timeframe == "1d" else "1h", last_close, last_close + 30 * DAY)["closed_at"]
    allowed = 0 if timeframe == "1d" else 2
    return coming[allowed] if len(coming) > allowed else None


def resample(bars: pl.DataFrame, calendar: str, timeframe: str) -> pl.DataFrame:
    """Coarser bars on the calendar's schedule. Trading outside it, and a part-bar at either end, are left out."""
    slots = _spans(bars, calendar, timeframe).filter(
        pl.col("opened_at") >= bars["ts"][0], pl.col("closed_at") <= bars["closed_at"][-1]
    )
    first, after = (bars["closed_at"].search_sorted(slots[name], side="right") for name in ("opened_at", "closed_at"))
    slots = slots.with_columns(first=first, after=after).filter(pl.col("after") > pl.col("first"))
    edges = slots.select("first", "after").to_numpy(order="c").ravel().astype(np.intp)

    def over_slots(combine: np.ufunc, values: pl.Series) -> pl.Series:
        return pl.Series(combine.reduceat(np.append(values.to_numpy(), 0), edges)[::2], nan_to_null=True)

    return slots.select(
        "ts",
        "closed_at",
        open=bars["open"].gather(slots["first"]),
        high=over_slots(np.maximum, bars["high"]),
        low=over_slots(np.minimum, bars["low"]),
        close=bars["close"].gather(slots["after"] - 1),
        volume=over_slots(np.add, bars["volume"]),
    )


def _spans(bars: pl.DataFrame, calendar: str, timeframe: str) -> pl.DataFrame:
    slots = slots_around(bars, calendar, timeframe)
    if timeframe != "1d":
        return slots.with_columns(opened_at="ts")
    hours = schedule(calendar, "1h", bars["ts"][0] - DAY, bars["ts"][-1] + DAY)
    opens = hours.group_by("session").agg(opened_at=pl.col("ts").min())
    return slots.join(opens, on="session").sort("ts")

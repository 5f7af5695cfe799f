"""The built-in times of US releases, and how a user's calendar joins them."""

from datetime import datetime, timedelta
from functools import cache
from importlib import resources

import polars as pl

from foldcast.errors import DataError
from foldcast.market.history import RELEASE_SCHEMA
from foldcast.market.sessions import NEW_YORK
from foldcast.market.stamps import localize

_NAMES = {
    "FOMC": "FOMC rate decision",
    "CPI": "Consumer Price Index",
    "NFP": "Employment Situation",
    "GDP": "Gross Domestic Product",
    "PCE": "Personal Income and Outlays",
}
_SAME_RELEASE = timedelta(days=10)  # a release may be moved by this much; the next of its type is further off
_DAY = pl.col("ts").dt.convert_time_zone(NEW_YORK).dt.date()


@cache
def builtin_releases() -> pl.DataFrame:
    """Times only, as announced by the Federal Reserve, the BLS and the BEA."""
    text = (resources.files("foldcast.market") / "release_times.csv").read_bytes()
    rows = pl.read_csv(
        text, schema={"event_type": pl.String, "new_york_time": pl.Datetime("us"), "scheduled": pl.Boolean}
    )
    rows = rows.with_columns(
        ts=localize(rows["new_york_time"], NEW_YORK),
        event=pl.col("event_type").replace(_NAMES),
        headline=True,
        impact=pl.lit("high"),
    )
    return pl.concat([pl.DataFrame(schema=RELEASE_SCHEMA), rows], how="diagonal").select(*RELEASE_SCHEMA).sort("ts")


def update_calendar(stored: pl.DataFrame, read: pl.DataFrame) -> pl.DataFrame:
    """The file rules the days that it covers. Other days keep what earlier files said, so weekly exports add up."""
    first, last = read.select(first=_DAY.min(), last=_DAY.max()).row(0)
    fresh = read.unique(["ts", "event", "symbol"], keep="last", maintain_order=True)
    return pl.concat([stored.filter(~_DAY.is_between(first, last)), fresh])


def with_builtin(own: pl.DataFrame) -> pl.DataFrame:
    """Add the built-in releases that the user's calendar lacks, and mark its emergency meetings."""
    builtin = builtin_releases()
    theirs = own.filter("headline").select("event_type", own_ts="ts").sort("own_ts")
    paired = builtin.join_asof(
        theirs,
        left_on="ts",
        right_on="own_ts",
        by="event_type",
        strategy="nearest",
        tolerance=_SAME_RELEASE,
        check_sortedness=False,
    )
    _require_same_clock(paired)
    emergencies = builtin.filter(~pl.col("scheduled")).select(_DAY).to_series()
    unplanned = (pl.col("event_type") == "FOMC") & _DAY.is_in(emergencies.implode())
    marked = own.with_columns(scheduled=pl.col("scheduled") & ~unplanned, builtin=False)
    return pl.concat([marked, paired.filter(pl.col("own_ts").is_null()).drop("own_ts").with_columns(builtin=True)])


def _require_same_clock(paired: pl.DataFrame) -> None:
    """A calendar in the wrong zone would show each figure before it was published, or after."""
    apart = (pl.col("own_ts") - pl.col("ts")).abs()
    near = paired.filter(apart < timedelta(hours=15))
    wrong = near.filter(apart >= timedelta(minutes=30))
    if near.height >= 0.8 * paired["own_ts"].count() and wrong.height >= max(2, near.height / 4):
        kind, official, theirs = wrong.select("event_type", "ts", "own_ts").row(0)
        raise DataError(
            f"it puts {kind} at {theirs:%Y-%m-%d %H:%M} UTC, but that came at {official:%H:%M} UTC, and "
            f"{wrong.height - 1} more are off too: correct calendar_timezone, or set builtin_releases = false"
        )


def run_out(releases: pl.DataFrame, as_of: datetime) -> dict[str, datetime]:
    """The last listed time of each type of release that has none to come."""
    last = releases.filter("headline").group_by("event_type").agg(pl.col("ts").max()).sort("event_type")
    return dict(last.filter(pl.col("ts") <= as_of).rows())

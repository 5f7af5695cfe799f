"""A user's calendar of releases: a Forex Factory export, a list of earnings, or any table of times and names."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from foldcast.errors import DataError
from foldcast.market.columns import words
from foldcast.market.history import HEADLINES, RELEASE_SCHEMA
from foldcast.market.numbers import parse_numbers
from foldcast.market.reader import naming, stamp_column
from foldcast.market.stamps import CLOCK, parse_stamps, stated_zone, to_utc
from foldcast.market.tables import Table, read_table

FIGURES = ("actual", "forecast", "previous")
_HEADINGS = {
    "ts": "ts timestamp datetime date start datetimeutc dateutc datetimegmt earningsdate reportdate time",
    "time": "time timeutc timegmt clock",
    "event": "event title name eventname release indicator description",
    "currency": "currency cur ccy country",
    "impact": "impact importance",
    "symbol": "symbol ticker",
    "actual": "actual reportedeps epsactual",
    "forecast": "forecast consensus estimate expected epsestimate",
    "previous": "previous prior",
    **{name: name.replace("_", "") for name in ("event_type", "headline", "scheduled")},
}
_MONTHLY = r"\(?(m/m|mom)\)?"
# The type, the names of its headline row, and those of other rows of the same release.
_EVENTS = [
    (
        "FOMC",
        r"fomc|federal funds rate|fed (funds |interest )?rate( decision)?|fomc (rate )?decision",
        r"fomc (statement|press conference|economic projections)",
    ),
    ("CPI", rf"cpi|(cpi|consumer price index|inflation rate) {_MONTHLY}", r"(core )?(cpi|inflation rate) .*"),
    ("NFP", r"nfp|non-? ?farm (employment change|payrolls)", r"unemployment rate|average hourly earnings.*"),
    (
        "GDP",
        r"gdp|((advance|prelim|final) )?gdp (growth rate )?\(?(q/q|qoq)\)?( \w+)*",
        r"((advance|prelim|final) )?gdp price index.*",
    ),
    ("PCE", rf"pce|core pce price index {_MONTHLY}", r"(core )?pce price index.*"),
]
_IS_US = pl.col("currency").str.to_uppercase().is_in(["USD", "US", "USA", "UNITED STATES"]).fill_null(True)
_PERIOD = r"\s*\((jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|q\d)\)$"
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}


@dataclass(frozen=True)
class Calendar:
    releases: pl.DataFrame
    untimed: int  # rows without a clock time, which cannot be placed between two bars


def read_calendar(path: Path, timezone: str | None = None, dayfirst: bool | None = None) -> Calendar:
    with naming(path):
        table = read_table(
            path, lambda name: any("".join(words(name)) in known.split() for known in _HEADINGS.values())
        )
        roles = _roles(table)
        rows = table.rows.select(**{role: str(index) for role, index in roles.items()})
        rows = rows.with_columns(pl.lit(None, pl.String).alias(role) for role in _HEADINGS if role not in roles)
        rows = rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        rows = rows.filter(pl.any_horizontal(pl.col("event", "event_type", "symbol").is_not_null()))
        zone = stated_zone(" ".join(table.names[roles[role]] for role in ("ts", "time") if role in roles)) or timezone
        timed = rows.with_columns(ts=_times(rows, "time" in roles, zone, dayfirst)).drop_nulls("ts")
        if timed.is_empty():
            raise DataError("no row has a date with a year and a clock time: add them, or remove [data] calendar")
        return Calendar(_describe(timed).select(*RELEASE_SCHEMA), rows.height - timed.height)


def _roles(table: Table) -> dict[str, int]:
    keys = ["".join(words(name)) for name in table.names]
    roles: dict[str, int] = {}
    for role, known in _HEADINGS.items():
        found = [keys.index(key) for key in known.split() if key in keys and keys.index(key) not in roles.values()]
        roles |= {role: found[0]} if found else {}
    if "ts" not in roles or not {"event", "event_type", "symbol"} & set(roles):
        raise DataError(
            f"a calendar needs the columns Date (or ts) and Event, but it has {', '.join(table.names[:20])}"
        )
    return roles


def _times(rows: pl.DataFrame, has_clock: bool, zone: str | None, dayfirst: bool | None) -> pl.Series:
    """A blank date or time repeats the one above, as on a printed calendar."""
    stamps = rows["ts"].forward_fill()
    if has_clock and stamps.dtype != pl.Datetime and not stamps.cast(pl.String).str.contains(r"[1-9]\d?:\d\d").any():
        clock = rows.select(pl.col("time").cast(pl.String).forward_fill().over(stamps)).to_series()
        cells = pl.DataFrame({"0": stamps, "1": clock}).with_columns(pl.when(pl.col("1").str.contains(CLOCK)).then("1"))
        stamps = stamp_column(cells, {"ts": 0, "time": 1})
    elif stamps.dtype in (pl.String, pl.Date):
        text = pl.first().cast(pl.String)
        stamps = stamps.to_frame().select(pl.when(text.str.contains(r":|^\d{9,}$|(?i:[ap]m)")).then(text)).to_series()
    parsed = parse_stamps(stamps, dayfirst, "calendar_dayfirst")
    return to_utc(parsed, zone, "calendar_timezone")


def _describe(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.cast(dict.fromkeys(["event", "event_type", "symbol", "currency", "impact"], pl.String))
    name = pl.coalesce("event", "event_type", pl.col("symbol") + " Earnings")
    plain = name.str.to_lowercase().str.replace(r"^(us|u\.s\.) ", "").str.replace(_PERIOD, "")
    is_earnings = pl.col("symbol").is_not_null() | name.str.contains(r"^[A-Z.\-]{1,8} (Q\d )?(?i:earnings)$")
    kinds = [
        pl.when(_IS_US, plain.str.contains(f"^({main}|{rest})$")).then(pl.lit(kind)) for kind, main, rest in _EVENTS
    ]
    given = pl.col("event_type").str.to_uppercase()
    stated = pl.when(given.is_in([*HEADLINES, "EARNINGS", "OTHER"])).then(given)
    rows = rows.with_columns(
        event_type=pl.coalesce(stated, *kinds, pl.when(is_earnings).then(pl.lit("EARNINGS")), pl.lit("OTHER")),
        event=pl.when(_IS_US | is_earnings).then(name).otherwise(pl.col("currency") + " " + name),
        typed=stated.is_not_null(),
        named_headline=plain.str.contains(f"^({'|'.join(main for _, main, _ in _EVENTS)})$"),
        impact=pl.col("impact").str.to_lowercase().str.extract("(high|medium|low)"),
        scheduled=_flag("scheduled").fill_null(~plain.str.contains("emergency|unscheduled")),
    )
    alone = pl.len().over("ts", "event_type") == 1
    default = pl.col("event_type").is_in(HEADLINES) & (pl.col("named_headline") | (alone & pl.col("typed")))
    return rows.with_columns(
        *_figures(rows),
        headline=_flag("headline").fill_null(default),
        symbol=pl.when(event_type="EARNINGS").then(pl.coalesce("symbol", pl.col("event").str.extract(r"^(\S+) "))),
    )


def _flag(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String).str.contains(r"(?i)^(true|yes|1)$")


def _figures(rows: pl.DataFrame) -> list[pl.Series]:
    """Numbers as printed, in the unit that each event mostly uses: 311K is 311, and 1.2M beside it is 1200."""
    cells = rows.select(FIGURES)
    bare = cells.with_columns(pl.col(pl.String).str.replace_all("[%<>]", ""))
    text = pl.coalesce(pl.col(FIGURES).cast(pl.String).str.to_uppercase().str.extract(r"\d([KMBT])$"))
    scale = text.replace_strict(_SCALES, default=1.0, return_dtype=pl.Float64)
    unit = rows.select(scale.filter(text.is_not_null()).mode().min().over("event").fill_null(1)).to_series()
    return [(column.fill_nan(None) / unit).round(9) for column in parse_numbers(bare)]

"""Trading hours: the stretches of time in which each market is open."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from threading import Lock
from typing import Any

import polars as pl

from foldcast.errors import ConfigError
from foldcast.market.history import UTC_TIME

NEW_YORK = "America/New_York"
_DAY = pl.col("session")
_MONTH, _DATE, _WEEKDAY = _DAY.dt.month(), _DAY.dt.day(), _DAY.dt.weekday()
_LOADING = Lock()


@dataclass(frozen=True)
class Week:
    """A market whose days run from the evening before to 17:00 New York, Monday to Friday. Hours are New York's."""

    opens: int
    opens_sunday: int
    closes_friday: int = 17
    # On US holidays in these months it closes early; with any, it also shuts on Good Friday and days in lieu.
    holiday_months: tuple[int, ...] = ()
    closes_holiday: int = 17


WEEKS = {
    "forex": Week(17, 17),
    "metals": Week(18, 18, holiday_months=(1, 2, 5, 6, 7, 9, 11), closes_holiday=15),
    "brent": Week(20, 18, holiday_months=(5, 6, 7, 9, 11), closes_holiday=14),
    "dxy": Week(20, 20, closes_friday=16),
}


def trading_hours(name: str, first_year: int, last_year: int) -> pl.DataFrame:
    """`session`, `open`, `close` and `day_close` of each stretch. A session with a lunch break has two."""
    hours = _hours(name, min(2000, first_year // 10 * 10), max(last_year, datetime.now(UTC).year + 2))
    return hours.filter(_DAY.dt.year().is_between(first_year, last_year))


@cache
def _hours(name: str, first_year: int, last_year: int) -> pl.DataFrame:
    days = pl.date_range(date(first_year, 1, 1), date(last_year, 12, 31), eager=True).to_frame("session")
    if name == "24/7":
        midnight = _DAY.cast(UTC_TIME)
        days = days.with_columns(open=midnight, close=midnight + pl.duration(days=1))
        return days.with_columns(day_close="close")
    if name in WEEKS:
        return _weekly(WEEKS[name], days.filter(_WEEKDAY <= 5), first_year, last_year)
    if name == "cboe":  # VIX is computed from 03:15, and until a quarter of an hour after stocks close
        later = pl.col("close", "day_close") + pl.duration(minutes=15)
        return _hours("XNYS", first_year, last_year).with_columns(later, open=_new_york(3) + pl.duration(minutes=15))
    return _exchange(name, first_year, last_year)


def _new_york(hour: int | pl.Expr) -> pl.Expr:
    wall = _DAY.cast(pl.Datetime("us")) + pl.duration(hours=hour)
    return wall.dt.replace_time_zone(NEW_YORK).dt.convert_time_zone("UTC")


def _weekly(week: Week, days: pl.DataFrame, first_year: int, last_year: int) -> pl.DataFrame:
    shut = ((_MONTH == 12) & (_DATE == 25)) | ((_MONTH == 1) & (_DATE == 1))
    opens = pl.when(_WEEKDAY == 1).then(week.opens_sunday).otherwise(week.opens)
    closes = pl.when(_WEEKDAY == 5).then(week.closes_friday).otherwise(17)
    if week.holiday_months:
        holiday = ~_DAY.is_in(_hours("XNYS", first_year, last_year)["session"].implode())
        shut |= holiday & (_MONTH.is_in([3, 4]) | ((_MONTH == 12) & (_DATE > 23)) | (_DAY.dt.ordinal_day() == 2))
        black_friday = (_MONTH == 11) & (_WEEKDAY == 5) & _DATE.is_between(23, 29)
        early = (holiday & _MONTH.is_in(week.holiday_months)) | black_friday
        closes = (
            pl.when((_MONTH == 12) & (_DATE == 24)).then(14).when(early).then(week.closes_holiday).otherwise(closes)
        )
    return days.filter(~shut).with_columns(open=_new_york(opens - 24), close=_new_york(closes), day_close=_new_york(17))


def _exchange(name: str, first_year: int, last_year: int) -> pl.DataFrame:
    with _LOADING:
        table = _exchange_calendar(name, date(first_year, 1, 1), date(last_year, 12, 31)).schedule
    days = pl.from_pandas(table.reset_index(names="session")).with_columns(
        _DAY.cast(pl.Date), pl.exclude("session").cast(UTC_TIME)
    )
    morning = days.select("session", "open", close=pl.coalesce("break_start", "close"), day_close="close")
    afternoon = days.select("session", open="break_end", close="close", day_close="close").drop_nulls()
    return pl.concat([morning, afternoon]).sort("open")


def _exchange_calendar(name: str, start: date, end: date) -> Any:
    import exchange_calendars

    if name not in exchange_calendars.get_calendar_names():
        own = ", ".join(["24/7", *WEEKS, "cboe"])
        raise ConfigError(f"unknown calendar '{name}': use {own}, or an exchange's code such as XNYS or XLON")
    try:
        return exchange_calendars.get_calendar(name, start=start, end=end)
    except ValueError:  # its holidays are recorded for fewer years
        known = exchange_calendars.get_calendar(name)
        first, last = known.bound_min(), known.bound_max()
        start, end = max(start, first.date()) if first else start, min(end, last.date()) if last else end
        return exchange_calendars.get_calendar(name, start=start, end=end)

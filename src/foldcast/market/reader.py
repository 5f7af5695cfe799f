"""Bars from a vendor's file."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal

import polars as pl

from foldcast.config.base import validate as validate_settings
from foldcast.config.data import FileFormat
from foldcast.errors import DataError
from foldcast.market.calendars import DAY, HOUR, MINUTE
from foldcast.market.columns import PRICES, Roles, assign_roles, is_close_time, is_known, words
from foldcast.market.history import UTC_TIME
from foldcast.market.numbers import parse_numbers
from foldcast.market.stamps import localize, parse_stamps, stated_zone, to_utc
from foldcast.market.symbols import symbol_key
from foldcast.market.tables import AmbiguousFile, Table, read_table
from foldcast.market.validation import VALUES, validate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BarFile:
    """A file whose columns are known. `symbols` holds each symbol's rows, where it has more than one."""

    path: Path
    form: FileFormat
    table: Table
    roles: Roles
    symbols: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Reading:
    bars: pl.DataFrame
    rejects: pl.DataFrame
    step: timedelta | None  # the usual time from one bar to the next; None for a lone bar with a time of day


def read_bars(
    path: Path | str,
    *,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    stamp: Literal["open", "close"] | None = None,
    columns: dict[str, str | int] | None = None,
    symbol: str | None = None,
) -> pl.DataFrame:
    """`ts`, `open`, `high`, `low`, `close` and `volume` from a file, oldest first.

    `ts` is the bar's open in UTC, or 00:00 UTC of the trading date for a daily bar. Bad rows are logged and left out.
    A file that can be read in two ways raises a `DataError` that names the argument to give.

    Args:
        timezone: For times that carry no zone: an IANA name, an offset such as `+02:00`, or `broker`.
        dayfirst: Whether 01/02/2024 is in February.
        decimal: The decimal mark.
        stamp: Whether a bar's time is that of its open or of its close.
        columns: A name, or a number from 1, for any of ts, time, open, high, low, close and volume.
        symbol: The rows to take from a file that holds several symbols.
    """
    given = {"timezone": timezone, "dayfirst": dayfirst, "decimal": decimal, "stamp": stamp, "columns": columns}
    reading = read_file(Path(path).expanduser(), validate_settings(FileFormat, given, "read_bars"), symbol)
    if reading.rejects.height:
        log.warning("%s: %s", path, describe_rejects(reading.rejects))
    return reading.bars


def describe_rejects(rejects: pl.DataFrame) -> str:
    shown = "; ".join(f"line {line}: {reason}" for line, reason in rejects.select("line", "reason").head(5).rows())
    return f"{rejects.height} of its rows set aside ({shown}{'; ...' if rejects.height > 5 else ''})"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Start the message of any DataError with the file's name."""
    try:
        yield
    except DataError as error:
        error.args = (f"{path}: {error}",)
        raise


def read_file(path: Path, form: FileFormat, symbol: str | None = None) -> Reading:
    return read_symbol(open_file(path, form), symbol)


def open_file(path: Path, form: FileFormat) -> BarFile:
    with naming(path):
        chosen: dict[str, str | int] = {str(role): name for role, name in (form.columns or {}).items()}
        named = [words(name) for name in chosen.values() if isinstance(name, str)]
        table = read_table(path, lambda name: is_known(name) or words(name) in named)
        if not table.rows.height:
            raise DataError("holds no bars")
        roles = assign_roles(table, chosen, form.decimal)
        return BarFile(path, form, table, roles, _by_symbol(table.rows, roles))


def read_symbol(file: BarFile, symbol: str | None) -> Reading:
    with naming(file.path):
        cells = file.symbols.get(symbol_key(symbol or "")) if file.symbols else file.table.rows
        if cells is None:
            raise DataError(
                f"holds {len(file.symbols)} symbols ({', '.join(list(file.symbols)[:8])}): name one as symbol"
            )
        rows, stamps = _rows(cells, file.roles, file.form)
        times, step = _open_times(stamps, file.table, file.roles, file.form)
        bars, rejects = validate(rows.with_columns(ts=times))
        if bars.is_empty() or rejects.height > max(bars.height, 10):
            cause = describe_rejects(rejects) if rejects.height else "no row has prices"
            raise AmbiguousFile(f"most of it is not bars: {cause}. Check the file, or set columns, dayfirst or decimal")
        return Reading(bars, rejects, step)


def _by_symbol(cells: pl.DataFrame, roles: Roles) -> dict[str, pl.DataFrame]:
    if "symbol" not in roles or cells[str(roles["symbol"])].drop_nulls().n_unique() < 2:
        return {}
    key = (
        pl.col(str(roles["symbol"]))
        .cast(pl.String)
        .str.normalize("NFKC")
        .str.replace_all(r"[\W_]", "")
        .str.to_uppercase()
    )
    has_figures = pl.col({str(roles[role]) for role in ("ts", "open", "close")}).cast(pl.String).str.contains(r"\d")
    parts = cells.with_columns(key=key).filter(pl.all_horizontal(has_figures), pl.col("key") != "").partition_by("key")
    return {part["key"][0]: part for part in parts} if len(parts) > 1 else {}


def _rows(cells: pl.DataFrame, roles: Roles, form: FileFormat) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Values and stamps. Rows with neither a time nor prices are notes, footers or further header rows."""
    stamps = parse_stamps(stamp_column(cells, roles), form.dayfirst)
    values = cells.select(**{role: str(roles[role]) for role in VALUES if role in roles})
    if stamps["wall"].has_nulls():
        figures = pl.sum_horizontal(pl.col(PRICES).cast(pl.String).str.contains(r"^\W*\d[\d\WeE]*$"))
        is_row = stamps["wall"].is_not_null() | (values.select(figures).to_series() >= 3)
        cells, values, stamps = (frame.filter(is_row) for frame in (cells, values, stamps))
    numbers = parse_numbers(values, form.decimal)
    if "volume" not in roles:
        numbers = numbers.with_columns(volume=pl.lit(None, pl.Float64))
    return numbers.with_columns(cells["line"], cells["overflows"]), stamps


def stamp_column(cells: pl.DataFrame, roles: Roles) -> pl.Series:
    """The column of times, with the time of day joined on where that has a column of its own."""
    if "time" not in roles:
        return cells[str(roles["ts"])]
    day, clock = (cells[str(roles[role])].cast(pl.String).str.strip_chars() for role in ("ts", "time"))
    if not clock.head(200).str.contains(":").any() and clock.str.contains(r"^\d+$").any():
        clock = clock.str.zfill(6 if clock.str.contains(r"^\d{5,6}$").any() else 4)
    if clock.str.starts_with("18").any() and clock.str.contains("-", literal=True).any():
        clock = clock.str.replace(r"^18\d\d-\d\d-\d\d ", "")  # a spreadsheet's time of day comes with a date
    if day.head(200).str.contains(":").any():
        day = day.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return day + " " + clock


def usual_step(times: pl.Series) -> timedelta | None:
    """The commonest distance between neighbours, and the shortest of those equally common."""
    known = times.drop_nulls()
    steps = pl.concat([known.head(20_000).sort().diff(), known.tail(20_000).sort().diff()])
    return steps.filter(steps > timedelta(0)).mode().min()  # type: ignore[return-value]


def _open_times(
    stamps: pl.DataFrame, table: Table, roles: Roles, form: FileFormat
) -> tuple[pl.Series, timedelta | None]:
    wall, step = stamps["wall"], usual_step(stamps["wall"])
    heading = " ".join(table.names[roles[role]] for role in ("ts", "time") if role in roles)
    at_close = (form.stamp or ("close" if is_close_time(heading) else "open")) == "close"
    if _is_daily(stamps, step):
        return trading_dates(stamps, form.timezone, at_close), step if step and step > 4 * DAY else DAY
    said = re.search(r"(?i)time ?(s|stamps?|zone)\b.{0,30}", table.title)
    times = to_utc(stamps, stated_zone(heading) or form.timezone or stated_zone(said[0] if said else ""))
    return (_opens_from_closes(times, step) if at_close and step and wall.count() else times), step


def _is_daily(stamps: pl.DataFrame, step: timedelta | None) -> bool:
    if step is not None:
        return step >= DAY - HOUR
    return stamps.select((pl.col("wall") == pl.col("wall").dt.truncate("1d")).all()).item()


def trading_dates(stamps: pl.DataFrame, zone: str | None, at_close: bool = False) -> pl.Series:
    """00:00 UTC of each daily bar's date. A day that opens the evening before belongs to the date it closes on."""
    wall = stamps["wall"]
    dates = wall.dt.truncate("1d")
    if (wall == dates).all():
        return dates.cast(UTC_TIME)
    evening = (wall.dt.hour() >= 12) & (wall.dt.truncate("1m").dt.time() != (wall.dt.truncate("1d") - MINUTE).dt.time())
    days = set(dates.filter(evening).dt.weekday())
    opens_before = 7 in days and not at_close
    if zone and not opens_before and stamps["offset"].count():
        midnights = localize(dates + DAY, zone)
        opens_before = bool((midnights == to_utc(stamps, zone)).all())
    return (dates + pl.Series([DAY]) * (evening & opens_before).cast(pl.Int8)).cast(UTC_TIME)


def _opens_from_closes(closes: pl.Series, step: timedelta) -> pl.Series:
    """A bar opens one step before it closes, or when the one before it closed if that is later."""
    ends = closes.dt.round("1m" if step >= MINUTE else "1s")
    distinct = ends.drop_nulls().unique().sort()
    opens = distinct.to_frame("end").select(pl.max_horizontal(pl.col("end") - step, pl.col("end").shift())).to_series()
    return opens.gather(distinct.search_sorted(ends).clip(upper_bound=len(distinct) - 1)).zip_with(
        ends.is_not_null(), ends
    )

"""Time stamps in any spelling, as wall-clock times with the offsets they carry, and then as UTC."""

import re
from datetime import timedelta
from zoneinfo import available_timezones

import polars as pl

from foldcast.errors import ConfigError
from foldcast.market.history import UTC_TIME
from foldcast.market.sessions import NEW_YORK
from foldcast.market.tables import AmbiguousFile

WALL_TIME = pl.Datetime("us")
CLOCK = r"(?i)^\s*(18\d\d-\d\d-\d\d )?\d{1,2}(:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?|\s*[ap]m)\s*(z|[-+][\d:]+)?\s*$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_STAMP = (
    r"^(?:(?<y>\d{4})(?<m>\d\d)(?<d>\d\d)|"
    r"(?<a>\d{1,4}|[a-z]{3,9})[-/.年 ]+(?<b>\d{1,2}|[a-z]{3,9})(?:[-/.,月 ]+)(?<c>\d{4}|\d{1,2})[.日]?)"
    r"(?:[-t_,; ]*(?:at )?(?<hour>\d\d?)(?:[:.-]?(?<minute>\d\d))?(?:[:.-]?(?<second>\d\d)"
    r"(?:[.,: ]?\d{3,9}|[.,]\d+)?)?)?"
    r"(?:[ -]?(?<half>[ap])\.?m\.?)?"
    r" ?(?<zone>[a-z][a-z/_]*)? ?(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?: ?[(\[].*[)\]]| [a-z]+)?$"
)
_NOISE = r"""^[\s"'=]*((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s*)?|[\s"']+$"""
_QUICK = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y.%m.%d %H:%M:%S", "%Y.%m.%d %H:%M"]
_QUICK += ["%Y%m%d %H%M%S", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f"]
_GROUPED_EPOCH = r"^\d{1,3}([.,\s]\d{3}){3,}$"  # as a spreadsheet shows a large number
_OFFSET = r"(?:Z|[-+]\d\d:?\d\d)$"


def parse_stamps(values: pl.Series, dayfirst: bool | None = None, setting: str = "dayfirst") -> pl.DataFrame:
    """`wall`, null where unreadable, and `offset` from UTC in minutes, null where the stamp has none."""
    kind = values.dtype
    if isinstance(kind, pl.Datetime) and kind.time_zone and kind.time_zone != "UTC":
        offsets = (values.dt.base_utc_offset() + values.dt.dst_offset()).dt.total_minutes()
        return _frame(values.dt.replace_time_zone(None), offsets)
    if isinstance(kind, pl.Datetime | pl.Date):
        return _frame(values, 0 if getattr(kind, "time_zone", None) else None)
    if kind.is_numeric():
        return _from_numbers(values)
    text = values.cast(pl.String)
    head = text.head(200).drop_nulls()
    if head.str.contains(_GROUPED_EPOCH).any():
        text = text.str.replace_all(r"\D", "")
        head = text.head(200).drop_nulls()
    if len(head) and head.str.contains(r"^\s*[\d.]+(?i:e\+?\d+)?\s*$").mean() > 0.5:  # type: ignore[operator]
        numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
        if numbers.null_count() < len(numbers) / 2:
            return _from_numbers(numbers)
    quick = _in_one_form(text, head)
    return _from_text(text, dayfirst, setting) if quick is None else quick


def looks_like_stamps(sample: pl.Series) -> bool:
    if sample.is_empty() or not (sample.dtype.is_numeric() or sample.dtype.is_temporal() or sample.dtype == pl.String):
        return False
    if sample.dtype.is_temporal():
        return isinstance(sample.dtype, pl.Datetime | pl.Date)
    return any(parse_stamps(sample, order)["wall"].count() >= len(sample) / 2 for order in (True, False))


def _frame(wall: pl.Series, offset: pl.Series | int | None) -> pl.DataFrame:
    frame = wall.cast(WALL_TIME).to_frame("wall")
    return frame.with_columns(offset=pl.lit(offset).cast(pl.Int32))


def _from_numbers(numbers: pl.Series) -> pl.DataFrame:
    """Dates such as 20240102, spreadsheet day numbers, or epoch time in a unit that each value's size tells."""
    size = numbers.cast(pl.Float64).fill_nan(None)
    typical = size.gather_every(len(size) // 200 + 1).drop_nulls().quantile(0.5) or 0
    if any(19e6 * scale <= typical < 21e6 * scale for scale in (1, 1e4, 1e6)):
        compact = _from_text(size.cast(pl.Int64, strict=False).cast(pl.String), None, "")
        if compact["wall"].count() >= 0.9 * size.count():
            return compact
    value = pl.col("value")
    if 1e4 < typical < 8e4:
        seconds, offset = pl.when(value.is_between(1e4, 8e4)).then((value - 25569) * 86400), None
    else:
        unit = pl.when(value < 1e10).then(1).when(value < 1e13).then(1e3).when(value < 1e16).then(1e6).otherwise(1e9)
        seconds, offset = pl.when(value.is_between(1e8 if typical < 1e10 else -1e13, 5e18)).then(value / unit), 0
    whole = size.to_frame("value").select(seconds.round().cast(pl.Int64, strict=False) * 1_000_000)
    return _frame(whole.to_series(), offset)


def _in_one_form(text: pl.Series, head: pl.Series) -> pl.DataFrame | None:
    """The fast path, for a column whose stamps all have the same year-first form."""
    if head.is_empty() or not re.match(r"(19|20)\d\d", head[0]):
        return None
    suffix = re.search(_OFFSET, head[0]) if len(head[0]) > 16 else None
    bare, offset = text, None
    if suffix:
        tails = text.str.tail(len(suffix[0]))
        bare, distinct = text.str.head(-len(suffix[0])), tails.drop_nulls().unique()
        if not distinct.str.contains(f"^{_OFFSET}").all():
            return None
        offset = tails.replace_strict({tail: _minutes(tail) or 0 for tail in distinct}, return_dtype=pl.Int32)
    for form in _QUICK:
        if bare.head(200).str.to_datetime(form, strict=False).count() == len(head):
            wall = bare.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            return _frame(wall, offset) if wall.count() == text.count() else None
    return None


def _from_text(text: pl.Series, dayfirst: bool | None, setting: str) -> pl.DataFrame:
    tidy = text.str.to_lowercase().str.replace_all(_NOISE, "").str.replace_all(r"[\s\x{FFFD}]+", " ")
    tidy = tidy.str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace(r"^(\d\d)([a-z]{3})(\d)", "$1 $2 $3")
    parts = tidy.str.extract_groups(_STAMP).struct.unnest().with_columns(text=text)
    year, month, day = _date_parts(parts, dayfirst, setting)
    hour = (
        pl.when(pl.col("half").is_null()).then(_int("hour")).otherwise(_int("hour") % 12 + 12 * (pl.col("half") == "p"))
    )
    hour, minute, second = (part.fill_null(0) for part in (hour, _int("minute"), _int("second")))
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    valid = (hour * 60 + minute <= 1440) & (minute < 60) & (second < 60) & year.is_between(1800, 2200)
    offset = (_int("hours") * 60 + _int("minutes").fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return parts.select(
        wall=pl.when(valid).then(date.cast(WALL_TIME) + pl.duration(hours=hour, minutes=minute, seconds=second)),
        offset=pl.coalesce(offset, pl.when(pl.col("zone").is_in(["z", "utc", "gmt"])).then(0)).cast(pl.Int32),
    )


def _int(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int32, strict=False)


def _date_parts(parts: pl.DataFrame, dayfirst: bool | None, setting: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    a, b, c = map(_int, "abc")
    named_a, named_b = (
        pl.col(name).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None, return_dtype=pl.Int32)
        for name in "ab"
    )
    year_first = (pl.col("a").str.contains(r"^\d{4}$")) | pl.lit(_short_year_first(parts))
    if dayfirst is None:
        dayfirst = _day_comes_first(parts.filter(~year_first, a.is_not_null(), b.is_not_null()), setting)
    month_first = ~year_first & (named_a.is_not_null() | (named_b.is_null() & (not dayfirst)))
    year = pl.coalesce(_int("y"), pl.when(year_first).then(a).otherwise(c))
    return (
        year + pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0),
        pl.coalesce(_int("m"), named_a, named_b, pl.when(month_first).then(a).otherwise(b)),
        pl.coalesce(_int("d"), pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)),
    )


def _short_year_first(parts: pl.DataFrame) -> bool:
    """In a run of dates such as 24-01-15, the field that changes from one to the next is not the year."""
    short = parts.filter(pl.col("a").str.contains(r"^\d\d$"), _int("b") <= 12, pl.col("c").str.len_bytes() <= 2)
    changes = short.select((pl.col("a", "b", "c") != pl.col("a", "b", "c").shift()).sum()).row(0)
    return changes[2] > max(changes[:2])


def _day_comes_first(dates: pl.DataFrame, setting: str) -> bool:
    a, b = _int("a"), _int("b")
    days, months = dates.filter(a.is_between(13, 31), b <= 12), dates.filter(b.is_between(13, 31), a <= 12)
    remedy = f"set {setting} to true or false"
    if days.height and months.height:
        raise AmbiguousFile(f"'{days['text'][0]}' has its day first and '{months['text'][0]}' its month: {remedy}")
    doubtful = dates.filter(a != b, a <= 12, b <= 12)
    if doubtful.height and not (days.height or months.height):
        raise AmbiguousFile(f"the date '{doubtful['text'][0]}' may have its day or its month first: {remedy}")
    return bool(days.height)


def _minutes(offset: str) -> int | None:
    parts = re.fullmatch(r"(?i)(?:utc|gmt)?\s*([-+])(\d\d?):?(\d\d)?", offset)
    return int(parts[1] + "1") * (int(parts[2]) * 60 + int(parts[3] or 0)) if parts else None


def stated_zone(text: str) -> str | None:
    """The zone that a heading such as `Gmt time` or `Date (UTC+2)` names."""
    found = re.search(r"(?i)(?<![a-z])(?:utc|gmt)(?![a-z])\s*([-+]\d\d?(?::?\d\d)?)?", text)
    return (found[1] or "UTC") if found else None


def localize(wall: pl.Series, zone: str) -> pl.Series:
    """UTC for wall times in time order. An hour that clocks repeat is told by order; one they skip is null."""
    if (minutes := 0 if zone.upper() in ("UTC", "GMT", "Z") else _minutes(zone)) is not None:
        return (wall - timedelta(minutes=minutes)).cast(UTC_TIME)
    if zone.lower() == "broker":
        wall, zone = wall - timedelta(hours=7), NEW_YORK
    if zone not in available_timezones():
        raise ConfigError(f"unknown timezone '{zone}': use a name such as America/New_York, +02:00 or broker")
    first, second = (
        wall.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.convert_time_zone("UTC")
        for which in ("earliest", "latest")
    )
    twice = (first != second).arg_true()
    repeated = wall.gather(twice).to_frame("wall")
    turned_back = repeated.select((pl.col("wall") <= pl.col("wall").shift()).cum_max().over(pl.col("wall").dt.date()))
    later = twice.filter(turned_back.to_series())
    return first.scatter(later, second.gather(later))


def to_utc(stamps: pl.DataFrame, zone: str | None, setting: str = "timezone") -> pl.Series:
    """Each stamp's own offset holds; `zone` serves those that have none."""
    wall, offset = pl.col("wall"), pl.col("offset")
    if not stamps["offset"].has_nulls() and stamps["offset"].min() == stamps["offset"].max() == 0:
        return stamps["wall"].cast(UTC_TIME)
    own = stamps.select(ts=(wall - pl.duration(minutes=offset)).cast(UTC_TIME)).to_series()
    if own.null_count() == stamps["wall"].null_count():
        return own
    if zone is None:
        example = stamps.filter(wall.is_not_null(), offset.is_null())["wall"][0]
        raise AmbiguousFile(
            f"times such as {example:%Y-%m-%d %H:%M} name no time zone: set {setting} to UTC, "
            "a name such as America/New_York, an offset such as +02:00, or broker (New York plus 7 hours)"
        )
    known = stamps["wall"].drop_nulls()
    newest_first = known[0] > known[-1]
    local = localize(stamps["wall"].reverse(), zone).reverse() if newest_first else localize(stamps["wall"], zone)
    return own.fill_null(local)

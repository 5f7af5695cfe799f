"""One symbol's new bars, from its files or its live source: read, checked and closed, but not yet stored."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from threading import Lock

import polars as pl

from foldcast.config.data import DataSettings, FileFormat, Instrument
from foldcast.errors import DataError, describe
from foldcast.keys import digest
from foldcast.market.calendars import DAY, MINUTE, bar_length, timeframe_of, with_close_times
from foldcast.market.reader import BarFile, Reading, naming, open_file, read_file, read_symbol
from foldcast.market.restatements import adjust_for_splits, find_split, on_new_basis
from foldcast.market.validation import REJECT_SCHEMA, VALUES, set_aside

log = logging.getLogger(__name__)
_FEW_BARS = 10
_SHARING = Lock()


@dataclass(frozen=True)
class Source:
    """A file to read. Where it has not changed, only bars that close at `since` or later are wanted."""

    path: Path
    name: str
    stat: str
    since: datetime | None = None


@dataclass(frozen=True)
class Request:
    symbol: str
    instrument: Instrument
    data: DataSettings
    through: datetime
    files: tuple[Source, ...] = ()
    last_close: datetime | None = None  # of the stored series that is forecast
    timeframes: tuple[str, ...] = ()  # stored as read, not built
    reread: bool = False  # the settings have changed since it was stored

    @property
    def splits(self) -> dict[date, float]:
        return {day: ratio for day, ratio in self.instrument.splits.items() if day <= self.through.date()}

    @property
    def recipe(self) -> str:
        item = self.instrument
        reading = self.data.file_format(item) if item.source == "files" else self.data.history_start
        return digest(item.source, item.ticker, item.calendar, item.timeframe, reading, sorted(self.splits.items()))


@dataclass
class Delivery:
    bars: dict[str, pl.DataFrame] = field(default_factory=dict)  # by timeframe
    rejects: list[pl.DataFrame] = field(default_factory=list)
    next_closes: dict[str, datetime | None] = field(default_factory=dict)  # by file
    shortfall: str | None = None  # what a live source could not give


def file_stat(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def collect(request: Request) -> Delivery | str:
    """The symbol's delivery, or why there is none: one symbol's failure must not stop the others."""
    try:
        delivery = _from_files(request) if request.instrument.source == "files" else _from_live_source(request)
    except Exception as error:
        log.debug("%s failed", request.symbol, exc_info=True)
        return describe(error)
    delivery.bars = {name: adjust_for_splits(bars, request.splits) for name, bars in delivery.bars.items() if len(bars)}
    return delivery


def _from_live_source(request: Request) -> Delivery:
    from foldcast.market.live import download

    item = request.instrument
    since = None if request.reread else request.last_close
    bars, rejects, shortfall = download(request.symbol, item, request.data, since, request.through)
    return Delivery({item.timeframe: bars}, [_labelled(rejects, item.source, item.timeframe)], shortfall=shortfall)


def _labelled(rejects: pl.DataFrame, source: str, timeframe: str) -> pl.DataFrame:
    return rejects.select(*REJECT_SCHEMA).with_columns(source=pl.lit(source), timeframe=pl.lit(timeframe))


def _from_files(request: Request) -> Delivery:
    readings = [_read(request, source) for source in request.files]
    usual = {
        *map(bar_length, request.timeframes),
        *(one.step for one in readings if one.step and one.bars.height >= _FEW_BARS),
    }
    delivery, parts = Delivery(), defaultdict(list)
    for source, reading in zip(request.files, readings, strict=True):
        with naming(source.path):
            timeframe = _timeframe(reading, usual or {bar_length(request.instrument.timeframe)})
        bars = _finished(with_close_times(reading.bars, request.instrument.calendar, timeframe), source.path)
        first, due = (bars["closed_at"].search_sorted(source.since) if source.since else 0), _due(bars, request.through)
        delivery.next_closes[source.name] = bars["closed_at"][due] if due < bars.height else None
        delivery.rejects.append(_labelled(reading.rejects, source.name, timeframe))
        if due > first:
            parts[timeframe].append((source.name, bars[first:due]))
    for timeframe, named in parts.items():
        delivery.bars[timeframe], beaten = _combine(named)
        delivery.rejects += [_labelled(rows, name, timeframe) for name, rows in beaten]
    return delivery


def _due(bars: pl.DataFrame, through: datetime) -> int:
    return bars["closed_at"].search_sorted(through, side="right")


def _read(request: Request, source: Source) -> Reading:
    form, symbol = request.data.file_format(request.instrument), request.instrument.ticker or request.symbol
    if source.name != request.instrument.files:
        return read_file(source.path, form, symbol)
    with _SHARING:
        file = _open_shared(source.path, source.stat, form.model_dump_json())
    return read_symbol(file, symbol)


@lru_cache(maxsize=1)
def _open_shared(path: Path, stat: str, form: str) -> BarFile:
    """A file that holds many symbols is parsed once for all of them."""
    return open_file(path, FileFormat.model_validate_json(form))


def _timeframe(reading: Reading, usual: set[timedelta]) -> str:
    """A file of a few bars cannot show its own spacing, so it takes that of the symbol's other bars."""
    step = reading.step
    if reading.bars.height < _FEW_BARS and not (step and step >= DAY and reading.bars.height > 1):
        return timeframe_of(max((length for length in usual if not (step or length) % length), default=step or DAY))
    if step is None or step % MINUTE or (step > DAY and reading.bars.height >= _FEW_BARS):
        raise DataError(f"its bars are {step} apart: give bars of a whole number of minutes, up to a day")
    return timeframe_of(min(step, DAY))


def _finished(bars: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Without the last bar if the file was saved while that bar was still open."""
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return bars.head(-1) if bars["ts"][-1] <= saved < bars["closed_at"][-1] else bars


def _combine(parts: list[tuple[str, pl.DataFrame]]) -> tuple[pl.DataFrame, list[tuple[str, pl.DataFrame]]]:
    """Join a symbol's files. Where two hold the same bar, the file that reaches later wins, and sets the basis."""
    chunks: list[pl.DataFrame] = []
    beaten = []
    for name, bars in sorted(parts, key=lambda part: (part[1]["ts"][-1], part[0])):
        overlapped = []
        while chunks and chunks[-1]["ts"][-1] >= bars["ts"][0]:
            overlapped.append(chunks.pop())
        if overlapped:
            old = pl.concat(overlapped[::-1])
            if split := find_split(old, bars):
                chunks, bars = [], on_new_basis(pl.concat([*chunks, old]), bars, split)
            else:
                lost = old.join(bars, on="ts", how="semi").join(bars, on=["ts", *VALUES], how="anti", nulls_equal=True)
                reason = pl.lit("an earlier file has the same time and other values, which are these")
                beaten.append((name, set_aside(lost.with_columns(line=None), reason)))
            shared_from = old["ts"].search_sorted(bars["ts"][0])
            chunks += [old[:shared_from]] if shared_from else []
            bars = pl.concat([old[shared_from:].join(bars, on="ts", how="anti"), bars]).sort("ts")
        chunks.append(bars)
    return pl.concat(chunks), beaten

"""Decide what each symbol needs, and store what comes back."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.config.data import Instrument
from foldcast.config.settings import Settings
from foldcast.errors import DataError, FoldcastError
from foldcast.market.calendars import bar_length
from foldcast.market.feeds import Delivery, Request, Source, file_stat
from foldcast.market.history import UTC_TIME
from foldcast.market.symbols import bar_files, symbol_key
from foldcast.progress import progress
from foldcast.store.bars import Series
from foldcast.store.database import Store
from foldcast.store.health import series_notices
from foldcast.store.runs import Notice

_READ_AHEAD = 3  # symbols held in memory at once
_LISTED = ("asset_class", "calendar", "timeframe", "leader", "forecast", "retired")
_FILE_SCHEMA: dict[str, Any] = {"symbol": pl.String, "file": pl.String, "stat": pl.String, "next_close": UTC_TIME}


def save_instruments(store: Store, instruments: dict[str, Instrument]) -> None:
    """A symbol that has left the settings stays, as retired, so that its history keeps its class."""
    stored = {row["symbol"]: row for row in store.query("FROM instrument_list").to_dicts()}
    wanted = {symbol: row | {"retired": True} for symbol, row in stored.items()}
    wanted |= {
        symbol: {"symbol": symbol, **item.model_dump(include=set(_LISTED))} for symbol, item in instruments.items()
    }
    if wanted != stored:
        store.execute("DELETE FROM instrument_list")
        store.append("instrument_list", pl.DataFrame(list(wanted.values()), infer_schema_length=None))


def plan(
    store: Store, settings: Settings, root: Path, as_of: datetime, only: Sequence[str] = (), force: bool = False
) -> tuple[list[Request], list[Notice]]:
    """A request for each symbol that may have something new, and a notice for each that cannot be asked for."""
    series = store.query("FROM series").rows_by_key("symbol", named=True)
    records = store.query("FROM bar_files").rows_by_key("symbol", named=True)
    shelf = _Shelf(root, settings)
    requests, notices = [], []
    for symbol, item in settings.symbols.items():
        if (only and symbol not in only) or (item.retired and symbol in series):
            continue
        request = _request(Request(symbol, item, settings.data, as_of), series.get(symbol, []))
        try:
            if item.source == "files":
                seen = {} if force or request.reread else {row["file"]: row for row in records.get(symbol, [])}
                request = replace(request, files=tuple(shelf.unread(request, seen)))
        except (FoldcastError, OSError) as error:
            notices += [] if item.retired else [Notice("failed", symbol, str(error))]
            continue
        if request.files or (item.source != "files" and not item.retired):
            requests.append(request)
    return requests, notices


def _request(request: Request, series: list[dict[str, Any]]) -> Request:
    """Reading never goes back in time, or a replay would restate only the earlier part of a series."""
    request = replace(request, through=max([request.through, *(row["read_through"] for row in series)]))
    closes = {row["timeframe"]: row["last_closed_at"] for row in series}
    return replace(
        request,
        last_close=closes.get(request.instrument.timeframe),
        timeframes=tuple(row["timeframe"] for row in series if not row["built_from"]),
        reread=any(row["recipe"] != request.recipe for row in series),
    )


class _Shelf:
    """The folder of bars, listed once."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self.root, self.data = root, settings.data
        self.folder = root / Path(self.data.bars or "").expanduser()
        self._listing: dict[str, list[Path]] | None = None

    def unread(self, request: Request, seen: dict[str, dict[str, Any]]) -> Iterator[Source]:
        for path in self._files(request.symbol, request.instrument):
            source = Source(path, path.relative_to(self.folder).as_posix(), file_stat(path))
            record = seen.get(source.name)
            if not record or record["stat"] != source.stat:
                yield source
            elif record["next_close"] and record["next_close"] <= request.through:
                yield replace(source, since=record["next_close"])

    def _files(self, symbol: str, item: Instrument) -> list[Path]:
        if self.data.bars is None:
            raise DataError('it has no source: set [data] bars to a folder, or its source to "yahoo" or an exchange')
        if self._listing is None:
            self._listing = bar_files(self.folder, skip=self.root / Path(self.data.calendar or "").expanduser())
        if item.files and Path(item.files).is_absolute():
            raise DataError(f"files = '{item.files}' must be a pattern within {self.folder}")
        if item.files:
            found = [self.folder / item.files] if (self.folder / item.files).is_file() else self.folder.glob(item.files)
        else:
            found = self._listing.get(symbol_key(item.ticker or symbol), [])
        if not (paths := sorted(path for path in found if path.is_file())):
            raise DataError(f"{self.folder} has no file for it: add one, set its files, or set retired = true")
        return paths


def load(store: Store, requests: Sequence[Request], submit: Callable[[Request], Any]) -> list[Notice]:
    """Store each request's delivery while the next ones are read. `submit` gives a future of a delivery or an error."""
    notices = []
    futures = deque(map(submit, requests[:_READ_AHEAD]))
    with progress("Reading bars", len(requests)) as advance:
        for index, request in enumerate(requests):
            result = futures.popleft().result()
            futures.extend(map(submit, requests[index + _READ_AHEAD :][:1]))
            if isinstance(result, Delivery):
                _store(store, request, result)
                notices += [Notice("missing", request.symbol, result.shortfall)] if result.shortfall else []
            else:
                notices.append(Notice("failed", request.symbol, result))
            advance(1)
    return notices


def _store(store: Store, request: Request, delivery: Delivery) -> None:
    wanted = request.instrument.timeframe
    must_build = wanted not in {*request.timeframes, *delivery.bars}
    for timeframe, bars in delivery.bars.items():
        current = Series(store, request, timeframe).merge(bars)
        if must_build and bar_length(timeframe) < bar_length(wanted):
            Series(store, request, wanted, built_from=timeframe).build(current)
    if request.reread:
        store.execute(
            "UPDATE series SET recipe = $key WHERE symbol = $symbol", key=request.recipe, symbol=request.symbol
        )
    _replace_rejects(store, request, delivery)
    rows = [(request.symbol, file.name, file.stat, delivery.next_closes[file.name]) for file in request.files]
    read = pl.DataFrame(rows, schema=_FILE_SCHEMA, orient="row")
    store.execute("DELETE FROM bar_files WHERE (symbol, file) IN (SELECT symbol, file FROM read)", read=read)
    store.append("bar_files", read)


def _replace_rejects(store: Store, request: Request, delivery: Delivery) -> None:
    """A file's rejects are those of its last reading. A live source's are kept until the bar comes again."""
    rejects = pl.concat(delivery.rejects).with_columns(
        symbol=pl.lit(request.symbol), known_at=pl.col("ts").fill_null(request.through)
    )
    if request.files:
        again, read = "source", pl.DataFrame({"source": [file.name for file in request.files]})
    else:
        again, read = "ts", pl.concat(frame.select("ts") for frame in [rejects, *delivery.bars.values()])
    where = f"symbol = $symbol AND {again} IN (FROM read)"
    store.execute(f"DELETE FROM rejected_rows WHERE {where}", symbol=request.symbol, read=read)
    store.append("rejected_rows", rejects)


def review(
    store: Store, settings: Settings, as_of: datetime, notices: list[Notice], only: Sequence[str] = ()
) -> list[Notice]:
    """`notices`, and the standing faults of each series. A symbol that has failed is never said to have no data."""
    failed = {notice.subject for notice in notices if notice.level == "failed"}
    standing = (notice for notice in series_notices(store, settings, as_of) if not only or notice.subject in only)
    return notices + [notice for notice in standing if notice.level == "stale" or notice.subject not in failed]

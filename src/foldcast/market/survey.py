"""A first list of instruments, from names and from a look at their files."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from foldcast.config.data import FileFormat, Instrument, Leader
from foldcast.errors import DataError
from foldcast.market.calendars import DAY, HOUR, slots_around, timeframe_of, with_close_times
from foldcast.market.columns import words
from foldcast.market.reader import Reading, open_file, read_symbol
from foldcast.market.symbols import LEADERS, LIVE_LEADERS, bar_files, guess_instrument, symbol_key, symbol_of
from foldcast.market.tables import AmbiguousFile

log = logging.getLogger(__name__)
EXCHANGE = "binance"
_CANDIDATES = {"24/7": "crypto", **dict.fromkeys(["forex", "metals", "brent"], "forex_commodity")}
_CANDIDATES |= dict.fromkeys(["XNYS", "XLON", "XETR", "XTKS", "XHKG", "XSHG", "XASX", "XBOM"], "equity")


@dataclass
class Survey:
    instruments: dict[str, Instrument] = field(default_factory=dict)
    spans: list[tuple[datetime, datetime]] = field(default_factory=list)

    def first_origin(self) -> datetime:
        """The first of a month, with half the history or more before it and at most two years after it."""
        now = datetime.now(UTC)
        starts = sorted(max(first + (last - first) / 2, last - 730 * DAY) for first, last in self.spans)
        start = (starts[len(starts) // 2] if starts else now - 365 * DAY).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        long_enough = all(last - first > 180 * DAY for first, last in self.spans)
        return start.replace(day=1) if long_enough else start


def _leaders(symbols: list[str]) -> dict[Leader, str]:
    keys = {symbol_key(symbol): symbol for symbol in reversed(symbols)}
    found = {part: [keys[key] for key in names if key in keys] for part, names in LEADERS.items()}
    return {part: matches[0] for part, matches in found.items() if matches}


def _cast(found: dict[str, Instrument], leaders: dict[Leader, str], forecast: list[str]) -> dict[str, Instrument]:
    parts = {symbol: part for part, symbol in leaders.items()}
    return {
        symbol: item.model_copy(update={"leader": parts.get(symbol), "forecast": symbol in forecast})
        for symbol, item in found.items()
    }


def survey_live(symbols: list[str]) -> Survey:
    """Pairs such as BTC/USDT come from a crypto exchange, and everything else from Yahoo."""
    leaders = LIVE_LEADERS | _leaders(symbols)
    found = {symbol: _live(symbol) for symbol in [*symbols, *leaders.values()]}
    return Survey(_cast(found, leaders, symbols))


def _live(symbol: str) -> Instrument:
    item, key = guess_instrument(symbol), symbol_key(symbol)
    if item.calendar == "forex" and "=" not in symbol:
        return item.model_copy(update={"source": "yahoo", "ticker": f"{key}=X"})
    if item.asset_class == "crypto" and "/" not in symbol and key.endswith(("USDT", "USDC")):
        return item.model_copy(update={"source": EXCHANGE, "ticker": f"{key[:-4]}/{key[-4:]}"})
    ticker = {"DXY": LIVE_LEADERS["dxy"], "VIX": LIVE_LEADERS["vix"]}.get(symbol)
    return item.model_copy(update={"source": EXCHANGE if "/" in symbol else "yahoo", "ticker": ticker})


def survey_folder(folder: Path, symbols: list[str], form: FileFormat, skip: Path | None = None) -> Survey:
    """The named symbols, or all in the folder, and whichever leaders it holds."""
    listing = bar_files(folder, skip)
    names = {key: symbol_of(files[0].relative_to(folder)) for key, files in listing.items()}
    leaders = _leaders(list(names.values())) | _leaders(symbols)
    survey, unmatched = Survey(), [symbol for symbol in symbols if symbol_key(symbol) not in listing]
    for symbol in dict.fromkeys([*(symbols or names.values()), *leaders.values()]):
        if symbol not in unmatched:
            _add(survey, symbol, listing[symbol_key(symbol)], folder, form, required=symbol in symbols)
    if unmatched:
        _search(survey, unmatched, [file for files in listing.values() for file in files], folder, form)
    if not survey.instruments:
        raise DataError(f"{folder} holds no files of bars: give a folder of CSV, Parquet, Feather, JSON or Excel files")
    listed = list(survey.instruments)
    leaders = _leaders(listed) | _leaders(symbols)
    forecast = symbols or [symbol for symbol in listed if symbol not in (leaders.get("dxy"), leaders.get("vix"))]
    return Survey(_cast(survey.instruments, leaders, forecast or listed), survey.spans)


def _add(survey: Survey, symbol: str, paths: list[Path], folder: Path, form: FileFormat, *, required: bool) -> None:
    try:
        ends = [paths[0], paths[-1]] if len(paths) > 8 else paths
        files = [open_file(path, form) for path in ends]
        if files[0].symbols and not required:
            for name in files[0].symbols:
                _describe(survey, name, [read_symbol(files[0], name)], paths[0].relative_to(folder).as_posix())
        else:
            _describe(survey, symbol, [read_symbol(file, symbol) for file in files])
    except DataError as error:
        if required or isinstance(error, AmbiguousFile):
            survey.instruments[symbol] = guess_instrument(symbol)
        log.warning("%s%s", error, " in foldcast.toml" if isinstance(error, AmbiguousFile) else "")


def _search(survey: Survey, symbols: list[str], paths: list[Path], folder: Path, form: FileFormat) -> None:
    """Look for symbols that name no file: within longer names, then inside files that hold several."""
    for symbol in symbols:
        if named := [
            path for path in paths if symbol_key(symbol) in map(symbol_key, [*words(path.stem), *path.stem.split("_")])
        ]:
            _add(survey, symbol, named, folder, form, required=True)
            pattern = named[0].relative_to(folder).as_posix() if len(named) == 1 else f"**/*{symbol}*"
            survey.instruments[symbol] = survey.instruments[symbol].model_copy(update={"files": pattern})
    for path in paths if len(paths) <= 5 else []:
        try:
            file = open_file(path, form)
        except DataError:
            continue
        for symbol in symbols:
            if symbol not in survey.instruments and symbol_key(symbol) in file.symbols:
                _describe(survey, symbol, [read_symbol(file, symbol)], path.relative_to(folder).as_posix())
    if missing := [symbol for symbol in symbols if symbol not in survey.instruments]:
        held = ", ".join(sorted({symbol_of(path.relative_to(folder)) for path in paths})[:30])
        raise DataError(f"{folder} has no file for {', '.join(missing)}: choose from {held or 'another folder'}")


def _describe(survey: Survey, symbol: str, readings: list[Reading], files: str | None = None) -> None:
    hourly = [reading for reading in readings if (reading.step or HOUR) <= HOUR]
    best = max(hourly or readings, key=lambda reading: (reading.step or timedelta(0), reading.bars.height))
    item = guess_instrument(symbol).model_copy(update={"timeframe": "1h" if hourly else "1d", "files": files})
    survey.instruments[symbol] = item.model_copy(update=_fit_calendar(best, item))
    ends = [time for reading in hourly or readings for time in reading.bars["ts"].gather([0, -1])]
    survey.spans.append((min(ends), max(ends)))


def _fit_calendar(reading: Reading, guess: Instrument) -> dict[str, str]:
    """The name's guess stands unless the hours that the bars keep are plainly another calendar's."""
    if reading.bars.height < 20 or reading.step not in (
        DAY,
        *(HOUR / parts for parts in (1, 2, 3, 4, 6, 12, 20, 30, 60)),
    ):
        return {}
    daily = reading.step == DAY
    bars = reading.bars.filter(pl.col("ts") > pl.col("ts").max() - (730 if daily else 90) * DAY)
    if daily and bars["ts"].dt.weekday().eq(6).mean() > 0.1:  # type: ignore[operator]
        return {"calendar": "24/7", "asset_class": "crypto"}
    candidates = [name for name, kind in _CANDIDATES.items() if not daily or kind == guess.asset_class == "equity"]
    scores = {}
    for name in dict.fromkeys([guess.calendar, *candidates]):
        scores[name] = max(_fits(bars, name, reading.step), key=lambda fit: fit[1])
        if scores[name][1] >= (0.99 if daily else 0.97):
            break
    name = max(scores, key=lambda name: scores[name][1] + (0.015 if name == guess.calendar else 0))
    if name == guess.calendar or scores[name][1] < 0.85:
        return {"calendar": scores[guess.calendar][0]}
    return {"calendar": scores[name][0], "asset_class": _CANDIDATES[name]}


def _fits(bars: pl.DataFrame, calendar: str, step: timedelta) -> list[tuple[str, float]]:
    """Shared closes over all closes, for the calendar as it is and with its hourly grid moved to that of the bars."""
    minute = min(bars["ts"].dt.minute().mode())
    moved = [f"{calendar.partition('@')[0]}@{minute:02}"] if step == HOUR else []
    fits = []
    for name in [calendar, *moved]:
        actual = set(with_close_times(bars, name, timeframe_of(step))["closed_at"].to_physical())
        expected = set(slots_around(bars, name, timeframe_of(step))["closed_at"].to_physical())
        fits.append((name, len(actual & expected) / len(actual | expected)))
    return fits

"""Read a pool's settings and prices out of the store."""

import json
from datetime import datetime
from pathlib import Path

import polars as pl

from foldcast.config.base import validate
from foldcast.config.data import Instrument
from foldcast.config.pools import CASH, DAY, PoolSettings
from foldcast.config.settings import Settings
from foldcast.errors import ConfigError, DataError
from foldcast.market.calendars import bar_length, schedule
from foldcast.market.origins import LONGEST_CLOSURE
from foldcast.pools.custom import located
from foldcast.pools.prices import EPOCH, MINUTE, Prices, grid_prices, with_forecasts
from foldcast.pools.schedule import LATE_START
from foldcast.pools.symbols import default_symbols, resolve
from foldcast.stack.trading import BAND
from foldcast.store.database import Store

DEFAULT_POOL = "momentum"


def declared(store: Store, settings: Settings) -> dict[str, PoolSettings]:
    """The pools of foldcast.toml and those saved by `foldcast pool`, with their symbols and bars settled."""
    saved = store.query("SELECT pool, settings FROM saved_pools ORDER BY pool").iter_rows()
    pools = {name: validate(PoolSettings, json.loads(text), f"saved pool {name}") for name, text in saved}
    own = {DEFAULT_POOL: PoolSettings()} if settings.pools is None else settings.pools
    has_symbols = bool(default_symbols(settings.symbols, ()))
    pools |= {name: settle(store, settings, pool) for name, pool in own.items() if pool.symbols or has_symbols}
    return {name: located(pool, _root(store)) for name, pool in pools.items()}


def settle(store: Store, settings: Settings, pool: PoolSettings) -> PoolSettings:
    """Name the workspace's own symbols, and choose the size of bar."""
    series = store.query(
        "SELECT symbol, timeframe, min(closed_at) AS first, max(closed_at) AS last FROM bars GROUP BY ALL"
    )
    symbols = tuple(resolve(token, {*settings.symbols, *series["symbol"]}) for token in pool.symbols)
    listed = set(series.filter(pl.col("first") <= settings.forecast.start)["symbol"])
    symbols = symbols or default_symbols(settings.symbols, listed)
    priced = [symbol for symbol in symbols if symbol != CASH]
    forecast = [settings.symbols[symbol].timeframe for symbol in priced if symbol in settings.symbols]
    bar = pool.bar or _finest(series.filter(pl.col("symbol").is_in(priced)), pool, len(priced))
    values = pool.model_dump(exclude_unset=True) | {"symbols": symbols}
    return validate(PoolSettings, values | {"bar": bar or max(forecast, key=bar_length, default="1d")}, "pool")


def _finest(series: pl.DataFrame, pool: PoolSettings, assets: int) -> str | None:
    """For a pool with dates: the shortest bar that all its symbols have throughout them."""
    if not (pool.start and pool.end):
        return None
    covering = series.filter(pl.col("first") <= pool.start + LATE_START, pl.col("last") >= pool.end - LATE_START)
    shared = covering.group_by("timeframe").len().filter(len=assets)["timeframe"]
    return min(shared, key=bar_length, default=None)


def _root(store: Store) -> Path:
    """The workspace's folder, which holds the snapshot and the working database's folder."""
    path = store.scalar("SELECT path FROM duckdb_databases() WHERE database_name = current_database()")
    folder = Path(path or "").parent
    return folder if (folder / "foldcast.toml").exists() else folder.parent


def load_prices(store: Store, pool: PoolSettings, instruments: dict[str, Instrument], as_of: datetime) -> Prices:
    """A settled pool's prices as known at `as_of`, with the served forecasts if its rule may read them."""
    minutes = bar_length(pool.bar or "1d") // MINUTE
    if DAY % minutes or pool.chunk_minutes % minutes:
        raise ConfigError(f"bars of {pool.bar} must divide a day, and chunk_minutes = {pool.chunk_minutes}")
    priced = [symbol for symbol in pool.symbols if symbol != CASH]
    closes = all(symbol in instruments and instruments[symbol].calendar != "24/7" for symbol in priced)
    with store.as_of(as_of):
        bars = pl.concat([_closes(store, symbol, minutes, instruments.get(symbol)) for symbol in priced])
        due = _next_close(bars, [instruments[symbol] for symbol in priced if symbol in instruments])
        prices = grid_prices(bars, pool.symbols, minutes, as_of, market_closes=closes, next_close=due)
        return with_forecasts(prices, _served(store)) if pool.base_rule == "forecast" or pool.rule_source else prices


def _next_close(bars: pl.DataFrame, instruments: list[Instrument]) -> datetime:
    """When the calendars expect the first bar after the newest."""
    if bars.is_empty():
        return EPOCH
    newest = bars["closed_at"].sort()[-1]
    markets = {(item.calendar, item.timeframe) for item in instruments}
    due = (schedule(*market, newest, newest + LONGEST_CLOSURE)["closed_at"] for market in markets)
    return min((closes[0] for closes in due if len(closes)), default=EPOCH)


def _closes(store: Store, symbol: str, minutes: int, instrument: Instrument | None) -> pl.DataFrame:
    """From the symbol's forecast bars if they are short enough, else from its longest that are."""
    stored = store.query("SELECT DISTINCT timeframe FROM bars WHERE symbol = $s", s=symbol)["timeframe"]
    usable = [timeframe for timeframe in stored if bar_length(timeframe) <= minutes * MINUTE]
    if len(stored) and not usable:
        raise DataError(f"{symbol} has only bars of {', '.join(sorted(stored))}: set the pool's `bar` to one of those")
    own = instrument and instrument.timeframe
    timeframe = own if own in usable else max(usable, key=bar_length, default="")
    return store.query(
        "SELECT symbol, closed_at, close FROM bars WHERE symbol = $s AND timeframe = $t", s=symbol, t=timeframe
    )


def _served(store: Store) -> pl.DataFrame:
    """Forecasts from the newest bar are left out: which of those exist depends on when runs were made."""
    return store.query(
        f"""
        SELECT symbol, origin_ts, target_ts, {BAND} * ln(p50 / last_close) / ln(p90 / p10) AS score
        FROM served_forecasts WHERE horizon = '1d' AND origin_kind <> 'latest' AND p10 > 0 AND p90 > p10
        """
    )

"""Evidence that nothing sees the future: markets that differ only after a cut must give the same rows up to it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from foldcast.config.settings import Settings
from foldcast.errors import DataError
from foldcast.market.columns import PRICES
from foldcast.market.history import History
from foldcast.stages import Stage
from foldcast.store.database import Store

BEFORE, AFTER = timedelta(days=200), timedelta(days=40)
LARGEST_HONEST_CORRELATION, FEWEST_ROWS = 0.9, 50
_NOT_NEWEST = "origin_kind <> 'latest'"
_FORECAST = "symbol, model_name, horizon, origin_ts, target_ts, p10, p50, p90"
_VERSIONS = "SELECT model_name, model_version, trained_through, promoted FROM models WHERE checksum IS NOT NULL"

# What each stage has decided. Read as of the cut, the views hide whatever came later.
DECISIONS: dict[Stage, dict[str, str]] = {
    "ingest": {"bars": "FROM bars", "releases": "FROM releases"},
    "train": {"model versions": _VERSIONS},
    "forecast": {
        "model versions": _VERSIONS,
        "forecasts": f"SELECT {_FORECAST}, sigma, event_context FROM ml_predictions WHERE {_NOT_NEWEST}",
    },
    "label": {
        "labels": f"SELECT symbol, model_name, horizon, origin_ts, y FROM signal_evaluations WHERE {_NOT_NEWEST}"
    },
    "stack": {
        "blends": f"SELECT {_FORECAST}, meta_confidence, meta_weights FROM ml_predictions WHERE {_NOT_NEWEST}",
        "served forecasts": f"SELECT {_FORECAST} FROM served_forecasts WHERE {_NOT_NEWEST}",
        "positions": f"SELECT symbol, model_name, horizon, origin_ts, position FROM positions WHERE {_NOT_NEWEST}",
        "promotions": "FROM promotions",
    },
    "pools": {"pool weights": "SELECT pool, symbol, ts, weight FROM pool_weights", "promotions": "FROM promotions"},
    "evaluate": {
        "choices": "SELECT study, test_start, params FROM folds",
        "trials": "SELECT study, data_through, number, params, objective FROM trials",
        "outer returns": "SELECT study, date, market, net FROM outer_return_records WHERE known_at <= as_of()",
    },
}


@dataclass(frozen=True)
class Check:
    stage: Stage
    subject: str
    rows: int
    leak: str | None = None


@dataclass(frozen=True)
class Replay:
    history: History
    settings: Settings
    cut: datetime


def sample(history: History, settings: Settings, symbols: list[str], cut: datetime | None) -> Replay:
    """A few symbols, over some months either side of the cut, under the user's own settings."""
    chosen = symbols or _default_symbols(history)
    last = min(_last_close(history, symbol) or settings.forecast.start for symbol in chosen)
    start = settings.forecast.start
    # Off any refit time and on no bar's close, so that batches, periods and blocks all straddle it.
    cut = cut or (last - min(AFTER, (last - start) / 4)).replace(hour=15, minute=45, second=0, microsecond=0)
    if not start < cut < last:
        raise DataError(f"the audit needs bars of {', '.join(chosen)} on both sides of a time after {start:%Y-%m-%d}")
    first = max(start, (cut - BEFORE).replace(day=1, hour=0, minute=0, second=0, microsecond=0))
    pooled = [symbol for pool in (settings.pools or {}).values() for symbol in pool.symbols]
    kept = history.at(cut + AFTER).only([*chosen, *pooled])
    kept.instruments = {
        name: item.model_copy(update={"forecast": name in chosen}) for name, item in kept.instruments.items()
    }
    changes = {
        "forecast": settings.forecast.model_copy(update={"start": first}),
        "evaluation": settings.evaluation.model_copy(update={"reserve_days": 0, "block": "month"}),
        "notify": type(settings.notify)(),
    }
    return Replay(kept.at(last), settings.model_copy(update=changes), cut)


def _last_close(history: History, symbol: str) -> datetime | None:
    return history.bars(symbol).select(pl.col("closed_at").max()).item()


def _default_symbols(history: History) -> list[str]:
    """The most current symbol of each class."""
    closes = {symbol: close for symbol in history.symbols() if (close := _last_close(history, symbol))}
    if not closes:
        raise DataError("there are no bars to audit: run the pipeline first")
    return sorted(
        {history.instruments[symbol].asset_class: symbol for symbol in sorted(closes, key=closes.__getitem__)}.values()
    )


def corrupted(history: History, cut: datetime) -> History:
    """Valid nonsense after the cut. Only what was planned, the times of bars and of releases, stays."""
    rng, bars = np.random.default_rng(0), {}
    for symbol in history.instruments:
        rows, later = history.bars(symbol), pl.col("closed_at") > cut
        noise = pl.Series(np.exp(rng.normal(0.2, 0.03, rows.height)))
        bars[symbol] = rows.with_columns(pl.col(*PRICES, "volume") * pl.when(later).then(noise).otherwise(1.0))
    figures = pl.col("actual", "forecast", "previous")
    later = pl.col("ts") > cut
    releases = history.releases.remove(later & ~pl.col("scheduled")).with_columns(
        figures * (1 - 8 * later.cast(pl.Int8))
    )
    return History(history.instruments, bars, releases, history.as_of)


def compare(stage: Stage, original: Store, variants: dict[str, Store]) -> list[Check]:
    """Check a stage's decisions in each variant against the original's. All stores are cut at the same instant."""
    checks = []
    for subject, sql in DECISIONS[stage].items():
        rows = original.query(sql)
        leaks = (_difference(name, rows, store.query(sql)) for name, store in variants.items())
        checks.append(Check(stage, subject, rows.height, next(filter(None, leaks), None)))
    return checks


def _difference(variant: str, original: pl.DataFrame, other: pl.DataFrame) -> str | None:
    changed = pl.concat(
        first.join(second, first.columns, "anti", nulls_equal=True)
        for first, second in [(original, other), (other, original)]
    )
    if changed.is_empty():
        return None
    names = next(
        (f" in {', '.join(changed[key].unique().sort())}" for key in ("model_name", "pool", "study") if key in changed),
        "",
    )
    return f"rows from before the cut change{names} when the later data is {variant}"


def too_good(store: Store) -> Check:
    """A member that reads the future from outside the workspace is beyond a replay, but not beyond belief."""
    rows = store.query(
        "SELECT model_name, count(*) AS rows, corr(q50, y) AS correlation FROM signal_evaluations "
        "WHERE NOT in_sample GROUP BY model_name, horizon"
    )
    suspects = rows.filter(
        pl.col("rows") >= FEWEST_ROWS, pl.col("correlation").fill_nan(0) > LARGEST_HONEST_CORRELATION
    )
    names = ", ".join(suspects["model_name"].unique().sort())
    leak = f"the median of {names} all but equals the outcome" if names else None
    return Check("forecast", "plausibility of stored forecasts", int(rows["rows"].sum()), leak)

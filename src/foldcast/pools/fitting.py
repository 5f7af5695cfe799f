"""Fit on the past and score on a later span, or fit and save."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import polars as pl

from foldcast.config.pools import PoolSettings
from foldcast.errors import ConfigError
from foldcast.pools.files import save_fit
from foldcast.pools.prices import Prices
from foldcast.pools.replay import Leg, replay
from foldcast.pools.schedule import Refit
from foldcast.pools.training import train


def fit_and_score(
    settings: PoolSettings, prices: Prices, through: datetime, test_start: datetime, test_end: datetime
) -> pl.DataFrame:
    """`Track.days` of a pool trained on the `train_days` before `through`, and opened at `test_start`."""
    if test_start < through:
        raise ConfigError(f"a pool trained through {through} cannot be tested from {test_start}")
    fit = train(Refit.through(settings, prices, through))
    return replay([Leg(test_start, settings, fit.params)], prices.until(test_end)).days


def fit_to_file(refit: Refit, path: Path, checkpoint: Path, advance: Callable[[float], None] = lambda _: None) -> None:
    started = time.perf_counter()
    fit = train(refit, checkpoint=checkpoint, advance=advance)
    save_fit(path, fit.params, score=fit.score, updates=len(fit.history), seconds=time.perf_counter() - started)
    checkpoint.unlink(missing_ok=True)

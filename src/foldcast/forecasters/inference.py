"""Run one member on one batch, and accept only finite quantiles of the right shape."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from foldcast.errors import ModelError
from foldcast.forecasters.plan import Batch
from foldcast.forecasters.protocol import Forecaster, Member, TrainedMember
from foldcast.market.origins import horizons

KEPT_LOADED = 8
LARGEST_LOG_RETURN = 100
_loaded: OrderedDict[str, Forecaster] = OrderedDict()
_lock = threading.Lock()


def loaded(member: Member, folder: Path | None, key: str) -> Forecaster:
    """The member, ready to forecast. A worker keeps the last few versions, so that weights load once."""
    with _lock:
        if key not in _loaded:
            _loaded[key] = cast(TrainedMember, member).load(folder) if folder else cast(Forecaster, member)
        _loaded.move_to_end(key)
        if len(_loaded) > KEPT_LOADED:
            _loaded.popitem(last=False)
        return _loaded[key]


def predict(forecaster: Forecaster, batch: Batch, context: int) -> pl.DataFrame:
    """One row for each origin and horizon, with p10, p50 and p90 as prices."""
    names = horizons(batch.history.instruments[batch.symbol].timeframe)
    quantiles = np.asarray(forecaster.forecast(batch.windows(context)), dtype=np.float64)
    if quantiles.shape != (expected := (batch.origins.height, len(names), 3)):
        raise ModelError(f"it returned shape {quantiles.shape}, where [window, horizon, 3] is {expected}")
    if not (sound := (np.abs(quantiles) < LARGEST_LOG_RETURN).all(axis=(1, 2))).all():
        origin = batch.origins["origin_ts"][int(sound.argmin())]
        raise ModelError(f"it returned NaN, or values too large to be log returns, at {origin:%Y-%m-%d %H:%M}")
    prices = batch.origins["last_close"].to_numpy()[:, None, None] * np.exp(np.sort(quantiles))
    rows = batch.origins.select("origin_ts", "input_key", horizon=pl.lit(list(names))).explode("horizon")
    return rows.hstack(pl.DataFrame(prices.reshape(-1, 3), schema=["p10", "p50", "p90"], orient="row"))

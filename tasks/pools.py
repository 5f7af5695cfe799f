"""Fit a pool, and run it through time."""

from datetime import datetime
from pathlib import Path

from foldcast.config.pools import PoolSettings
from foldcast.pools.history import Arrays
from foldcast.pools.prices import Prices
from foldcast.pools.schedule import Refit
from foldcast.tasks.base import compute_task


@compute_task
def fit_pool(folder: Path, refit: Refit, checkpoint: Path) -> None:
    """Train a pool on one span."""
    from foldcast.pools.fitting import fit_to_file

    fit_to_file(refit, folder / "fit.safetensors", checkpoint)


@compute_task
def replay_pool(folder: Path, legs: list[tuple[datetime, PoolSettings, Arrays]], prices: Prices) -> None:
    """Work out a pool's weights and value, each day with the parameters in force then."""
    from foldcast.pools.replay import Leg, replay

    track = replay([Leg(*leg) for leg in legs], prices)
    track.weights.write_parquet(folder / "weights.parquet")
    track.days.write_parquet(folder / "days.parquet")

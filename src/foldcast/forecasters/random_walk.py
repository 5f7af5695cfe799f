"""The baseline: no drift, and normal quantiles of exponentially weighted volatility."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldcast.forecasters.protocol import Member, Window
from foldcast.keys import code_digest

NORMAL = np.array([-1.2815515655446004, 0.0, 1.2815515655446004])
DECAY = 0.94
MIN_SIGMA = 1e-8


def trailing_sigma() -> pl.Expr:
    """The volatility of one bar's log return, as known at each bar's close: the unit of every score."""
    return (pl.col("close").log().diff() ** 2).ewm_mean(alpha=1 - DECAY).sqrt().clip(MIN_SIGMA)


class RandomWalk(Member):
    batch = 2048

    def identity(self) -> Any:
        return code_digest("forecasters/random_walk.py")

    def forecast(self, windows: Sequence[Window]) -> np.ndarray:
        sigma = np.array([window.bars.select(trailing_sigma().last()).item() for window in windows])
        steps = np.array([window.steps for window in windows])
        return (sigma[:, None] * np.sqrt(steps))[..., None] * NORMAL

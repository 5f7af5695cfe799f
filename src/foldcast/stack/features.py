"""What the two heads see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from foldcast.config.base import AssetClass
from foldcast.stack.table import columns, with_models

REGIMES = pl.Enum(["ranging", "trending", "volatile"])


@dataclass(frozen=True)
class Regimes:
    """Volatile above one cut-off of turbulence; else trending above one of the trend's size; else ranging."""

    turbulence: float = 1.1
    trend: float = 1.0

    @classmethod
    def of(cls, past: pl.DataFrame) -> "Regimes":
        """The cut-offs that split `past` into thirds."""
        states = past.select("turbulence", pl.col("trend").abs()).drop_nulls().to_numpy()
        if not len(states):
            return cls()
        turbulence = float(np.quantile(states[:, 0], 2 / 3))
        return cls(turbulence, float(np.median(states[states[:, 0] <= turbulence, 1])))

    def flag(self) -> pl.Expr:
        calm = pl.when(pl.col("trend").abs() > self.trend).then(pl.lit("trending")).otherwise(pl.lit("ranging"))
        flag = pl.when(pl.col("turbulence") > self.turbulence).then(pl.lit("volatile")).otherwise(calm)
        return flag.cast(REGIMES).alias("regime")


def disagreement(members: Sequence[str]) -> pl.Expr:
    """The distance from the lowest median to the highest, in volatility units."""
    medians = [columns(member)[1] for member in members]
    return (pl.max_horizontal(medians) - pl.min_horizontal(medians)).alias("disagreement")


def features(table: pl.DataFrame, members: Sequence[str], regimes: Regimes, classic: bool) -> np.ndarray:
    bands = [[pl.col(name) for name in columns(member)] for member in members]
    medians = [median for _, median, _ in bands]
    chosen = [
        *medians,
        *(high - low for low, _, high in bands),
        regimes.flag().to_physical(),
        pl.col("event"),
        pl.col("asset_class").cast(pl.Enum(get_args(AssetClass))).to_physical(),
    ]
    if not classic:
        consensus = pl.mean_horizontal(medians)
        chosen += [consensus, consensus.abs(), disagreement(members)]
        chosen += [pl.col("trend"), pl.col("trend").abs(), pl.col("turbulence")]
    named = [feature.cast(pl.Float64).alias(str(index)) for index, feature in enumerate(chosen)]
    return with_models(table, members).select(named).to_numpy(order="c")

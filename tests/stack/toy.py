"""Wide tables whose best member in each regime is known."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from foldcast.forecasters.random_walk import NORMAL
from foldcast.stack.table import columns

START = datetime(2024, 1, 1, tzinfo=UTC)
MEMBERS = ("trend", "range", "storm")


def toy_table(rows=1500, signal=1.0, seed=0, hours=5, ahead=24):
    """Each member knows the mean and deviation in its own regime, and is wrong about both in the others."""
    rng = np.random.default_rng(seed)
    regime = rng.integers(3, size=rows)
    mean, deviation = signal * rng.normal(size=rows) * (regime < 2), np.where(regime == 2, 2.0, 0.7)
    y = mean + deviation * rng.normal(size=rows)
    quantiles = {"random-walk": np.tile(NORMAL, (rows, 1))}
    for index, member in enumerate(MEMBERS):
        right, wrong = mean[:, None] + deviation[:, None] * NORMAL, 0.5 * rng.normal(size=(rows, 1)) + NORMAL
        quantiles[member] = np.where((regime == index)[:, None], right, wrong)
    return pl.DataFrame(
        {
            "origin_ts": [START + timedelta(hours=hours * row) for row in range(rows)],
            "y": y,
            "tradable_return": np.expm1(0.02 * y),
            "trend": np.where(regime == 0, 3.0, 0.0) + 0.2 * rng.normal(size=rows),
            "turbulence": np.where(regime == 2, 2.0, 1.0) + 0.1 * rng.normal(size=rows),
            "event": rng.random(rows) < 0.1,
            **{name: q[:, level] for model, q in quantiles.items() for level, name in enumerate(columns(model))},
        }
    ).with_columns(
        symbol=pl.lit("A"),
        asset_class=pl.lit("crypto"),
        horizon=pl.lit("1d"),
        origin_kind=pl.lit("grid"),
        event_context=pl.lit('{"releases": []}'),
        steps=ahead,
        sigma=0.02,
        last_close=100.0,
        target_ts=pl.col("origin_ts") + timedelta(hours=ahead),
        known_at=pl.col("origin_ts") + timedelta(hours=ahead),
    )

"""A made-up table in Numerai's layout, with a known signal: for trying a sweep without an account."""

from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

GROUP_ROWS = 100_000


def write_planted(
    path: Path | str, *, eras: int = 60, rows: int = 200, features: int = 30, signal: float = 0.3, live: bool = True
) -> None:
    """Write `eras` eras of `rows` rows each, the last 30% for validation, and then one `live` era.

    `signal` is the correlation of the target, before it is cut into five values, with a function of ten features.
    """
    generator = np.random.default_rng(0)
    numbers = np.arange((eras + live) * rows)
    groups = (
        _rows(numbers[start : start + GROUP_ROWS], rows, eras, features, signal, generator).to_arrow()
        for start in range(0, len(numbers), GROUP_ROWS)
    )
    first = next(groups)
    with pq.ParquetWriter(path, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _rows(
    numbers: np.ndarray, rows: int, eras: int, features: int, signal: float, generator: np.random.Generator
) -> pl.DataFrame:
    values = generator.integers(0, 5, (features, len(numbers)), dtype=np.int8)
    drivers = (values[:10] - 2) / np.sqrt(2)
    cause = (drivers.sum(axis=0) + drivers[0] * drivers[-1]) / np.sqrt(len(drivers) + 1)
    latent = signal * cause + np.sqrt(1 - signal**2) * generator.standard_normal(len(numbers))
    era, live = pl.col("number") // rows + 1, pl.col("number") >= eras * rows
    # Numerai's five targets hold 5%, 20%, 50%, 20% and 5% of the rows.
    frame = pl.DataFrame({"number": numbers, "level": np.searchsorted([-1.645, -0.674, 0.674, 1.645], latent)})
    later = pl.when(live).then(pl.lit("live")).otherwise(pl.lit("validation"))
    return frame.select(
        id=pl.format("n{}", "number"),
        era=era.cast(pl.String).str.zfill(4),
        data_type=pl.when(era <= eras * 7 // 10).then(pl.lit("train")).otherwise(later),
        target=pl.when(~live).then(pl.col("level") / 4).cast(pl.Float32),
    ).hstack([pl.Series(f"feature_{index}", column) for index, column in enumerate(values)])

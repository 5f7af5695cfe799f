"""Rows grouped in eras, with int8 features and a chronological split."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from foldcast.errors import DataError
from foldcast.keys import digest

log = logging.getLogger(__name__)
CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Split:
    """Row numbers, oldest era first. Models learn on `train` and are chosen on `validation`, never on `holdout`."""

    train: np.ndarray
    validation: np.ndarray
    holdout: np.ndarray
    purged_eras: int


@dataclass(frozen=True)
class EraTable:
    """`rows` has `id`, `era` and `target`, a row for each of `features`. Dated eras add `origin_ts` and `known_at`."""

    features: np.ndarray
    names: list[str]
    rows: pl.DataFrame
    split: Split

    @cached_property
    def target(self) -> np.ndarray:
        return self.rows["target"].to_numpy()

    @cached_property
    def unlabelled(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.target))

    @cached_property
    def missing_targets(self) -> int:
        """Rows without a target in eras where other rows have one."""
        return self.rows.select((pl.col("target").is_null() & (pl.col("target").count().over("era") > 0)).sum()).item()

    @cached_property
    def key(self) -> str:
        """A key for the three parts. New rows to predict do not change it."""
        parts = self.split.train, self.split.validation, self.split.holdout
        labels = [(self.target[part], self.rows["era"].gather(part).rle().struct.unnest().rows()) for part in parts]
        return digest(self.names, labels, [digest(chunk) for part in parts for chunk in self.chunks(part)])

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The features of `rows`, a thousand at a time, so that the table is never copied whole."""
        for start in range(0, len(rows), CHUNK_ROWS):
            yield self.features[rows[start : start + CHUNK_ROWS]]

    def beside(self, rows: np.ndarray, prediction: np.ndarray) -> pl.DataFrame:
        """The `era` and `target` of `rows`, with their `prediction`."""
        return self.rows.select("era", "target")[rows].with_columns(prediction=prediction)

    def span(self, *parts: np.ndarray) -> tuple[datetime, datetime] | None:
        """From these rows' first origin until their last target was known. None where eras have no dates."""
        if "known_at" not in self.rows:
            return None
        return self.rows[np.concatenate(parts)].select(pl.col("origin_ts").min(), pl.col("known_at").max()).row(0)


def split_eras(rows: pl.DataFrame, purge: int = 0) -> Split:
    """Cut the labelled eras into three parts, each of whose targets were all known before the next part began.

    Dated eras are purged by `known_at`. An undated era's target is taken to overlap the next `purge` eras.
    """
    labelled = rows.with_row_index("row").filter(pl.col("target").is_not_null())
    eras = _timeline(labelled, purge)
    validation_start, holdout_start = _boundaries(eras, purge)
    parts = [_before(eras, 0, validation_start), _before(eras, validation_start, holdout_start), eras[holdout_start:]]
    if parts[0].is_empty() or parts[1].height < 2 or parts[2].height < 2:
        raise DataError(
            f"{eras.height} eras with a target are too few for training, validation and a holdout, with the "
            "overlapping eras purged between them: give more data, or a smaller --purge if targets do not overlap"
        )
    train, validation, holdout = (part["row"].explode().to_numpy().astype(np.int64) for part in parts)
    return Split(train, validation, holdout, eras.height - sum(part.height for part in parts))


def _timeline(labelled: pl.DataFrame, purge: int) -> pl.DataFrame:
    """One row an era, oldest first: its rows, its data type, when it began and when its targets were known."""
    dated = "known_at" in labelled
    times = [pl.col("origin_ts").min(), pl.col("known_at").max()] if dated else []
    kind = pl.col("data_type").first() if "data_type" in labelled else pl.lit("train").alias("data_type")
    eras = labelled.group_by("era").agg("row", kind, *times)
    labels = eras["era"].to_list()
    eras = eras[sorted(range(eras.height), key=lambda index: _natural(labels[index]))]
    position = pl.int_range(eras.height)
    return eras if dated else eras.with_columns(origin_ts=position, known_at=position + purge)


def _natural(era: str) -> list[str | int]:
    """Orders `era9` before `era10`."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", era))]


def _boundaries(eras: pl.DataFrame, purge: int) -> tuple[int, int]:
    """Where validation and the holdout start. The holdout is the `test` eras, or the last third of the later ones."""
    kinds = eras["data_type"].to_list()
    first = next((index for index, kind in enumerate(kinds) if kind != "train"), len(kinds) * 6 // 10)
    marked = set(kinds) != {"train"}
    if marked and "train" in kinds[first:]:
        raise DataError(
            f"era {eras['era'][first]} is marked {kinds[first]}, but train eras follow it: correct data_type"
        )
    if first == 0:
        first, marked = len(kinds) * 6 // 10, False
    holdout = kinds.index("test") if "test" in kinds[first:] else len(kinds) - max((len(kinds) - first) // 3, 2)
    validation = min(first, holdout - purge - max((holdout - first) // 3, 2))
    if marked and 0 < validation < first:
        log.warning("The validation eras are few, so the last %d train eras join them", first - validation)
    return max(validation, 0), max(holdout, 0)


def _before(eras: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    """The eras from `start` to `end` whose targets were known before era `end` began."""
    return eras[start:end].filter(pl.col("known_at") < pl.lit(eras["origin_ts"][end:]).min())

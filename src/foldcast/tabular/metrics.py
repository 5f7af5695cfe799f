"""Correlation between predictions and targets within each era, and its summaries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

FEW_LEVELS = 8


@dataclass(frozen=True)
class EraScores:
    """`by_era` has `era`, `rows` (those with a target) and `corr`, which is null where it is undefined."""

    by_era: pl.DataFrame
    missing_targets: int

    @property
    def constant_eras(self) -> int:
        """Eras left out because their targets, or their predictions, are all equal."""
        return self.by_era.filter(pl.col("corr").is_null() & (pl.col("rows") > 0)).height

    @property
    def defined(self) -> dict[str, float]:
        return dict(self.by_era.drop_nulls().select("era", "corr").rows())

    @property
    def mean(self) -> float | None:
        return self.by_era.select(pl.col("corr").mean()).item()

    @property
    def sharpe(self) -> float | None:
        """The mean over the sample deviation across eras. It is not a trading Sharpe ratio."""
        deviation = self.by_era.select(pl.col("corr").std()).item()
        return self.mean / deviation if deviation and deviation > 1e-12 else None


def spearman(rows: pl.DataFrame) -> EraScores:
    """Spearman's correlation in each era of a frame with `era`, `prediction` and `target`."""
    return _score(rows, lambda prediction, target: (_centred_ranks(prediction), _target_ranks(target)))


def numerai_corr(rows: pl.DataFrame) -> EraScores:
    """Numerai's correlation: normal scores of the ranks against the centred target, both to the power 1.5."""
    from scipy.special import ndtri

    def transform(prediction: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        normal = ndtri(_centred_ranks(prediction) / len(prediction) + 0.5)
        return _stress_tails(normal), _stress_tails(target - target.mean(dtype=np.float64))

    return _score(rows, transform)


def _score(rows: pl.DataFrame, transform: Callable[..., tuple[np.ndarray, np.ndarray]]) -> EraScores:
    """`transform` turns an era's predictions and targets into two centred vectors."""
    rows, runs = _gather_eras(rows.select("era", "prediction", "target"))
    counts, correlations = [], []
    for prediction, target in _labelled_pairs(rows, runs["len"]):
        counts.append(len(target))
        # The range of a vector that holds NaN is NaN, so such an era is undefined too.
        defined = len(target) > 1 and target.max() > target.min() and prediction.max() > prediction.min()
        correlations.append(_cosine(*transform(prediction, target)) if defined else None)
    by_era = pl.DataFrame({"era": runs["value"], "rows": counts, "corr": pl.Series(correlations, dtype=pl.Float64)})
    return EraScores(by_era, rows.height - sum(counts))


def _gather_eras(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with each era in one run, and the runs. Rows that already lie so are not moved."""
    runs = rows["era"].rle().struct.unnest()
    return (rows, runs) if runs["value"].n_unique() == runs.height else _gather_eras(rows.sort("era"))


def _labelled_pairs(rows: pl.DataFrame, lengths: pl.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    predictions, targets = rows["prediction"].to_numpy(), rows["target"].to_numpy()
    for start, end in pairwise([0, *lengths.cum_sum()]):
        prediction, target = predictions[start:end], targets[start:end]
        known = np.isfinite(target)
        yield (prediction, target) if known.all() else (prediction[known], target[known])


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks less their mean. Equal values share their average rank."""
    size = len(values)
    order = values.argsort()
    ordered = values[order]
    changes = ordered[1:] != ordered[:-1]
    ranks = np.empty(size)
    if changes.all():
        ranks[order] = np.arange((1 - size) / 2, size / 2)
    else:
        edges, shared = _ties(changes)
        ranks[order] = shared.repeat(np.diff(edges))
    return ranks


def _target_ranks(values: np.ndarray) -> np.ndarray:
    """The same ranks. Numerai's targets take five values, and a pass for each is quicker than an argsort."""
    ordered = np.sort(values)
    edges, shared = _ties(ordered[1:] != ordered[:-1])
    if len(shared) > FEW_LEVELS:
        return _centred_ranks(values)
    return shared.take((values >= ordered[edges[1:-1], None]).view(np.uint8).sum(axis=0, dtype=np.uint8))


def _ties(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the runs of equal sorted values, and each run's centred rank."""
    edges = np.concatenate(([0], changes.nonzero()[0] + 1, [len(changes) + 1]))
    return edges, (edges[:-1] + edges[1:] - edges[-1]) / 2


def _stress_tails(values: np.ndarray) -> np.ndarray:
    powered = values * np.sqrt(np.abs(values))
    return powered - powered.mean()


def _cosine(left: np.ndarray, right: np.ndarray) -> float:
    return float(left @ right / np.sqrt((left @ left) * (right @ right)))

"""The probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu)."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from foldcast.errors import DataError

CELLS_AT_ONCE = 2_000_000


def overfitting_probability(returns: ArrayLike, blocks: int = 16) -> float:
    """How often the trial with the best Sharpe ratio on half the blocks ranks no higher than the median on the rest.

    `returns` is shaped [date, trial]. Trials that tie share their mean rank, and the median itself counts.
    """
    values = np.asarray(returns, float)
    if blocks < 2 or blocks % 2 or values.ndim != 2 or len(values) < blocks or values.shape[1] < 2:
        raise DataError("overfitting needs two trials, an even number of blocks, and a date in each block")
    parts = np.array_split(values, blocks)
    sums = np.array([[np.full(part.shape[1], len(part)), part.sum(axis=0), (part**2).sum(axis=0)] for part in parts])
    chosen = np.array(list(combinations(range(blocks), blocks // 2)))
    halves = np.zeros((len(chosen), blocks))
    np.put_along_axis(halves, chosen, 1, axis=1)
    batches = np.array_split(halves, len(halves) * values.shape[1] // CELLS_AT_ONCE + 1)
    ranks = np.concatenate([_ranks(_sharpes(batch, sums), _sharpes(1 - batch, sums)) for batch in batches])
    return float(np.mean(ranks <= (values.shape[1] + 1) / 2))


def _sharpes(halves: np.ndarray, sums: np.ndarray) -> np.ndarray:
    count, total, squares = (halves @ sums[:, power] for power in range(3))
    mean = total / count
    return mean / np.sqrt(np.maximum(squares / count - mean**2, 1e-30))


def _ranks(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The rank outside, from 1 for the worst, of the trial that is best inside."""
    best = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    return (outside < best).sum(axis=1) + ((outside == best).sum(axis=1) + 1) / 2

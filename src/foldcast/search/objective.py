"""The selection objective: J = mean - lambda * deviation across folds - eta * turnover."""

import math
from collections.abc import Sequence

from foldcast.errors import ConfigError


def selection_score(
    mean: float, deviation: float, turnover: float, stability_penalty: float, turnover_penalty: float
) -> float:
    """J, in the unit of `mean` and `deviation`. `turnover_penalty` is in that unit for each unit of turnover."""
    if min(deviation, turnover, stability_penalty, turnover_penalty) < 0:
        raise ConfigError("the deviation, the turnover and both penalties must not be negative")
    return mean - stability_penalty * deviation - turnover_penalty * turnover


def mean_and_deviation(scores: Sequence[float]) -> tuple[float, float]:
    """The folds' mean score and its sample deviation, which is 0 for a single fold."""
    mean = sum(scores) / len(scores)
    return mean, math.dist(scores, [mean] * len(scores)) / math.sqrt(max(len(scores) - 1, 1))

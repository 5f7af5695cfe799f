"""W&B's distributions, as what the sampler draws and the value that a trial then gets."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from foldcast.config.search import Dimension
from foldcast.config.sweep import Parameter

_TAIL = 1e-9


def dimension(parameter: Parameter) -> Dimension:
    """Lists and whole numbers are drawn as they are. Anything else is drawn as a quantile."""
    if parameter.distribution == "int_uniform":
        return Dimension.model_validate({"low": int(parameter.min), "high": int(parameter.max)})
    if parameter.grid is not None:
        return Dimension.model_validate(parameter.grid)
    return Dimension.model_validate({"low": _TAIL, "high": 1 - _TAIL})


def decode(parameter: Parameter, drawn: Any) -> Any:
    if parameter.grid is not None:
        return drawn
    if parameter.probabilities:
        shares = np.cumsum(parameter.probabilities)
        return parameter.values[np.searchsorted(shares, drawn * shares[-1])]
    value = _quantile(parameter, drawn)
    if parameter.distribution.startswith("q_"):
        return round(round(value / parameter.q) * parameter.q, 15)
    return value


def _quantile(parameter: Parameter, share: float) -> float:
    low, high = parameter.min, parameter.max
    match parameter.distribution.removeprefix("q_"):
        case "uniform":
            return low + share * (high - low)
        case "log_uniform":  # the bounds are those of log(x)
            return math.exp(low + share * (high - low))
        case "inv_log_uniform":  # the bounds are those of log(1 / x)
            return math.exp(-high + share * (high - low))
        case "log_uniform_values" | "inv_log_uniform_values":  # log(1 / x) is uniform just when log(x) is
            return low * (high / low) ** share
        case "normal":
            return NormalDist(parameter.mu, parameter.sigma).inv_cdf(share)
        case _:  # log_normal
            return math.exp(min(NormalDist(parameter.mu, parameter.sigma).inv_cdf(share), 700))

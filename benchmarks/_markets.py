"""Simulated markets and a cheap stack, for running the real search and verdict hundreds of times."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import brentq
from scipy.signal import lfilter

from foldcast.config.search import Dimension
from foldcast.evaluation.sharpe import DAYS_A_YEAR
from foldcast.search.subject import Returns

START = datetime(2019, 1, 1, tzinfo=UTC)
SYMBOLS, MEMBERS, INDICATORS = 3, 3, 12
COST = 0.01  # of a round trip, in deviations of one outcome
DECLARED = {"indicator": 0, "memory": 4000, "sparsity": 0.5, "threshold": 0.3}
SPACE = {
    "indicator": Dimension(values=tuple(range(INDICATORS))),  # the one that joins the members
    "memory": Dimension(low=365, high=4000, log=True),  # days of labels in a fit
    "sparsity": Dimension(low=0.0, high=1.5),  # standard errors taken off each weight
    "threshold": Dimension(low=0.0, high=1.0),  # flat under this many deviations of the blend
}


class Market(NamedTuple):
    forecasts: np.ndarray  # [member or indicator, day, symbol]
    outcomes: np.ndarray  # [day, symbol], in units of volatility
    volatility: np.ndarray  # [day]


def simulate(seed, days: int, strength: float, overlap: bool, series: int = MEMBERS + INDICATORS) -> Market:
    """Outcomes with fat tails, clustered volatility and a correlation of one half between symbols.

    With `overlap`, each shares half its variance with the next day's. Only the first member can know anything.
    """
    rng = np.random.default_rng(seed)
    forecasts = _persistent(_correlated(rng.normal(size=(series, days, SYMBOLS + 1))), 0.8, axis=1)
    shocks = _correlated(rng.standard_t(5, size=(days + 1, SYMBOLS + 1)) * np.sqrt(3 / 5))
    noise = (shocks[:-1] + shocks[1:]) / np.sqrt(2) if overlap else shocks[1:]
    volatility = 0.01 * np.exp(0.3 * _persistent(rng.normal(size=days), 0.97, axis=0))
    return Market(np.ascontiguousarray(forecasts), noise + strength * forecasts[0], volatility)


def strength_for(sharpe: float, overlap: bool) -> float:
    """The strength that earns this annual Sharpe ratio after costs for one who knows the member and best threshold."""
    (signal,), noise, volatility = simulate(0, 500_000, 0.0, overlap, series=1)
    rules = []
    for threshold in np.linspace(0, 1, 11):
        held = np.sign(signal) * (np.abs(signal) > threshold) * volatility[:, None]
        luck = (held * noise).mean(axis=1)
        long_run = np.sqrt(luck.var() + 2 * np.mean(luck[1:] * luck[:-1]))
        rules.append(((held * signal).mean() / long_run, np.abs(held).mean() * COST / long_run))
    return brentq(lambda s: max(s * gain - cost for gain, cost in rules) * np.sqrt(DAYS_A_YEAR) - sharpe, 0, 1)


class LinearStack:
    """Weights each member by how well it did on earlier labels, and trades the sign of the blend."""

    def __init__(self, market: Market, cost: float) -> None:
        hits = np.einsum("mds,ds->md", market.forecasts, market.outcomes) / SYMBOLS
        self._arrays = (*market, np.pad(hits.cumsum(axis=1), ((0, 0), (1, 0))), cost)

    def returns(self, params, fold, seed) -> Returns:
        days = (fold.train_end - START).days, (fold.test_start - START).days, (fold.test_end - START).days
        series = _fit_and_trade(*self._arrays, *days, *(DECLARED | params).values())
        return Returns(fold.test_start.date(), series[0], series[1], series[2])

    def by_market(self, params, fold, seed) -> dict[str, Returns]:
        return {}


@njit
def _fit_and_trade(
    forecasts, outcomes, volatility, hits, cost, known, first, last, indicator, memory, sparsity, threshold
):
    used, since = np.append(np.arange(MEMBERS), MEMBERS + indicator), max(0, known - memory)
    scores = (hits[used, known] - hits[used, since]) / np.sqrt((known - since) / 2)
    weights = np.sign(scores) * np.maximum(np.abs(scores) - sparsity, 0)
    floor, series = threshold * np.sqrt((weights**2).sum()), np.zeros((3, last - first))
    for day in range(first, last):
        for symbol in range(SYMBOLS):
            blend = 0.0
            for member in range(len(used)):
                blend += weights[member] * forecasts[used[member], day, symbol]
            if abs(blend) > floor:
                series[0, day - first] += (np.sign(blend) * outcomes[day, symbol] - cost) * volatility[day] / SYMBOLS
                series[1, day - first] += cost * volatility[day] / SYMBOLS
                series[2, day - first] += 2 / SYMBOLS
    return series


def _correlated(draws: np.ndarray) -> np.ndarray:
    return (draws[..., :1] + draws[..., 1:]) / np.sqrt(2)


def _persistent(draws: np.ndarray, decay: float, axis: int) -> np.ndarray:
    return lfilter([np.sqrt(1 - decay**2)], [1, -decay], draws, axis=axis)

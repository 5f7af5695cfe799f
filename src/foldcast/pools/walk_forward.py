"""Walk-forward evaluation: train on each part of a span in turn, and test on the next."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import polars as pl
from jax import Array

from foldcast.config.pools import DAY, PoolSettings
from foldcast.errors import DataError
from foldcast.keys import digest
from foldcast.pools.history import Arrays
from foldcast.pools.objectives import YEAR
from foldcast.pools.parameters import BOUNDS, START
from foldcast.pools.pool import Market, Pool
from foldcast.pools.prices import Prices, round_down, round_up
from foldcast.pools.replay import Leg, replay
from foldcast.pools.rules import Parameters
from foldcast.pools.runtime import compiled, float64
from foldcast.pools.schedule import Refit
from foldcast.pools.simulation import Bouts
from foldcast.pools.training import Fit, Trainer, train

RISK = 0.05  # that the adjusted Sharpe ratio is not a lower bound
SIGN_DRAWS = 1000


@dataclass(frozen=True)
class Cycle:
    """Sharpe ratios, and the Rademacher complexity, are annualised from daily log returns."""

    train_start: datetime
    test_start: datetime
    test_end: datetime
    train_sharpe: float
    days: pl.DataFrame
    rademacher: float | None
    score: float
    seconds: float

    @property
    def figures(self) -> dict[str, float | None]:
        test, rademacher = log_sharpe(self.days["net_return"]), self.rademacher
        return {
            "train_sharpe": self.train_sharpe,
            "test_sharpe": test,
            "hold_sharpe": log_sharpe(self.days["hold_return"]),
            "efficiency": test / self.train_sharpe if self.train_sharpe > 0 else None,
            "rademacher": rademacher,
            "adjusted_sharpe": None if rademacher is None else adjusted_sharpe(test, rademacher, self.days.height),
        }


def boundaries(start: datetime, end: datetime, cycles: int) -> list[datetime]:
    """Midnights that cut the span into `cycles` + 1 equal parts. Odd days at its end are left out."""
    first = round_up(start, DAY)
    part = round_down(first + (end - first) / (cycles + 1), DAY) - first
    if part.days < 3:
        raise DataError(f"{start:%Y-%m-%d} to {end:%Y-%m-%d} is too short for {cycles} cycles: ask for fewer")
    return [first + index * part for index in range(cycles + 2)]


def walk_forward(
    settings: PoolSettings,
    prices: Prices,
    cuts: list[datetime],
    checkpoint: Callable[[str], Path | None] = lambda _: None,
    advance: Callable[[float], None] = lambda _: None,
) -> Iterator[Cycle]:
    """Each cycle starts from the parameters of the one before."""
    options, params, key = settings.walk_forward, None, ""
    for index in range(len(cuts) - 2):
        started, (start, end, test_end) = time.perf_counter(), cuts[index : index + 3]
        refit = Refit.of(settings, prices, cuts[0] if options.expanding else start, end)
        key = digest(key, refit.key, options.warm_start_noise)
        fit = train(refit, params=params, checkpoint=checkpoint(key), advance=advance)
        trained, tested = (
            replay([Leg(first, settings, fit.params)], prices.until(last)).days
            for first, last in ((refit.start, end), (end, test_end))
        )
        complexity = rademacher(_checkpoint_returns(refit, fit)) if options.rademacher else None
        seconds, params = time.perf_counter() - started, _warm_start(settings, fit.params, index)
        yield Cycle(
            refit.start, end, test_end, log_sharpe(trained["net_return"]), tested, complexity, fit.score, seconds
        )


def log_sharpe(returns: pl.Series) -> float:
    logs = np.log1p(returns.to_numpy())
    return float(np.sqrt(YEAR) * logs.mean() / (logs.std() + 1e-8)) if len(logs) > 1 else 0.0


def rademacher(returns: np.ndarray) -> float:
    """The Sharpe ratio that the best of these (strategies, days) reaches, on average, against random signs."""
    scaled = returns / (returns.std(1, keepdims=True) + 1e-12)
    signs = np.random.default_rng(42).choice([-1.0, 1.0], (returns.shape[1], SIGN_DRAWS))
    return float(np.sqrt(YEAR) * (scaled @ signs).max(0).mean() / returns.shape[1])


def adjusted_sharpe(sharpe: float, complexity: float, days: int) -> float:
    """Less twice the complexity, and the error of estimating from `days` daily returns, annualised alike."""
    return float(sharpe - 2 * complexity - 3 * np.sqrt(YEAR * 2 * np.log(2 / RISK) / days))


def _warm_start(settings: PoolSettings, params: Arrays, cycle: int) -> Arrays:
    """The first set is the last cycle's winner, and the others scatter round it."""
    generator, sets = np.random.default_rng([settings.init_seed, cycle]), settings.training.parameter_sets
    stacked = {name: np.repeat(value, sets, axis=0) for name, value in sorted(params.items())}
    for name, value in stacked.items():
        if name not in (START, *BOUNDS):
            value[1:] += generator.normal(0, settings.walk_forward.warm_start_noise, value[1:].shape)
    return stacked


def _checkpoint_returns(refit: Refit, fit: Fit) -> np.ndarray:
    with float64(refit.settings.training.device):
        trainer, seen = Trainer(refit), fit.history.params[:: refit.settings.walk_forward.checkpoint_interval]
        fixed = trainer.fitted, trainer.pool, trainer.market, np.array([trainer.first])
        return np.stack([_excess_returns(*fixed, params) for params in seen])


@compiled("rows")
def _excess_returns(rows: int, pool: Pool, market: Market, starts: Array, params: Parameters) -> Array:
    """Daily log returns over those of equal holdings, averaged over the sets."""
    bouts, days = Bouts.of(pool, params, market, starts, rows), np.arange(0, rows, pool.day)
    prices = bouts.prices(days)
    logs = jnp.log(bouts.values(days) / (prices / prices[0]).mean(1))
    return jnp.diff(logs, axis=0).mean((1, 2))

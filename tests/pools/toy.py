"""Small pools on made-up prices. Tests share these shapes, because each new one is compiled."""

from datetime import timedelta

import numpy as np

from foldcast.config.pools import DAY, PoolSettings
from foldcast.pools.prices import Prices
from foldcast.pools.schedule import Refit
from tests.support import at

FIRST = at("2023-01-01")
SYMBOLS = ("A", "B", "C")


def day(number):
    return FIRST + timedelta(days=number)


def walk(rows, assets, seed=0, size=0.01):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, size, (rows, assets)).cumsum(0))


def prices(days=200, seed=0, minutes=DAY, assets=2):
    closes = walk(days * DAY // minutes + 1, assets, seed, 0.03 * (minutes / DAY) ** 0.5)
    return Prices(SYMBOLS[:assets], FIRST, minutes, closes)


def settings(assets=2, **changes):
    """`training__seed` stands for `training.seed`."""
    base = PoolSettings(symbols=SYMBOLS[:assets], train_days=100, max_memory_days=30)
    return base.override({"training.iterations": 12} | {key.replace("__", "."): changes[key] for key in changes})


def refit(market=None, **changes):
    return Refit.through(settings(**changes), market or prices(), day(140))

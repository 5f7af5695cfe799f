"""When a pool is refitted, and on which span. Nothing here depends on prices after the refit."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from foldcast.config.pools import PoolSettings
from foldcast.errors import DataError
from foldcast.keys import code_digest, digest
from foldcast.periods import refit_times
from foldcast.pools.custom import source_key
from foldcast.pools.prices import MINUTE, Prices, round_down, round_up

LATE_START = timedelta(days=7)  # how long after `start` prices may begin: a holiday, or the first bar's own length


@dataclass(frozen=True)
class Refit:
    """Train with `settings` from `start` through `end`. `prices` holds that span and its burn-in, and no more."""

    settings: PoolSettings
    prices: Prices
    start: datetime
    end: datetime

    @classmethod
    def of(cls, settings: PoolSettings, prices: Prices, start: datetime, end: datetime) -> "Refit":
        if start + LATE_START < prices.start or end > prices.end or end <= prices.start:
            raise DataError(
                f"the pool trains from {start:%Y-%m-%d} to {end:%Y-%m-%d}, but {', '.join(prices.symbols)} have prices"
                f" together from {prices.start:%Y-%m-%d} to {prices.end:%Y-%m-%d}: change the dates, or add bars"
            )
        start = max(start, round_up(prices.start, settings.chunk_minutes))
        return cls(settings, prices.between(start - burn_in(settings), end), start, end)

    @classmethod
    def through(cls, settings: PoolSettings, prices: Prices, end: datetime) -> "Refit":
        """On the last `train_days`, halved until the history holds them: each length is compiled once."""
        end = min(end, prices.end)
        days, known = settings.train_days, (end - round_up(prices.start, settings.chunk_minutes)).days
        while days > max(known, 1):
            days //= 2
        return cls.of(settings, prices, end - timedelta(days=days), end)

    @property
    def key(self) -> str:
        return digest(settings_key(self.settings), self.prices.key, self.start, self.end)


def settings_key(settings: PoolSettings) -> str:
    """A key for all that decides a fit, but its prices."""
    used = settings.model_dump(mode="json", exclude={"rule_source", "walk_forward", "test_end"})
    return digest(used, source_key(settings), code_digest("pools", libraries=("jax", "optax")))


def burn_in(settings: PoolSettings) -> timedelta:
    """How much earlier than a span its estimators start: `max_memory_days`, in whole chunks, and one more."""
    chunk = settings.chunk_minutes * MINUTE
    return (1 - timedelta(days=-settings.max_memory_days) // chunk) * chunk


def first_live(settings: PoolSettings, prices: Prices, forecast_start: datetime) -> datetime:
    return settings.end or max(forecast_start, prices.first_fit)


def refit_ends(settings: PoolSettings, prices: Prices, first: datetime) -> list[datetime]:
    """The instants that fits are made through: `first`, then the last update by the start of each calendar period."""
    later = (round_down(time, settings.chunk_minutes) for time in refit_times(first, prices.end, settings.refit)[1:])
    return sorted({first, *(time for time in later if time > round_up(first, settings.chunk_minutes))})

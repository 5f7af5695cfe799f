"""Cut a span of prices into arrays whose shapes depend on its length alone, so that refits share compiled code."""

from datetime import datetime

import numpy as np

from foldcast.config.pools import PoolSettings
from foldcast.pools.pool import Market
from foldcast.pools.prices import MINUTE, Prices, round_down, round_up
from foldcast.pools.schedule import burn_in


def market_from(settings: PoolSettings, prices: Prices, start: datetime, rows: int) -> tuple[Market, int]:
    """A market that holds `rows` rows from `start`, and the row of `start` in it. Past the last price, it repeats."""
    chunk, warm = settings.chunk_minutes // prices.minutes, burn_in(settings) // (settings.chunk_minutes * MINUTE) - 1
    first = prices.row(round_down(start, settings.chunk_minutes))
    lead = min(warm, (first - prices.row(round_up(prices.start, settings.chunk_minutes))) // chunk)
    last = len(prices.closes) - 1
    every = np.minimum(first + np.arange(rows + chunk), last)
    updates = np.minimum(first + (np.arange(warm + rows // chunk + 2) - lead) * chunk, last)
    forecasts = None if prices.forecasts is None else prices.forecasts[updates]
    awake = None
    if prices.market_closes and prices.fresh is not None:
        awake = np.maximum.accumulate(np.where(prices.fresh[every].any(1), np.arange(len(every)), 0))
    return Market.of(prices.closes[every], prices.closes[updates], forecasts, lead, awake), prices.row(start) - first


def with_noise(market: Market, chunk: int, sigma: float, generator: np.random.Generator) -> Market:
    """Log-normal noise on each price. Signals, trades and values all see the same noisy prices."""
    prices = np.asarray(market.prices) * np.exp(sigma * generator.standard_normal(market.prices.shape))
    updates, lead = np.array(market.updates), int(market.lead)
    seen = prices[::chunk][: len(updates) - lead]
    updates[lead : lead + len(seen)] = seen
    return Market.of(prices, updates, market.forecasts, lead, market.awake)

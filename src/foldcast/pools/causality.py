"""Try a user's rule before it is trained: one that reads later rows would give a backtest too good to be true."""

import jax.numpy as jnp
import numpy as np

from foldcast.errors import ConfigError, FoldcastError
from foldcast.pools.history import Arrays
from foldcast.pools.pool import Market, Pool
from foldcast.pools.runtime import compiled
from foldcast.pools.weights import member_outputs

_outputs = compiled()(member_outputs)


def require_causal(name: str, pool: Pool, params: Arrays, market: Market) -> None:
    """Changing prices and forecasts from some update on must leave the outputs before it as they were."""
    original, generator = _tried(name, pool, params, market), np.random.default_rng(0)
    rows = np.arange(len(original))[:, None]
    for cut in generator.integers(1, len(rows), 8):
        noise = np.where(rows < cut, 0, generator.normal(0, 0.5, market.updates.shape))
        prices, forecasts = np.asarray(market.updates) * np.exp(noise), np.asarray(market.forecasts) + noise
        changed = market._replace(updates=jnp.asarray(prices), forecasts=jnp.asarray(forecasts))
        if not np.allclose(_tried(name, pool, params, changed)[:cut], original[:cut], 1e-9, 1e-12, equal_nan=True):
            raise ConfigError(f"rule '{name}' looks ahead: its output in row j may use only rows 0 to j of the feed")


def _tried(name: str, pool: Pool, params: Arrays, market: Market) -> np.ndarray:
    try:
        return np.asarray(_outputs(pool, params, market))
    except FoldcastError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"rule '{name}' failed, so mend its function: {type(error).__name__}: {cause}") from error

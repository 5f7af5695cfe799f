"""A pool as the subject of a study. It is judged against holding its assets, or any rise would be an edge."""

import polars as pl

from foldcast.config.pools import Initial, PoolSettings, Training
from foldcast.config.search import Dimension, Space
from foldcast.pools.prices import Prices
from foldcast.search.folds import Fold
from foldcast.search.promotion import with_params
from foldcast.search.subject import Returns
from foldcast.search.trial import Params

# Neither makes JAX compile again.
SPACE: Space = {
    "maximum_change": Dimension(values=(3e-5, 1e-4, 3e-4)),
    "training.base_lr": Dimension(values=(0.0125, 0.05, 0.2)),
}
DEFAULTS = {"trials": 4, "inner_block": "quarter", "inner_folds": 4, "finalists": 1}  # a pool's fit costs more
_FIXED = ("symbols", "bar", "rule_source", "start", "end", "test_end", "refit", "costs", "walk_forward")
SEARCHABLE = (
    *(name for name in PoolSettings.model_fields if name not in (*_FIXED, "initial", "training")),
    *(f"initial.{name}" for name in Initial.model_fields),
    *(f"training.{name}" for name in Training.model_fields),
)


class PoolSubject:
    """`cost` is charged on each change of weights, on top of the pool's losses to arbitrage."""

    def __init__(self, pool: PoolSettings, prices: Prices, cost: float) -> None:
        self._pool, self._prices, self._cost = pool, prices, cost
        self._returns: dict[tuple[str, Fold], Returns] = {}

    def returns(self, params: Params, fold: Fold, seed: int) -> Returns:
        pool = with_params(self._pool, params)
        key = (pool.model_dump_json(), fold)
        if key not in self._returns:
            self._returns[key] = self._fit_and_trade(pool, fold)
        return self._returns[key]

    def by_market(self, params: Params, fold: Fold, seed: int) -> dict[str, Returns]:
        return {}

    def _fit_and_trade(self, pool: PoolSettings, fold: Fold) -> Returns:
        from foldcast.pools.fitting import fit_and_score

        daily = fit_and_score(pool, self._prices.until(fold.test_end), fold.train_end, fold.test_start, fold.test_end)
        cost = pl.col("turnover") * self._cost
        excess = pl.col("net_return") - pl.col("hold_return") - cost
        return Returns.over(fold, daily.select("turnover", date="day", cost=cost, net_return=excess))

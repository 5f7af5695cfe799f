"""The stack of one asset class and horizon, with the trading rule, as the subject of a study."""

from collections.abc import Sequence

import polars as pl

from foldcast.config.search import Dimension, Space
from foldcast.config.settings import Settings
from foldcast.config.stack import StackSettings
from foldcast.search.folds import Fold
from foldcast.search.promotion import with_params
from foldcast.search.subject import Returns
from foldcast.search.trial import Params
from foldcast.stack.model import fit_stack
from foldcast.stack.trading import daily_returns, trade

# Profit is a noisy guide to the bands, so the default space leaves alone what mostly shapes them.
SPACE: Space = {
    "stack.num_leaves": Dimension(values=(4, 8)),
    "trading.head": Dimension(values=("median", "direction")),
    "trading.min_confidence": Dimension(values=(0.5, 0.52, 0.55)),
    "trading.min_edge": Dimension(values=(0.5, 1.0, 2.0)),
}
_FITTED = ("rule", "confidence", "min_labels", "max_labels", "rounds", "learning_rate", "num_leaves", "min_leaf")
_TRADED = ("head", "size", "risk", "max_position", "min_edge", "min_confidence", "max_spread")
SEARCHABLE = (*(f"stack.{name}" for name in (*_FITTED, "shrinkage")), *(f"trading.{name}" for name in _TRADED))


class StackSubject:
    def __init__(self, table: pl.DataFrame, members: Sequence[str], settings: Settings) -> None:
        self._table, self._members, self._settings = table.filter(pl.col("origin_kind") != "latest"), members, settings
        self._forecasts: dict[tuple[str, Fold], pl.DataFrame] = {}

    def returns(self, params: Params, fold: Fold, seed: int) -> Returns:
        return Returns.over(fold, daily_returns(self._trades(params, fold)))

    def by_market(self, params: Params, fold: Fold, seed: int) -> dict[str, Returns]:
        daily = daily_returns(self._trades(params, fold), "symbol").partition_by("symbol", as_dict=True)
        return {str(symbol): Returns.over(fold, rows) for (symbol,), rows in daily.items()}

    def _trades(self, params: Params, fold: Fold) -> pl.DataFrame:
        settings = with_params(self._settings, params)
        return trade(self._forecast(settings.stack, fold), settings.trading)

    def _forecast(self, settings: StackSettings, fold: Fold) -> pl.DataFrame:
        """Trials that differ only in how they trade share one fit."""
        key = (settings.model_dump_json(), fold)
        if key not in self._forecasts:
            stack = fit_stack(self._table.filter(fold.train()), self._members, settings, fold.train_end)
            self._forecasts[key] = stack.predict(self._table.filter(fold.test()))
        return self._forecasts[key]

"""One period between two refits: the ensemble's forecasts, and those of the stacks it is compared with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from foldcast.config.forecast import ENSEMBLE
from foldcast.config.stack import StackSettings, TradingSettings
from foldcast.keys import code_digest, digest
from foldcast.stack.features import disagreement
from foldcast.stack.heads import blend, softmax
from foldcast.stack.model import Stack, fit_stack, with_any
from foldcast.stack.table import QUANTILES, ROW, columns, known, member_quantiles, with_quantiles

OUTCOMES = ("y", "realized_return", "tradable_return", "known_at")
CODE = ("stack", "config/stack.py", "evaluation/difference.py")


@dataclass(frozen=True)
class Refit:
    """The settings in force for origins from `start` until `end`."""

    start: datetime
    end: datetime | None
    members: tuple[str, ...]
    stack: StackSettings
    trading: TradingSettings

    def rows(self, table: pl.DataFrame) -> pl.DataFrame:
        later = table.filter(pl.col("origin_ts") >= self.start)
        return later.filter(pl.col("origin_ts") < self.end) if self.end else later

    def unlabelled(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows to forecast, with their outcomes hidden."""
        return self.rows(table).with_columns(pl.when(False).then(pl.col(*OUTCOMES)))

    def earlier(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows before `start`. Not a copy, so that all periods of a long history fit in memory."""
        return table.head(table["origin_ts"].search_sorted(self.start))

    def fit_key(self, table: pl.DataFrame) -> str:
        return digest(known(with_any(table, self.members), self.start).tail(self.stack.max_labels), self.recipe)

    @cached_property
    def recipe(self) -> str:
        return digest(self.members, self.stack, code_digest(*CODE, libraries=("lightgbm",)))


def forecast_period(past: pl.DataFrame, rows: pl.DataFrame, refit: Refit) -> tuple[Stack, pl.DataFrame, pl.DataFrame]:
    """The fit, the ensemble's columns for `rows`, and one row for each of them and each variant."""
    stack = fit_stack(past, refit.members, refit.stack, refit.start)
    ensemble = stack.predict(rows).select(
        *ROW,
        *(pl.col(name).alias(column) for name, column in zip(QUANTILES, columns(ENSEMBLE), strict=True)),
        "p_up",
        "meta_confidence",
        "regime",
        disagreement(refit.members),
        meta_weights=pl.col("weights").struct.json_encode(),
        ensemble_branch="branch",
    )
    variants = (
        forecasts.select(*ROW, *QUANTILES, variant=pl.lit(name))
        for name, forecasts in _variants(stack, past, rows, refit.start)
    )
    return stack, ensemble, pl.concat(variants)


def _variants(
    stack: Stack, past: pl.DataFrame, rows: pl.DataFrame, start: datetime
) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "always blend", stack.predict(rows, "blend")
    yield "confidence rule", stack.predict(rows, "confident")
    yield "equal weights", equal_weights(rows, stack.members)
    for member in stack.members if len(stack.members) > 1 else ():
        others = [name for name in stack.members if name != member]
        yield (
            f"without {member}",
            fit_stack(past, others, stack.settings, start, direction=False).predict(rows, "blend"),
        )


def equal_weights(table: pl.DataFrame, members: Sequence[str]) -> pl.DataFrame:
    rows = with_any(table, members)
    quantiles = member_quantiles(rows, members)
    return with_quantiles(rows, blend(softmax(np.zeros(len(members)), quantiles), quantiles))

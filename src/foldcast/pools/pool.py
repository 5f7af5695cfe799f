"""A pool's settings and its market, as JAX takes them.

Simulated arrays are (rows, assets, sets, bouts): the last two axes are independent runs, side by side.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from foldcast.config.pools import DAY, PoolSettings
from foldcast.errors import ConfigError
from foldcast.pools import rules
from foldcast.pools.custom import custom_rule

Form = Literal["held", "rebalanced", "frictionless", "closed", "arbitraged", "kernel", "pair"]
RESOLUTION = 2 * np.finfo(float).eps  # a profit below this share of the pool's value is rounding, and no trade
_STATIC = {"static": True}
SERIES_LIMIT = 0.1  # the greatest relative change of a weight in one row for which the closed form is exact


class Market(NamedTuple):
    """Prices are (rows, assets), from an update. `updates` and `forecasts` have a row a chunk, and begin earlier."""

    prices: Array
    logs: Array  # (rows, 2, assets): log prices, and their running sum
    updates: Array
    forecasts: Array
    lead: Array  # the updates before the first row
    awake: Array | None  # the latest row at or before each in which the market was open; None if it always is

    @classmethod
    def of(
        cls, prices: np.ndarray, updates: np.ndarray, forecasts: Any = None, lead: int = 0, awake: Any = None
    ) -> "Market":
        logs = np.empty((len(prices), 2, prices.shape[1]))
        logs[:, 0] = np.log(prices / prices[0])
        logs[:, 0].cumsum(0, out=logs[:, 1])
        forecasts = np.zeros_like(updates) if forecasts is None else forecasts
        return cls._make(jax.device_put((prices, logs, updates, forecasts, np.int64(lead), awake)))


class Terms(NamedTuple):
    fees: Array
    gas_cost: Array
    arb_fees: Array
    protocol_fee_split: Array
    noise_trader_ratio: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pool:
    """Static fields are compiled in. The numbers are arguments, so changing one compiles nothing."""

    rule: rules.Rule = field(metadata=_STATIC)
    form: Form = field(metadata=_STATIC)
    minutes: int = field(metadata=_STATIC)  # in a row
    chunk: int = field(metadata=_STATIC)  # rows between updates
    ramp: int = field(metadata=_STATIC)  # rows over which an update is spread
    arb_rows: int = field(metadata=_STATIC)
    steps: int = field(metadata=_STATIC)  # visits of arbitrageurs within a row, if they pay nothing
    linear: bool = field(metadata=_STATIC)
    bounded: bool = field(metadata=_STATIC)
    free_trade: bool = field(metadata=_STATIC)
    use_alt_lamb: bool = field(metadata=_STATIC)
    use_pre_exp_scaling: bool = field(metadata=_STATIC)
    ste_max_change: bool = field(metadata=_STATIC)
    ste_min_max_weight: bool = field(metadata=_STATIC)
    floor: Any
    maximum_change: Any
    max_memory_days: Any
    value: Any
    terms: Terms

    @property
    def day(self) -> int:
        return DAY // self.minutes

    @property
    def chunk_days(self) -> float:
        return self.chunk / self.day

    @classmethod
    def of(cls, settings: PoolSettings, minutes: int = 1, *, closes: bool = False, fast: bool = True) -> "Pool":
        """The pool on bars of `minutes`, in a market that `closes` or does not."""
        costs, flags = settings.costs, ("use_alt_lamb", "use_pre_exp_scaling", "ste_max_change", "ste_min_max_weight")
        form = _plain_form(settings)
        return cls(
            rule=custom_rule(settings) if settings.rule_source else getattr(rules, settings.base_rule),
            form=_fast_form(form, settings, minutes) if fast and not closes else form,
            minutes=minutes,
            chunk=_rows("chunk_minutes", settings.chunk_minutes, minutes),
            ramp=_rows("interpolation_minutes", settings.ramp_minutes, minutes),
            arb_rows=_rows("costs.arb_minutes", max(costs.arb_minutes, minutes), minutes),
            steps=max(minutes // costs.arb_minutes, 1),
            linear=settings.interpolation == "linear",
            bounded="bounded" in settings.hooks,
            free_trade=not costs.fees,
            **{flag: getattr(settings, flag) for flag in flags},
            floor=np.float64(settings.floor),
            maximum_change=np.float64(settings.maximum_change),
            max_memory_days=np.float64(settings.max_memory_days),
            value=np.float64(settings.initial.value),
            terms=Terms._make(np.float64(getattr(costs, name)) for name in Terms._fields),
        )


def _rows(name: str, duration: int, minutes: int) -> int:
    if duration % minutes:
        raise ConfigError(f"{name} = {duration} is not a whole number of {minutes}-minute bars: change it, or `bar`")
    return duration // minutes


def _plain_form(settings: PoolSettings) -> Form:
    costs = settings.costs
    if not costs.do_arb:
        return "held"
    if "lvr" in settings.hooks:
        return "rebalanced"
    return "arbitraged" if costs.fees or costs.gas_cost or costs.arb_fees else "frictionless"


def _fast_form(form: Form, settings: PoolSettings, minutes: int) -> Form:
    """A fast form, where it gives the same answer as the plain one."""
    costs = settings.costs
    linear = settings.interpolation == "linear"
    if form == "arbitraged" and costs.fees and not costs.noise_trader_ratio and settings.training.device == "cpu":
        simple = linear and len(settings.symbols) == 2 and not (costs.gas_cost or costs.arb_fees)
        return "pair" if simple else "kernel"
    logits = np.broadcast_to(settings.initial.weights_logits, len(settings.symbols))
    least = min(settings.floor, 1 / np.exp(logits - logits.min()).sum())
    gentle = min(settings.maximum_change, 1 / settings.ramp_minutes) * minutes <= SERIES_LIMIT * least
    exact = gentle or 2 * costs.arb_minutes <= minutes  # steps within a bar need no series
    return "closed" if form == "frictionless" and costs.arb_minutes <= minutes and linear and exact else form

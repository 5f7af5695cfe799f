"""Settings of the pools. Durations are minutes of calendar time, whatever the size of a bar."""

from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from foldcast.config.base import Instant, Period, Section, validate

DAY = 1440
CASH = "CASH"
MAX_ASSETS = 100
HOOKS = ("ensemble", "bounded", "lvr")
RULES = (
    *("momentum", "anti_momentum", "mean_reversion_channel", "power_channel"),
    *("difference_momentum", "min_variance", "forecast"),
)
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
InitMethod = Literal["lhs", "centered_lhs", "sobol", "grid", "gaussian"]
Objective = Literal[
    "daily_log_sharpe", "daily_sharpe", "sharpe",
    "returns", "returns_over_hodl", "returns_over_uniform_hodl",
    "annualised_returns", "annualised_returns_over_hodl", "annualised_returns_over_uniform_hodl",
    "greatest_draw_down", "weekly_max_drawdown", "calmar", "sterling", "ulcer",
    "daily_var_95%", "daily_var_99%", "weekly_var_95%", "weekly_var_99%",
    "daily_var_95%_trad", "daily_var_99%_trad", "weekly_var_95%_trad", "weekly_var_99%_trad",
    "daily_raroc", "weekly_raroc", "daily_rovar", "weekly_rovar", "monthly_rovar",
    "daily_rovar_trad", "weekly_rovar_trad", "monthly_rovar_trad",
]  # fmt: skip


class Initial(Section):
    """Where the parameters and the pool start."""

    memory_days: PositiveFloat = 10
    memory_days_delta: float = 0
    k_per_day: PositiveFloat = 20
    log_amplitude: float = 0
    raw_width: float = 0
    raw_exponents: float = 0
    pre_exp_scaling: PositiveFloat = 0.5
    weights_logits: float | tuple[float, ...] = 1
    value: PositiveFloat = 1e6

    @model_validator(mode="after")
    def _second_memory_is_positive(self) -> Self:
        if self.memory_days + self.memory_days_delta <= 0:
            raise ValueError("memory_days + memory_days_delta must be positive")
        return self


class Costs(Section):
    """What arbitrageurs pay to trade with the pool, and how often they come."""

    fees: Fraction = 0
    gas_cost: NonNegativeFloat = 0
    arb_fees: Fraction = 0
    protocol_fee_split: Share = 0
    noise_trader_ratio: NonNegativeFloat = 0
    arb_minutes: PositiveInt = 1
    do_arb: bool = True


class Bounds(Section):
    """Each asset's least and greatest weight, in the order of `symbols`."""

    lower: tuple[Share, ...]
    upper: tuple[Share, ...]
    frozen: bool = True

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        pairs = f"lower {list(self.lower)} and upper {list(self.upper)}"
        if len(self.lower) != len(self.upper) or any(a >= b for a, b in zip(self.lower, self.upper, strict=True)):
            raise ValueError(f"impossible bounds, {pairs}: each asset needs a lower bound below its upper one")
        if sum(self.lower) > 1 + 1e-12 or sum(self.upper) < 1 - 1e-12:
            raise ValueError(f"impossible bounds, {pairs}: lower must add up to at most 1, and upper to at least 1")
        return self


class Training(Section):
    """Gradient ascent on random bouts of the training span."""

    objective: Objective = "daily_log_sharpe"
    turnover_penalty: NonNegativeFloat = 0
    iterations: int = Field(default=100, ge=0, le=100_000)
    parameter_sets: int = Field(default=2, ge=1, le=256)
    batch_size: int = Field(default=8, ge=1, le=1024)
    bout_offset_minutes: PositiveInt = 7 * DAY
    sample_method: Literal["uniform", "exponential", "stratified"] = "uniform"
    seed: NonNegativeInt = 0
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    base_lr: PositiveFloat = 0.05
    weight_decay: NonNegativeFloat = 0.01
    clip_gradients: bool = True
    clip_norm: PositiveFloat = 10
    schedule: Literal["constant", "cosine", "exponential", "warmup_cosine"] = "constant"
    lr_decay_ratio: float = Field(default=1000, ge=1)
    warmup_steps: NonNegativeInt = 100
    min_lr: NonNegativeFloat = 1e-6
    plateau_decay: bool = False
    plateau_factor: float = Field(default=0.8, gt=0, lt=1)
    plateau_patience: PositiveInt = 100
    val_fraction: Fraction = 0.2
    selection_metric: Objective = "daily_log_sharpe"
    early_stopping: bool = True
    patience: PositiveInt = 50
    price_noise_sigma: float = Field(default=0, ge=0, le=1)
    swa: bool = False
    swa_start_fraction: Share = 0.75
    swa_every: PositiveInt = 10
    device: Literal["cpu", "gpu"] = "cpu"


class WalkForward(Section):
    """`against` names other trainers, each as the settings in which it differs."""

    cycles: int = Field(default=0, ge=0, le=200)
    expanding: bool = False
    warm_start_noise: NonNegativeFloat = 0.1
    rademacher: bool = True
    checkpoint_interval: PositiveInt = 10
    against: dict[str, dict[str, Any]] = {}


class PoolSettings(Section):
    """The [pools.NAME] table, or the file given to `foldcast pool`."""

    symbols: tuple[str, ...] = Field(default=(), max_length=MAX_ASSETS)
    bar: str | None = Field(default=None, pattern=r"^[1-9]\d*[mhd]$")
    rule: str = "ensemble__momentum"
    rule_source: str | None = None
    start: Instant | None = None
    end: Instant | None = None
    test_end: Instant | None = None
    train_days: int = Field(default=365, ge=2, le=36_500)
    refit: Period = "quarter"
    members: int = Field(default=4, ge=1, le=256)
    init: InitMethod | None = None
    init_scale: NonNegativeFloat = 0.5
    init_seed: int = Field(default=42, ge=0, lt=2**32)
    force_scalar: bool = False
    chunk_minutes: int = Field(default=DAY, ge=1, le=31 * DAY)
    interpolation_minutes: PositiveInt | None = None
    interpolation: Literal["linear", "approx_optimal"] = "linear"
    maximum_change: PositiveFloat = 3e-4
    minimum_weight: PositiveFloat | None = None
    max_memory_days: float = Field(default=365, gt=0, le=3650)
    use_alt_lamb: bool = False
    use_pre_exp_scaling: bool = True
    ste_max_change: bool = False
    ste_min_max_weight: bool = False
    initial: Initial = Initial()
    costs: Costs = Costs()
    bounds: Bounds | None = None
    training: Training = Training()
    walk_forward: WalkForward = WalkForward()

    @property
    def hooks(self) -> list[str]:
        return self.rule.split("__")[:-1]

    @property
    def base_rule(self) -> str:
        return self.rule.split("__")[-1]

    @property
    def member_count(self) -> int:
        return self.members if "ensemble" in self.hooks else 1

    @property
    def ramp_minutes(self) -> int:
        return self.interpolation_minutes or self.chunk_minutes

    @property
    def floor(self) -> float:
        return self.minimum_weight or 0.1 / len(self.symbols)

    def override(self, changes: dict[str, Any]) -> "PoolSettings":
        """A checked copy with some settings changed, named as `rule` or `training.base_lr`."""
        return validate(PoolSettings, nested(changes, self.model_dump()), "pool")

    @model_validator(mode="after")
    def _rule_exists(self) -> Self:
        if unknown := [hook for hook in self.hooks if hook not in HOOKS]:
            raise ValueError(f"unsupported hook '{unknown[0]}': choose from {', '.join(HOOKS)}")
        if self.base_rule not in RULES and not self.rule_source:
            raise ValueError(f"unsupported rule '{self.base_rule}': choose from {', '.join(RULES)}, or set rule_source")
        if "bounded" in self.hooks and not self.bounds:
            raise ValueError(f"rule '{self.rule}' needs bounds: give each asset's lower and upper weight")
        if self.bounds and "bounded" not in self.hooks:
            raise ValueError(f"rule '{self.rule}' ignores bounds: remove them, or use 'bounded__{self.rule}'")
        return self

    @model_validator(mode="after")
    def _times_are_ordered(self) -> Self:
        times = [time for time in (self.start, self.end, self.test_end) if time]
        if times != sorted(set(times)) or ((self.start or self.test_end) and not self.end):
            raise ValueError("start, end and test_end must come in that order, and the other two need end")
        if self.ramp_minutes > self.chunk_minutes:
            raise ValueError("interpolation_minutes cannot exceed chunk_minutes")
        return self

    @model_validator(mode="after")
    def _fits_the_assets(self) -> Self:
        if not (assets := len(self.symbols)):
            return self
        if len(set(self.symbols)) < max(assets, 2):
            raise ValueError(f"symbols must be two or more different assets ({CASH} is one)")
        if self.floor * assets >= 1:
            raise ValueError(f"minimum_weight {self.floor} leaves {assets} assets no room: lower it")
        if isinstance(logits := self.initial.weights_logits, tuple) and len(logits) != assets:
            raise ValueError(f"initial.weights_logits has {len(logits)} entries for {assets} symbols")
        if self.bounds and len(self.bounds.lower) != assets:
            raise ValueError(f"bounds have {len(self.bounds.lower)} entries for {assets} symbols")
        if self.bounds and (
            min(self.bounds.upper) <= self.floor or sum(max(low, self.floor) for low in self.bounds.lower) > 1 + 1e-12
        ):
            raise ValueError(f"impossible bounds: they conflict with minimum_weight {self.floor:g}, so lower that")
        return self


def nested(changes: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    """Write dotted keys into `tables`. A table among the changes is merged, key by key."""
    for key, value in changes.items():
        *parents, name = key.split(".")
        table = reduce(_subtable, parents, tables)
        table[name] = nested(value, _subtable(table, name)) if isinstance(value, dict) else value
    return tables


def _subtable(table: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table.get(name), dict):
        table[name] = {}
    return table[name]

"""Settings of the volatility member, the stack and trading."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from foldcast.config.base import AssetClass, Period, Section

DEFAULT_COST_BPS: dict[str, float] = {"crypto": 10.0, "forex_commodity": 1.5, "equity": 2.0}


class VolatilitySettings(Section):
    """The [volatility] table."""

    refit: Period = "quarter"
    rounds: PositiveInt = 120
    max_rows: int = Field(150_000, ge=1000)  # the newest bars of a class that one version learns from


class StackSettings(Section):
    """The [stack] table."""

    # Three foundation models, their ten features, the confidence rule and the bare gate, with no calibration.
    classic: bool = False
    rule: Literal["auto", "confident", "blend"] = "auto"
    confidence: float = Field(0.55, ge=0.5, le=1)
    refit: Period = "month"
    min_labels: int = Field(60, ge=20)
    max_labels: int = Field(20_000, ge=100)
    rounds: PositiveInt = 60
    learning_rate: float = Field(0.1, gt=0, le=1)
    num_leaves: int = Field(4, ge=2, le=256)
    min_leaf: PositiveInt = 20
    shrinkage: float = Field(0.0, ge=0, le=1)  # the share of the way from the learned weights to equal ones
    gate_margin: float = 0.1
    gate_patience: PositiveInt = 2  # refits in a row at which the ensemble must pass before it serves
    gate_min_days: int = Field(40, ge=10)
    calibrate: bool = True
    conformal_step: float = Field(0.001, ge=0, le=0.5)
    release_conformal_step: float = Field(0.005, ge=0, le=0.5)

    def resolved(self) -> "StackSettings":
        """These settings with what `classic` implies filled in."""
        implied = {"rule": "confident", "confidence": 0.55, "gate_margin": 0.1, "gate_patience": 1, "calibrate": False}
        return self.model_copy(update=implied) if self.classic else self


class TradingSettings(Section):
    """The [trading] table: one rule for every model."""

    head: Literal["median", "direction"] = "median"
    size: Literal["fixed", "risk"] = "fixed"
    risk: PositiveFloat = 0.005  # forecast deviation of one trade's return, where size is "risk"
    max_position: PositiveFloat = 1.0
    min_edge: NonNegativeFloat = 1.0  # flat unless the expected move exceeds this many round-trip costs
    min_confidence: float = Field(0.5, ge=0.5, le=1)  # flat unless the chosen side is at least this likely
    max_spread: PositiveFloat | None = None  # flat where p90 - p10 exceeds this, in volatility units
    cost_bps: dict[AssetClass, NonNegativeFloat] = {}  # fee and slippage of one side of a trade

    @property
    def costs(self) -> dict[str, float]:
        """Each class's cost of one side, as a share of the amount traded."""
        return {name: bps / 1e4 for name, bps in [*DEFAULT_COST_BPS.items(), *self.cost_bps.items()]}

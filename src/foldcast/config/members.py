"""Settings of the foundation models."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from foldcast.config.base import Period, Section

Size = Literal["mini", "small", "base"]


class AdapterSettings(Section):
    """The [kronos.event] table: fine-tuning of `kronos-event`."""

    refit: Period = "quarter"
    steps: NonNegativeInt = 60  # of a class's first version
    refit_steps: NonNegativeInt = 20  # of a later one, which starts from the version in force
    batch: PositiveInt = 4
    learning_rate: PositiveFloat = 5e-4
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16
    event_weight: float = Field(default=5, ge=1)
    train_days: PositiveInt = 730
    holdout_days: PositiveInt = 60
    holdout_windows: PositiveInt = 32


class LocalAdapterSettings(AdapterSettings):
    """The [kronos.local_event] table: fine-tuning of `kronos-local-event`."""

    steps: NonNegativeInt = 250
    refit_steps: NonNegativeInt = 60
    batch: PositiveInt = 32
    learning_rate: PositiveFloat = 3e-3
    holdout_windows: PositiveInt = 256


class LocalSettings(Section):
    """The [kronos.local] table: the small Kronos that is trained on the workspace's bars."""

    refit: Period = "year"
    context: int = Field(default=48, ge=8, le=1024)
    paths: int = Field(default=64, ge=10, le=4096)
    width: int = Field(default=64, ge=16, le=1024, multiple_of=16)
    layers: int = Field(default=2, ge=1, le=24)
    bits: int = Field(default=5, ge=2, le=10)  # of each of a bar's two ids
    tokenizer_steps: PositiveInt = 1200
    steps: PositiveInt = 1500
    refit_steps: PositiveInt = 300
    batch: PositiveInt = 32
    learning_rate: PositiveFloat = 4e-3
    holdout_days: PositiveInt = 60
    holdout_windows: PositiveInt = 256


class KronosSettings(Section):
    """The [kronos] table."""

    folder: str | None = None  # holds Kronos-base, Kronos-Tokenizer-base and so on; without it, the hub
    context: int = Field(default=488, ge=16, le=2047)
    paths: int = Field(default=30, ge=10, le=4096)
    event_base: Size = "base"
    event: AdapterSettings = AdapterSettings()
    local: LocalSettings = LocalSettings()
    local_event: LocalAdapterSettings = LocalAdapterSettings()


class ChronosSettings(Section):
    """The [chronos] table."""

    model: str = "amazon/chronos-2"  # a name on the hub, or a folder
    input: Literal["returns", "prices"] = "returns"
    context: int = Field(default=512, ge=16, le=8192)
    covariates: bool = False


class CanarySettings(Section):
    """The [canary] table."""

    window_days: PositiveInt = 7
    history_days: PositiveInt = 365
    min_history_days: PositiveInt = 60
    deviations: PositiveFloat = 4
    cooldown_days: PositiveInt = 30

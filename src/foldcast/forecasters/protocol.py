"""What a member is. Only `context` and `forecast` are required."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl
from numpy.typing import ArrayLike

from foldcast.config.base import Period
from foldcast.config.data import Instrument
from foldcast.market.history import History

LEVELS = (0.1, 0.5, 0.9)
PLANNED_AHEAD = timedelta(days=14)  # how far past a target or cut-off the keys cover the planned releases


@dataclass(frozen=True)
class Window:
    """All that a member may use for one forecast."""

    symbol: str
    instrument: Instrument
    origin: datetime
    bars: pl.DataFrame  # the last `context` bars closed by the origin, or fewer: BAR_SCHEMA
    ahead: pl.DataFrame  # ts and closed_at of the bars scheduled up to the furthest target
    steps: tuple[int, ...]  # bars to each horizon's target: (1, 24) for hourly crypto, (1,) for a daily series
    seed: int  # the same for this member, symbol and origin in any batch
    history: History  # releases and leaders, as of the origin


@runtime_checkable
class Forecaster(Protocol):
    """A member of the ensemble. `Member` lists the optional attributes and their defaults."""

    context: int

    def forecast(self, windows: Sequence[Window]) -> ArrayLike:
        """p10, p50 and p90 of the log return from the last close, shaped [window, horizon, 3].

        The windows are one symbol's, oldest first. No window's result may depend on another window.
        """
        ...


@dataclass(frozen=True)
class Training:
    """One version to train. `history` ends at the version's `trained_through`."""

    history: History
    asset_class: str | None  # None where one model serves all classes
    seed: int
    incumbent: Path | None  # the version in force until now, for a member with `warm_start`
    base: Path | None  # the version in force of the member named by `base_member`


@dataclass(frozen=True)
class Fit:
    """What training found. A version that is not promoted is kept on record, and never used."""

    promoted: bool
    reason: str
    metrics: dict[str, Any]


class Unavailable(Exception):
    """Raised by `fit` or `forecast` when a member cannot work on this data. It is recorded as missing."""


class Member:
    """Defaults for the optional part of the protocol. Building a member is cheap; weights load on first use."""

    context: int = 256
    min_bars: int = 64  # origins with fewer bars behind them are not forecast
    batch: int = 256  # windows in one task: several seconds of work
    version: str = "1"  # of a member that is not trained here
    trained_through: datetime | None = None  # of pretrained weights; earlier rows stay out of stacking and verdicts
    uses_releases: bool = False  # whether a change to these makes its forecasts out of date
    uses_leaders: bool = False
    uncovered: str = "it cannot work there"  # why `covers` turns origins down

    def identity(self) -> Any:
        """The settings and code behind the output, as parts of a key. Loads no heavy library."""
        return None

    def covers(self, history: History, symbol: str, origins: pl.Series) -> ArrayLike:
        """Which origins the member can forecast. At the others it is recorded as missing."""
        return [True] * len(origins)


class TrainedMember(Member):
    """A member with versions, each trained on what was known at its cut-off."""

    refit: Period = "quarter"
    per_class: bool = False
    warm_start: bool = True  # whether `fit` reads the incumbent; if not, versions train side by side
    optional: bool = False  # whether a run may end well although no version could be trained
    follows_canary: bool = False  # also refit when the canary trips
    base_member: str | None = None  # refit whenever this trained member has a new version

    def fit(self, training: Training, folder: Path) -> Fit:
        """Train a version and write it to `folder`, which must then hold all that `load` needs."""
        raise NotImplementedError

    def load(self, folder: Path) -> Forecaster:
        """The version in `folder`, ready to forecast."""
        raise NotImplementedError

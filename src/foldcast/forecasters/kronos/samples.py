"""Training windows, cut from history and shown to the model just as a forecast shows them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foldcast.forecasters.dense import best_device
from foldcast.forecasters.events import CHANNELS, RELEASE_FLAGS, SIGNED, Events, as_known, within_calendar
from foldcast.forecasters.kronos.inputs import Inputs, Returns, ohlcv
from foldcast.forecasters.protocol import Unavailable
from foldcast.market.history import History

TARGETS = 24
MAX_HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class Batch:
    bars: Tensor  # [window, context + TARGETS, column]
    stamps: Tensor  # the rest have a row for each bar but the last
    events: Tensor | None
    weights: Tensor  # of the loss on the bar after each position


class Samples:
    """The symbols' bars end to end. A window is named by its cut: the row of its first target.

    `training` and `holdout` are split in time before any is drawn twice, and share no scored bar.
    With an `event_weight`, windows carry event channels, and bars with a release weigh that much.
    """

    training: np.ndarray

    def __init__(
        self,
        history: History,
        symbols: list[str],
        inputs: Inputs,
        holdout_days: int,
        train_days: int | None = None,
        event_weight: float | None = None,
    ) -> None:
        self.inputs, self.event_weight = inputs, event_weight
        longest = max((history.bars(symbol).height for symbol in symbols), default=0)
        self.context = inputs.context if inputs.causal else min(inputs.context, inputs.limit - TARGETS, longest // 2)
        least = 2 * max(self.context, TARGETS) + 6 * TARGETS
        parts = [self._rows(history, symbol) for symbol in symbols if history.bars(symbol).height >= least]
        if not parts:
            raise Unavailable(
                f"training needs a symbol with {least} bars before {history.as_of:%Y-%m-%d}, and the longest has "
                f"{longest}: add history, or move forecast.start later"
            )
        self.bars, self.closes, self.stamps, self.events, usable = map(np.concatenate, zip(*parts, strict=True))
        self.releases = np.asarray(self.events[:, RELEASE_FLAGS].any(1))
        self._split(np.flatnonzero(usable), holdout_days, train_days)

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Training cuts. Where there are releases, half of the windows have one among their targets."""
        cuts = random.choice(self.training, count)
        if len(self._eventful):
            cuts = np.where(random.random(count) < 0.5, random.choice(self._eventful, count), cuts)
        return cuts

    def favour_recent(self, days: int) -> None:
        """Make the last `days` of the training cuts as likely to be drawn as all of them."""
        times = self.closes[self.training]
        recent = self.training[times > times.max() - np.timedelta64(days, "D")]
        self.training = np.r_[self.training, np.resize(recent, len(self.training))]

    def spaced_holdout(self, count: int) -> np.ndarray:
        return self.holdout[np.unique(np.linspace(0, len(self.holdout) - 1, count).astype(int))]

    def batch(self, cuts: np.ndarray, *, targets_only: bool = False, mirror: bool = False) -> Batch:
        """`mirror` turns every other window of returns upside down, with its surprises and leaders.

        A model then learns how moves follow from moves and news, but not the drift that its sample happened to have.
        """
        rows = cuts[:, None] + np.arange(-self.context - self.inputs.warm_up, TARGETS)
        bars, _ = self.inputs.features(self.bars[rows], self.context)
        rows = rows[:, self.inputs.warm_up : -1]
        channels = as_known(self.events[rows], self.context).astype(np.float32)
        if mirror and isinstance(self.inputs, Returns):
            bars[::2, :, self.inputs.close] *= -1
            channels[::2, :, SIGNED] *= -1
        weights = np.where(self.releases[rows], self.event_weight or 1, 1).astype(np.float32)
        if targets_only or not self.inputs.causal:
            weights[:, : self.context - 1] = 0
        events = None if self.event_weight is None else _tensor(channels)
        return Batch(_tensor(bars), _tensor(self.stamps[rows].astype(np.int64)), events, _tensor(weights))

    def _rows(self, history: History, symbol: str) -> tuple[np.ndarray, ...]:
        """One symbol's rows after a blank warm-up, and which of them can be cuts."""
        bars, lead = history.bars(symbol), self.inputs.warm_up
        closes, place = bars["closed_at"].to_numpy(), np.arange(bars.height)
        usable = (place >= self.context) & (place <= bars.height - TARGETS)
        channels = np.zeros((bars.height - 1, len(CHANNELS)), bool)
        if self.event_weight is not None:
            channels = Events(history, symbol).channels(closes)
            usable &= within_calendar(history, symbol, closes)
        stamps = self.inputs.stamps(bars, history.instruments[symbol]).astype(np.int8)
        stamps, channels = (np.pad(rows, ((lead, 1), (0, 0))) for rows in (stamps, channels))
        return ohlcv(bars, lead), np.pad(closes, (lead, 0), "edge"), stamps, channels, np.pad(usable, (lead, 0))

    def _split(self, cuts: np.ndarray, holdout_days: int, train_days: int | None) -> None:
        first, last = self.closes[cuts], self.closes[cuts + TARGETS - 1]
        self.training = self.holdout = cuts
        if len(cuts):
            end = first.max()
            start = first.min() if train_days is None else max(first.min(), end - np.timedelta64(train_days, "D"))
            self.split = end - min(np.timedelta64(holdout_days, "D"), (end - start) * MAX_HOLDOUT_SHARE)
            self.training, self.holdout = cuts[(first >= start) & (last <= self.split)], cuts[first > self.split]
        if not (len(self.training) and len(self.holdout)):
            raise Unavailable("too few bars lie within the release calendar: set data.calendar to one that covers them")
        seen = np.cumsum(self.releases)
        self._eventful = self.training[seen[self.training + TARGETS - 2] > seen[self.training - 2]]

    @property
    def has_releases(self) -> bool:
        return bool(len(self._eventful))


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(best_device())

"""Chronos-2 (Ansari et al., arXiv:2510.15821), zero-shot. Each window is a task of its own: none sees another."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldcast.config.members import ChronosSettings
from foldcast.forecasters.protocol import LEVELS, Member, Window
from foldcast.forecasters.weights import LOADING, locate, source_key
from foldcast.keys import code_digest
from foldcast.market.calendars import schedule

PUBLISHED = datetime(2025, 10, 20, tzinfo=UTC)
BATCH = 16
PATCH = 16
DRAWS = 2048
MAX_LOG_RETURN = 20  # the model undoes its scaling with sinh, which has no bound
ADVICE = "check the connection, set chronos.model to a folder that holds it, or take chronos-2 out of forecast.members"


class Chronos(Member):
    batch = 128

    def __init__(self, settings: ChronosSettings, root: Path = Path()) -> None:
        self.settings = settings
        self.context = settings.context + 1
        self.min_bars = min(Member.min_bars, self.context)
        folder = root / Path(settings.model).expanduser()
        self.source = folder.resolve() if folder.is_dir() else settings.model

    def identity(self) -> Any:
        files = (f"forecasters/{name}.py" for name in ("chronos", "chronos_model", "dense"))
        code = code_digest(*files, libraries=("chronos-forecasting",))
        return self.settings.model_dump(exclude={"model"}), source_key(self.source), code

    def forecast(self, windows: Sequence[Window]) -> np.ndarray:
        pipeline = self.pipeline()
        bands = []
        for length, group in groupby(windows, prediction_length):
            alike = list(group)
            outputs = pipeline.predict([self.task(window) for window in alike], length, batch_size=BATCH)
            for window, output in zip(alike, outputs, strict=True):
                bands.append(self._bands(np.sort(output[0].double().numpy(), axis=0), pipeline.quantiles, window))
        return np.array(bands)

    def pipeline(self) -> Any:
        folder = locate(self.source, ADVICE)
        with LOADING:
            from foldcast.forecasters.chronos_model import fast_pipeline

            return fast_pipeline(folder, not self.settings.covariates, str(source_key(self.source)))

    def task(self, window: Window) -> dict[str, Any]:
        """One input of the library's `predict`, always of the same length."""
        bars, slots = window.bars, trading_slots(window)
        level = np.log(bars["close"].to_numpy() / bars["close"][-1])
        returns = np.r_[np.nan, np.diff(level) / np.sqrt(np.diff(slots))]
        task: dict[str, Any] = {"target": self._spread(returns if self.settings.input == "returns" else level, slots)}
        if self.settings.covariates:
            extra = bars.select(range=(pl.col("high") / pl.col("low")).log(), volume=pl.col("volume").log1p())
            task["past_covariates"] = {column.name: self._spread(column.to_numpy(), slots) for column in extra}
        return task

    def _spread(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Values in their slots, in basis points, with NaN where the model should see that a bar is missing."""
        series = np.full(self.settings.context, np.nan, np.float32)
        kept = slots >= -len(series)
        series[slots[kept]] = values[kept] * 1e4
        return series

    def _bands(self, quantiles: np.ndarray, levels: list[float], window: Window) -> np.ndarray:
        """[horizon, 3] from the model's [level, step]."""
        summed = self.settings.input == "returns"
        bands = [
            sum_quantiles(quantiles[:, :steps], levels, window.seed)
            if summed and steps > 1
            else np.interp(LEVELS, levels, quantiles[:, steps - 1])
            for steps in window.steps
        ]
        return np.clip(np.array(bands) / 1e4, -MAX_LOG_RETURN, MAX_LOG_RETURN)


def prediction_length(window: Window) -> int:
    """The first step moves with the length asked for, so a short trading day asks for the same as a full one."""
    usual = 24 if window.instrument.timeframe == "1h" else 1
    return PATCH * math.ceil(max(usual, *window.steps) / PATCH)


def trading_slots(window: Window) -> np.ndarray:
    """Each bar's place in trading time, the last being -1. A weekend takes no place, and a missing bar takes one."""
    closes, item = window.bars["closed_at"], window.instrument
    planned = schedule(item.calendar, item.timeframe, closes[0], window.origin)["closed_at"]
    slots = np.union1d(closes.to_numpy(), planned.to_numpy()).searchsorted(closes.to_numpy())
    return slots - slots[-1] - 1


def sum_quantiles(quantiles: np.ndarray, levels: list[float], seed: int) -> np.ndarray:
    """p10, p50 and p90 of a sum of independent steps, each given by its quantiles [level, step].

    Adding the widths in quadrature would be too narrow, because single steps have fatter tails than their sum.
    """
    draws = np.random.default_rng(seed).random((quantiles.shape[1], DRAWS // 2))
    paired = np.hstack([draws, 1 - draws])
    steps = [np.interp(draw, levels, step) for draw, step in zip(paired, quantiles.T, strict=True)]
    return np.quantile(np.sum(steps, axis=0), LEVELS)

"""The volatility member: LightGBM quantiles from volatility, range, the clock and scheduled releases."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldcast.config.stack import VolatilitySettings
from foldcast.forecasters.protocol import Fit, TrainedMember, Training, Unavailable, Window
from foldcast.forecasters.volatility_features import CONTEXT, Agenda, Inputs, Tape
from foldcast.forecasters.volatility_model import BandModel, fit_bands
from foldcast.keys import code_digest
from foldcast.market.history import History

HORIZONS = {"1h": ("1h", "1d"), "1d": ("1d",)}  # of each timeframe
WARM_UP, MIN_ROWS, NAMED_RELEASES = 64, 200, 20


class Volatility(TrainedMember):
    """One version for each asset class, trained on every bar of its symbols."""

    context = CONTEXT
    batch = 1024
    per_class = True
    warm_start = False
    uses_releases = True

    def __init__(self, settings: VolatilitySettings) -> None:
        self.settings, self.refit = settings, settings.refit

    def identity(self) -> Any:
        files = (f"forecasters/volatility{part}.py" for part in ("", "_features", "_model"))
        return self.settings, code_digest(*files, libraries=("lightgbm",))

    def fit(self, training: Training, folder: Path) -> Fit:
        history, rows = training.history, {}
        names = _notable_releases(history)
        for timeframe, horizons in HORIZONS.items():
            tapes = _tapes(history, training.asset_class, timeframe, names)
            for horizon in horizons:
                if count := self._fit_horizon(tapes, horizon != timeframe, folder / f"{timeframe}-{horizon}"):
                    rows[f"{horizon} from {timeframe} bars"] = count
        if not rows:
            raise Unavailable(f"it needs {WARM_UP + MIN_ROWS} bars to learn from: add history, or start later")
        (folder / "releases.json").write_text(json.dumps(names))
        return Fit(True, f"learned from {max(rows.values()):,} bars", {"rows": rows})

    def load(self, folder: Path) -> "FittedVolatility":
        models = {path.name: BandModel.load(path) for path in folder.iterdir() if path.is_dir()}
        return FittedVolatility(models, json.loads((folder / "releases.json").read_text()))

    def _fit_horizon(self, tapes: list[Tape], whole_day: bool, folder: Path) -> int:
        """Fit and save one model, and return the number of rows behind it: 0 where they are too few."""
        steps = [tape.bars_a_day() if whole_day else 1 for tape in tapes]
        origins = [
            np.arange(WARM_UP, len(tape.closed) - ahead)[-max(self.settings.max_rows // len(tapes), 1) :]
            for tape, ahead in zip(tapes, steps, strict=True)
        ]
        if (count := sum(map(len, origins))) < MIN_ROWS:
            return 0
        parts = list(zip(tapes, origins, steps, strict=True))
        inputs = _joined([tape.inputs(at, ahead) for tape, at, ahead in parts])
        moves, activity = np.hstack([tape.outcomes(at, ahead) for tape, at, ahead in parts])
        fit_bands(inputs, moves, activity, max(steps), self.settings.rounds).save(folder)
        return count


@dataclass
class FittedVolatility:
    models: dict[str, BandModel]  # by timeframe and horizon
    releases: list[str]
    context: int = CONTEXT

    def forecast(self, windows: Sequence[Window]) -> np.ndarray:
        first, timeframe = windows[0], windows[0].instrument.timeframe
        names = [f"{timeframe}-{horizon}" for horizon in HORIZONS[timeframe]]
        if any(name not in self.models for name in names):
            raise Unavailable(f"this version had too few {timeframe} bars to learn from")
        agenda = Agenda(first.history.releases, first.symbol, self.releases)  # the schedule is the same at any origin
        rows = [_last_inputs(window, agenda) for window in windows]
        horizons = zip(names, zip(*rows, strict=True), strict=True)
        return np.stack([self.models[name].quantiles(_joined(inputs)) for name, inputs in horizons], axis=1)


def _last_inputs(window: Window, agenda: Agenda) -> list[Inputs]:
    tape = Tape(window.bars, window.instrument.timeframe, agenda, window.ahead)
    return [tape.inputs(np.array([len(window.bars) - 1]), steps) for steps in window.steps]


def _joined(parts: Sequence[Inputs]) -> Inputs:
    return Inputs(*map(np.concatenate, zip(*parts, strict=True)))


def _tapes(history: History, asset_class: str | None, timeframe: str, names: list[str]) -> list[Tape]:
    symbols = [name for name in history.symbols(asset_class) if history.instruments[name].timeframe == timeframe]
    return [
        Tape(bars, timeframe, Agenda(history.releases, symbol, names))
        for symbol in symbols
        if len(bars := history.bars(symbol)) > WARM_UP
    ]


def _notable_releases(history: History) -> list[str]:
    """Besides the headlines, the releases most often marked as of high impact in the last two years."""
    recent = pl.col("ts").is_between(history.as_of - timedelta(days=730), history.as_of)
    others = history.releases.filter(recent, ~pl.col("headline"), pl.col("symbol").is_null(), impact="high")
    counts = others.drop_nulls("event").group_by("event").len().sort("len", "event", descending=[True, False])
    return counts["event"].head(NAMED_RELEASES).to_list()

"""Cheap members for tests of the pipeline. Each workspace gets a copy of this file."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

NORMAL = np.array([-1.2816, 0.0, 1.2816])


class Drift:
    """Follows the last `context` bars. Beside a file named `trace`, it notes its process there and then dawdles."""

    context = 64
    batch = 40
    uses_releases = uses_leaders = False

    def __init__(self, pull=1.0):
        self.pull = pull

    def forecast(self, windows):
        if (trace := Path(__file__).with_name("trace")).exists():
            with trace.open("a") as file:
                print(os.getpid(), file=file)
            time.sleep(1)
        return [self.band(window) for window in windows]

    def band(self, window):
        returns, steps = np.diff(np.log(window.bars["close"].to_numpy())), np.array(window.steps)[:, None]
        return self.pull * returns.mean() * steps + returns.std() * np.sqrt(steps) * NORMAL


class Fitted:
    """Learns one number: the deviation of its class's returns."""

    context = 64
    refit = "month"
    per_class = True
    uses_releases = uses_leaders = False

    def fit(self, training, folder):
        history = training.history
        closes = [history.bars(symbol)["close"].log().diff().std() for symbol in history.symbols(training.asset_class)]
        (folder / "sigma.txt").write_text(repr(float(np.mean(closes))))

    def load(self, folder):
        self.sigma = float((folder / "sigma.txt").read_text())
        return self

    def forecast(self, windows):
        return [self.sigma * np.sqrt(window.steps)[:, None] * NORMAL for window in windows]


class Fragile(Drift):
    """Breaks in the way that a file named `fault` beside it says."""

    def forecast(self, windows):
        fault = Path(__file__).with_name("fault")
        how = fault.read_text() if fault.exists() else ""
        if how == "raise":
            raise RuntimeError("the weights fell off")
        return np.array(super().forecast(windows)) * (np.nan if how == "nan" else 1)


class Peeking(Drift):
    """Centres each band on a price that it finds in the next window of its batch."""

    def forecast(self, windows):
        closes = np.log([window.bars["close"][-1] for window in windows])
        return np.array(super().forecast(windows)) + 0.01 * np.diff(closes, append=closes[-1])[:, None, None]


class Pretrained(Drift):
    trained_through = datetime(2023, 4, 1, tzinfo=UTC)

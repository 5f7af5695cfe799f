"""Quantiles from a loaded Kronos, published or local, with or without an adapter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import torch

from foldcast.errors import ModelError
from foldcast.forecasters.dense import freeze
from foldcast.forecasters.events import Events, as_known
from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.generation import Sampler
from foldcast.forecasters.kronos.inputs import Inputs, ohlcv
from foldcast.forecasters.kronos.sampling import path_quantiles, stratified_uniforms
from foldcast.forecasters.protocol import LEVELS, Window

BATCH_VALUES = 2**17  # of one step's activations: few enough for a core's cache, and enough to dwarf Python's share
GPU_BATCH_VALUES = 2**20


class KronosForecaster:
    def __init__(self, model: Kronos, inputs: Inputs, paths: int) -> None:
        if model.tokenizer.shape.d_in != inputs.columns:
            raise ModelError(f"the tokenizer reads {model.tokenizer.shape.d_in} columns, not {inputs.columns}")
        freeze(model.tokenizer)
        freeze(model.predictor)
        self.inputs, self.paths, self.context = inputs, paths, inputs.context + inputs.warm_up
        self.sampler = Sampler(model, inputs.close, inputs.limit)
        self.conditioned = model.predictor.event_layer is not None
        budget = BATCH_VALUES if self.sampler.device.type == "cpu" else GPU_BATCH_VALUES
        self.together = max(1, budget // (paths * model.predictor.shape.d_model))

    def forecast(self, windows: Sequence[Window]) -> np.ndarray:
        events = Events(windows[-1].history, windows[-1].symbol) if self.conditioned else None
        bands = np.empty((len(windows), len(windows[0].steps), len(LEVELS)))
        for length, rows in self._batches(windows):
            returns = self.log_returns([windows[row] for row in rows], length, events)
            for row, paths in zip(rows, returns, strict=True):
                bands[row] = path_quantiles(paths[:, np.array(windows[row].steps) - 1], self.inputs.even)
        return bands

    def log_returns(self, windows: list[Window], length: int, events: Events | None) -> np.ndarray:
        """[window, path, step] for windows with equal steps, from the last `length` bars of each."""
        steps, total = max(windows[0].steps), length + self.inputs.warm_up
        bars = np.stack([ohlcv(window.bars, self.inputs.warm_up)[-total:] for window in windows])
        features, unit = self.inputs.features(bars, length)
        times = [_times(window, length, steps) for window in windows]
        arrays = [
            features,
            np.stack([self.inputs.stamps(frame, windows[0].instrument) for frame in times]),
            np.stack([stratified_uniforms(window.seed, self.paths, steps) for window in windows]),
        ]
        if events is not None:
            arrays.append(
                as_known(np.stack([events.channels(frame["closed_at"].to_numpy()) for frame in times]), length)
            )
        paths = self.sampler.generate(*(torch.from_numpy(array).to(self.sampler.device) for array in arrays))
        closes, anchor = (part[..., self.inputs.close].double().cpu().numpy() for part in (paths.bars, paths.anchor))
        return self.inputs.log_returns(closes + self._rounding(windows, steps), anchor, unit)

    def _rounding(self, windows: list[Window], steps: int) -> np.ndarray:
        """A code stands for a range of returns. Without this spread, quantiles would snap to the nearest code."""
        noise = [np.random.default_rng([window.seed, 1]).standard_normal((self.paths, steps)) for window in windows]
        return self.sampler.tokenizer.shape.rounding * np.stack(noise)

    def _batches(self, windows: Sequence[Window]) -> Iterator[tuple[int, list[int]]]:
        """Windows of one shape go together, so none is padded. A context leaves room for its steps in the limit."""
        alike = defaultdict(list)
        for row, window in enumerate(windows):
            steps = max(window.steps)
            alike[min(window.bars.height, self.inputs.context, self.inputs.limit - steps), steps].append(row)
        for (length, _), group in alike.items():
            for start in range(0, len(group), self.together):
                yield length, group[start : start + self.together]


def _times(window: Window, length: int, steps: int) -> pl.DataFrame:
    columns = ["ts", "closed_at"]
    return window.bars[columns].tail(length).vstack(window.ahead[columns].head(steps))

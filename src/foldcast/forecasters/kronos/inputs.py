"""How bars are shown to a model: price levels to the published ones, scaled returns to the local one."""

from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np
import polars as pl

from foldcast.config.base import AssetClass
from foldcast.config.data import Instrument

OHLCV = ["open", "high", "low", "close", "volume"]
HALF_LIFE = 48
DECAY = 0.5 ** (1 / HALF_LIFE)
MIN_MOVE = 1e-7
MAX_MOVES = 40


def ohlcv(bars: pl.DataFrame, lead: int = 0) -> np.ndarray:
    """[lead + bar, 5]. The `lead` rows before the first bar are NaN."""
    values = np.column_stack([bars[name].fill_null(0).to_numpy() for name in OHLCV])
    return np.vstack([np.full((lead, len(OHLCV)), np.nan), values])


def clock(times: pl.Series) -> np.ndarray:
    """[bar, 5]: minute, hour, weekday from 0, day and month."""
    parts = times.dt.minute(), times.dt.hour(), times.dt.weekday() - 1, times.dt.day(), times.dt.month()
    return np.column_stack([part.to_numpy() for part in parts]).astype(np.int64)


def with_amount(bars: np.ndarray) -> np.ndarray:
    return np.concatenate([bars, bars[..., 4:] * bars[..., :4].mean(-1, keepdims=True)], -1)


def standardise(columns: np.ndarray, known: int, clip: float = 5) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clipped z-scores of [..., bar, column] by the first `known` bars alone, with their mean and scale."""
    past = columns[..., :known, :]
    mean, scale = past.mean(-2, keepdims=True), past.std(-2, keepdims=True) + 1e-5
    return np.clip((columns - mean) / scale, -clip, clip).astype(np.float32), mean, scale


@dataclass(frozen=True)
class Levels:
    """Prices, volume and amount as z-scores of the context, which is what the published models were trained on."""

    context: int
    limit: int  # the most positions that the model reads
    columns: ClassVar = 6
    close: ClassVar = 3
    warm_up: ClassVar = 0
    causal: ClassVar = False  # bars of the context shape each other's scores, so they are no fair targets
    even: ClassVar = False  # a coarse id says too little of the next move for stratified draws to spread paths evenly

    def features(self, bars: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
        """Model input from [window, bar, 5], and each window's unit as a share of its last close."""
        volume = bars[:, :known, 4].mean(1)
        # The format adds an absolute 1e-5 to each deviation, which would flatten a coin that costs 1e-5.
        units = np.column_stack([*[bars[:, known - 1, 3]] * 4, np.where(volume > 0, volume, 1)]) / 1000
        scores, _, scale = standardise(with_amount(bars / units[:, None]), known)
        return scores, scale[:, 0, self.close] / 1000

    def stamps(self, times: pl.DataFrame, instrument: Instrument) -> np.ndarray:
        """A row for each bar but the last."""
        return clock(times["ts"])[:-1]

    def log_returns(self, closes: np.ndarray, anchor: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """[window, path, step], from the decoded last close: its rounding is as large as one bar's move."""
        return np.log1p(np.maximum((closes - anchor[..., None]) * unit[:, None, None], -0.99))


@dataclass(frozen=True)
class Returns:
    """Return, range and volume, each against its own trailing mean. A few bits hold these far better than levels."""

    context: int
    limit: ClassVar = 4096
    columns: ClassVar = 3
    close: ClassVar = 0
    warm_up: ClassVar = 4 * HALF_LIFE  # bars before the context that only set the trailing means
    causal: ClassVar = True
    even: ClassVar = True

    def features(self, bars: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
        """Model input from [window, warm_up + bar, 5], and each window's mean move after `known` bars.

        The return's column is the largest, so that the tokenizer spends most of its codes on it.
        """
        _, high, low, close, volume = np.moveaxis(bars, -1, 0)
        step = np.diff(np.log(close), prepend=np.nan)
        move, usual_volume = np.maximum(trailing_mean(np.abs(step)), MIN_MOVE), trailing_mean(volume)
        now, before = np.s_[:, self.warm_up :], np.s_[:, self.warm_up - 1 : -1]
        tiny = np.finfo(float).tiny ** 0.25
        columns = (
            3 * np.arcsinh(np.clip(step[now] / move[before], -MAX_MOVES, MAX_MOVES) / 2.5),
            np.log(np.clip(np.log(high / low)[now] / move[before], 0.2, MAX_MOVES) / 2) / 2,
            np.clip(np.log((volume[now] + tiny) / (usual_volume[before] + tiny)), -3, 3) / 4,
        )
        return np.nan_to_num(np.stack(columns, -1)).astype(np.float32), move[:, self.warm_up + known - 1]

    def stamps(self, times: pl.DataFrame, instrument: Instrument) -> np.ndarray:
        """A row for each bar but the last, with the scheduled time of the bar after it, in New York.

        A small model would learn dates by heart, so day and month give way to the hours that the market is shut
        before that bar, and to the kind of series.
        """
        daily = instrument.timeframe == "1d"
        stamps = clock(times["ts"] if daily else times["ts"].dt.convert_time_zone("America/New_York"))[1:]
        stamps[:, 3] = np.clip(np.diff(times["ts"].to_numpy()) // np.timedelta64(1, "D" if daily else "h") - 1, 0, 31)
        stamps[:, 4] = 2 * get_args(AssetClass).index(instrument.asset_class) + daily
        return stamps

    def log_returns(self, closes: np.ndarray, anchor: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """[window, path, step]. Each path's own moves carry its trailing mean forward."""
        moves = np.clip(2.5 * np.sinh(np.clip(closes / 3, -10, 10)), -MAX_MOVES, MAX_MOVES)
        growth = DECAY + (1 - DECAY) * np.abs(moves)
        return np.cumsum(moves * unit[:, None, None] * np.cumprod(growth, -1) / growth, -1)


Inputs = Levels | Returns


def trailing_mean(values: np.ndarray) -> np.ndarray:
    """The exponentially weighted mean along [window, bar], up to and including each bar. NaN carries no weight."""
    present = ~np.isnan(values)
    weights = present * DECAY ** -np.arange(values.shape[1])
    return np.cumsum(np.where(present, values, 0) * weights, 1) / np.maximum(np.cumsum(weights, 1), 1)

"""Runs in AutoGluon's own environment: FOLDER prices|returns START.

The models are those of its `medium_quality` preset, with the full Chronos-2 in place of the two small pretrained ones.
It is fitted once, on the bars before START. Every window goes into one call, which is its quickest way; so that no
window sees a later one, cross-learning is off.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

CONTEXT = 2048  # a quarter of its default, in its favour on time
LEVELS = ["0.1", "0.5", "0.9"]
MODELS = {
    **{name: {} for name in ("SeasonalNaive", "ETS", "Theta", "RecursiveTabular", "DirectTabular")},
    "Chronos2": {"model_path": "amazon/chronos-2", "cross_learning": False, "context_length": CONTEXT},
}


def table(series):
    frames = [values.rename("target").rename_axis("timestamp").to_frame() for values in series.values()]
    return TimeSeriesDataFrame(pd.concat(frames, keys=list(series), names=["item_id"]))


def bands(steps, last, target):
    """Log returns at one bar and at 24, from quantiles [step, level] in basis points."""
    if target == "prices":
        return (steps[[0, -1]] - last) / 1e4
    widths = steps - steps[:, [1]]
    day = steps[:, 1].sum() + np.array([-1, 0, 1]) * np.sqrt((widths**2).sum(axis=0))
    return np.array([steps[0], day]) / 1e4


def main(folder, target, start):
    closes = pd.read_parquet(folder / "bars.parquet").pivot(index="closed_at", columns="symbol", values="close")
    levels = 1e4 * np.log(closes.tz_localize(None).asfreq("h"))
    series = {name: (values if target == "prices" else values.diff()) for name, values in levels.items()}
    predictor = TimeSeriesPredictor(
        prediction_length=24, eval_metric="SQL", quantile_levels=[0.1, 0.5, 0.9], path=folder / target, verbosity=2
    )
    past = {name: values.loc[values.first_valid_index() : pd.Timestamp(start)] for name, values in series.items()}
    predictor.fit(table(past), hyperparameters=MODELS, num_val_windows=10, refit_every_n_windows=None)
    origins = list(pd.read_parquet(folder / "origins.parquet").itertuples(index=False))
    windows = {i: series[name].loc[: time.tz_localize(None)].tail(CONTEXT) for i, (name, time) in enumerate(origins)}
    forecasts = predictor.predict(table(windows))
    rows = [
        (name, horizon, time, *np.sort(band))
        for i, (name, time) in enumerate(origins)
        for horizon, band in zip(
            ("1h", "1d"), bands(forecasts.loc[i][LEVELS].to_numpy(), windows[i].iloc[-1], target), strict=True
        )
    ]
    pd.DataFrame(rows, columns=["symbol", "horizon", "origin_ts", *LEVELS]).to_parquet(folder / f"{target}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

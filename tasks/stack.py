"""Tasks of the stack stage."""

import json
from pathlib import Path

import polars as pl

from foldcast.config.stack import StackSettings
from foldcast.stack.refit import Refit, forecast_period
from foldcast.stack.serving import serve
from foldcast.tasks.base import compute_task


@compute_task
def fit_period(folder: Path, past: pl.DataFrame, rows: pl.DataFrame, refit: Refit) -> None:
    """Fit the stack on the labels known at one refit, and forecast until the next."""
    stack, ensemble, variants = forecast_period(past, rows, refit)
    ensemble.write_parquet(folder / "ensemble.parquet")
    variants.write_parquet(folder / "variants.parquet")
    (folder / "fit.json").write_text(json.dumps({"reason": stack.note, "metrics": json.dumps(stack.metrics)}))


@compute_task
def serve_forecasts(folder: Path, table: pl.DataFrame, refits: list[Refit], settings: StackSettings) -> None:
    """Apply the gate, calibrate what serves, and take every model's positions."""
    for name, frame in serve(table, refits, settings)._asdict().items():
        frame.write_parquet(folder / f"{name}.parquet")

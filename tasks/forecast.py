"""Inference."""

from pathlib import Path

from foldcast.forecasters.inference import loaded, predict
from foldcast.forecasters.plan import Batch
from foldcast.forecasters.protocol import Member, Unavailable
from foldcast.tasks.base import compute_task


@compute_task
def forecast_batch(folder: Path, member: Member, weights: Path | None, model_key: str, batch: Batch) -> None:
    """Forecast some origins of one symbol with one version of one member."""
    try:
        rows = predict(loaded(member, weights, model_key), batch, member.context)
    except Unavailable as reason:
        (folder / "unavailable.txt").write_text(str(reason), encoding="utf-8")
    else:
        rows.write_parquet(folder / "forecasts.parquet")

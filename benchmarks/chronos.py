"""A backfill of Chronos-2 with its real weights, beside the library's own `predict` at its best batch size."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks._inputs import windows
from benchmarks.harness import Result, best_of
from foldcast.config.members import ChronosSettings
from foldcast.forecasters.chronos import ADVICE, BATCH, Chronos, prediction_length
from foldcast.forecasters.chronos_model import library_pipeline
from foldcast.forecasters.dense import best_device
from foldcast.forecasters.weights import locate

ORIGINS = 64
BATCH_SIZES = (8, 16, 32, 64)


def run(peer: Path | None, cases: list[str]) -> Iterable[Result]:
    """Our time is the whole member's, from windows to quantiles; the library's is its `predict` alone."""
    if cases and "backfill" not in cases:
        return
    member = Chronos(ChronosSettings())
    batch, library = windows(ORIGINS, member.context), library_pipeline(locate(member.source, ADVICE))
    inputs = [member.task(window) for window in batch], prediction_length(batch[0])
    ours, theirs = (np.stack(side.predict(*inputs, batch_size=BATCH)) for side in (member.pipeline(), library))
    difference = float(np.abs(ours - theirs).max() / theirs.std())
    if difference > 1e-3:
        raise AssertionError(f"the outputs differ by {difference:.2g} of their deviation")
    times = {size: best_of(partial(library.predict, *inputs, batch_size=size), 2) for size in BATCH_SIZES}
    best = min(times, key=times.__getitem__)
    details = {
        "origins": ORIGINS,
        "context": member.settings.context,
        "device": str(best_device()),
        "threads": torch.get_num_threads(),
        "largest_difference_in_deviations": difference,
    }
    seconds = best_of(partial(member.forecast, batch))
    yield Result("backfill", seconds, f"Chronos2Pipeline.predict, batches of {best}", times[best], details)

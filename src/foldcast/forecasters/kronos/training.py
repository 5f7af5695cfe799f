"""The optimiser's loop, the predictor's loss, and the test that a new version must pass."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.samples import Batch, Samples
from foldcast.forecasters.protocol import Fit

PASS_VALUES = 2**19  # of one layer's activations in one pass; larger batches add up their gradients


def optimise(model: nn.Module, losses: Callable[[int], Iterable[Tensor]], steps: int, rate: float) -> None:
    """AdamW with a short warm-up and a linear decay. `losses` yields the parts of one step's loss."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / (1 + 0.03 * steps), 1 - step / steps)
        for loss in losses(step):
            loss.backward()
        nn.utils.clip_grad_norm_(parameters, 3.0)
        optimiser.step()
        optimiser.zero_grad()


def next_bar_losses(model: Kronos, samples: Samples, cuts: np.ndarray, **options: bool) -> Iterator[Tensor]:
    """Parts that add up to the mean cross-entropy of these windows."""
    size = max(1, PASS_VALUES // (samples.context * model.predictor.shape.d_model))
    for start in range(0, len(cuts), size):
        part = cuts[start : start + size]
        yield _loss(model, samples.batch(part, **options)) * len(part) / len(cuts)


@torch.no_grad()
def holdout_loss(model: Kronos, samples: Samples, windows: int) -> float:
    return float(sum(next_bar_losses(model, samples, samples.spaced_holdout(windows), targets_only=True)))


def judge(candidate: Kronos, incumbent: Kronos | None, samples: Samples, windows: int) -> Fit:
    """Promote a version that beats the one in force on bars later than any that either was fitted to."""
    loss = holdout_loss(candidate, samples, windows)
    since = str(np.datetime_as_string(samples.split, "D"))
    metrics = {"holdout_from": since, "holdout_loss": loss, "training_windows": len(samples.training)}
    if not np.isfinite(loss):
        return Fit(False, "training diverged: lower its learning_rate", {})
    if incumbent is None:
        return Fit(True, "the first version", metrics)
    before = holdout_loss(incumbent, samples, windows)
    reason = f"loss {loss:.4f} on bars since {since}, against {before:.4f} for the version in force"
    return Fit(loss < before, reason, metrics | {"incumbent_loss": before})


def _loss(model: Kronos, batch: Batch) -> Tensor:
    with torch.no_grad():
        ids = model.tokenizer.encode(batch.bars)
    losses = model.predictor.losses(ids, model.predictor.conditions(batch.stamps, batch.events))
    return (losses * batch.weights).sum() / batch.weights.sum()

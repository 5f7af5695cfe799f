"""Training the small Kronos on a workspace's own bars."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foldcast.config.members import LocalSettings
from foldcast.forecasters.dense import best_device
from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.inputs import Returns
from foldcast.forecasters.kronos.layers import initialise
from foldcast.forecasters.kronos.predictor import Predictor
from foldcast.forecasters.kronos.samples import TARGETS, Samples
from foldcast.forecasters.kronos.shapes import PredictorShape, TokenizerShape
from foldcast.forecasters.kronos.tokenizer import Tokenizer
from foldcast.forecasters.kronos.training import judge, next_bar_losses, optimise
from foldcast.forecasters.protocol import Fit, Training

TOKENIZER_RATE = 1e-2
TOKENIZER_WINDOWS = 32
STRETCHED_WINDOWS = 4
MAX_EPOCHS = 20  # more passes over a short history would learn it by heart


def fresh(settings: LocalSettings, seed: int) -> Kronos:
    bits: dict[str, Any] = {"s1_bits": settings.bits, "s2_bits": settings.bits}
    width = settings.width
    coder = {"d_in": Returns.columns, "n_enc_layers": 2, "n_dec_layers": 2, "group_size": settings.bits}
    model = Kronos(
        Tokenizer(TokenizerShape(d_model=32, n_heads=1, ff_dim=64, **coder, **bits)),
        Predictor(
            PredictorShape(d_model=width, n_heads=width // 16, ff_dim=2 * width, n_layers=settings.layers, **bits)
        ),
    )
    generator = torch.Generator().manual_seed(seed)
    for part in (model.tokenizer, model.predictor):
        initialise(part, generator)
        part.to(best_device())
    with torch.no_grad():  # ids are scaled up by this on the way in, and would drown the time of day
        model.predictor.embedding.fusion_proj.weight *= 0.25
    return model


def fit_local(settings: LocalSettings, training: Training, folder: Path) -> Fit:
    """A later version keeps the tokenizer of the one in force, so their losses compare, and trains its predictor on."""
    history, random = training.history, np.random.default_rng(training.seed)
    samples = Samples(history, history.symbols(), Returns(settings.context), settings.holdout_days)
    if training.incumbent is None:
        model, incumbent = fresh(settings, training.seed), None
        _train_tokenizer(model.tokenizer, samples, random, settings.tokenizer_steps)
        _train_predictor(model, samples, random, settings, settings.steps, settings.learning_rate)
    else:
        model, incumbent = Kronos.open(training.incumbent), Kronos.open(training.incumbent)
        _train_predictor(model, samples, random, settings, settings.refit_steps, settings.learning_rate / 3)
    model.save(folder)
    return judge(model, incumbent, samples, settings.holdout_windows)


def _train_tokenizer(tokenizer: Tokenizer, samples: Samples, random: np.random.Generator, steps: int) -> None:
    """Until the last steps some windows are stretched: the moves that follow a release are too rare to earn codes."""
    pool = samples.batch(samples.draw(random, 64 * TOKENIZER_WINDOWS), mirror=True).bars[:, -TARGETS:]

    def losses(step: int) -> Iterator[torch.Tensor]:
        bars = pool[random.integers(len(pool), size=TOKENIZER_WINDOWS)]
        if step < 0.85 * steps:
            bars[:STRETCHED_WINDOWS] *= 2.5
        yield tokenizer.loss(bars)

    optimise(tokenizer, losses, steps, TOKENIZER_RATE)
    with torch.no_grad():
        errors = (tokenizer.decode(tokenizer.encode(pool)) - pool)[..., Returns.close]
    tokenizer.shape.rounding = float(errors.square().mean().sqrt())


def _train_predictor(
    model: Kronos, samples: Samples, random: np.random.Generator, settings: LocalSettings, steps: int, rate: float
) -> None:
    enough = 1 + MAX_EPOCHS * len(samples.training) // (settings.batch * settings.context)
    optimise(
        model.predictor,
        lambda _: next_bar_losses(model, samples, samples.draw(random, settings.batch), mirror=True),
        min(steps, enough),
        rate,
    )

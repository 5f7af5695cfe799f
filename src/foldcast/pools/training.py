"""Train a pool on random bouts of one span, and choose among its updates by the span's last part."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from foldcast.config.pools import Training
from foldcast.errors import DataError, ModelError
from foldcast.pools import optimiser
from foldcast.pools.causality import require_causal
from foldcast.pools.history import Arrays, History
from foldcast.pools.parameters import fixed_names, initialise
from foldcast.pools.pool import Market, Pool
from foldcast.pools.runtime import float64
from foldcast.pools.schedule import Refit
from foldcast.pools.window import market_from, with_noise

CHECKPOINT_SECONDS = 2.0
NOISE_UPDATES = 10  # that share one draw of price noise, which costs more than an update


@dataclass(frozen=True)
class Fit:
    """The chosen parameter set, with a set axis of length 1, and how it was reached."""

    params: Arrays
    score: float
    history: History


def train(
    refit: Refit,
    *,
    params: Arrays | None = None,
    checkpoint: Path | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> Fit:
    """Start from `params`, or go on from `checkpoint` to the result an unbroken run would have had."""
    training = refit.settings.training
    with float64(training.device):
        trainer = Trainer(refit)
        params = params or initialise(refit.settings, trainer.pool.rule)
        if refit.settings.rule_source:
            require_causal(refit.settings.base_rule, trainer.pool, params, trainer.market)
        history, state = History(), optimiser.initial_state(trainer.recipe, params)
        if checkpoint and checkpoint.is_file():
            history, leaves = History.load(checkpoint)
            params, state = history.params[-1], jax.tree.unflatten(jax.tree.structure(state), leaves)
        advance(len(history))
        saved = time.monotonic()
        while not history.is_finished(training):
            params, state, objectives = trainer.step(len(history), params, state)
            history.add(params, objectives, trainer.score(params))
            if checkpoint and (history.is_finished(training) or time.monotonic() - saved >= CHECKPOINT_SECONDS):
                history.save(checkpoint, jax.tree.leaves(state))
                saved = time.monotonic()
            advance(1)
        advance(training.iterations + 1 - len(history))
        return trainer.choose(history)


class Trainer:
    """A span's market, split into the part that bouts are drawn from and the part that scores them."""

    def __init__(self, refit: Refit) -> None:
        settings, prices = refit.settings, refit.prices
        self.settings, self.training = settings, settings.training
        self.pool = jax.device_put(Pool.of(settings, prices.minutes, closes=prices.market_closes))
        self.rows = prices.row(refit.end) - prices.row(refit.start) + 1
        self.fitted = self.rows - int(self.training.val_fraction * self.rows)
        self.offsets = max(self.training.bout_offset_minutes // prices.minutes, 1)
        if self.fitted - self.offsets < 3 or (self.training.val_fraction and self.rows - self.fitted < 2):
            raise DataError(
                f"{refit.start:%Y-%m-%d} to {refit.end:%Y-%m-%d} is too short to train on: lengthen it, or change"
                f" bout_offset_minutes ({self.training.bout_offset_minutes}) or val_fraction"
            )
        self.market, self.first = market_from(settings, prices, refit.start, self.rows)
        span = -(-self.offsets // (settings.chunk_minutes // prices.minutes)) + 1
        self.recipe = optimiser.Recipe.of(self.training, self.fitted - self.offsets - 1, span, fixed_names(settings))
        self.knobs = optimiser.knobs(self.training)
        self._noisy = -1, self.market

    def step(self, iteration: int, params: Arrays, state: Any) -> tuple[Arrays, Any, np.ndarray]:
        """One update. Its random draws depend on the seed and the iteration alone."""
        generator = np.random.default_rng([self.training.seed, iteration])
        starts = self.first + bout_offsets(self.training, self.offsets, generator)
        market, knob = self._market(iteration), self.knobs[iteration]
        moved, state, objectives = optimiser.update(self.recipe, self.pool, market, params, state, starts, knob)
        params = {name: np.asarray(value) for name, value in moved.items()}
        sound = np.isfinite(np.hstack([value.reshape(len(value), -1) for value in params.values()])).all(1)
        if not sound.all():
            params, state = self._restart(sound, params, state, int(generator.integers(2**32)))
        return params, state, np.asarray(objectives)

    def score(self, params: Arrays) -> np.ndarray:
        """On the validation part if there is one, else on the training part; never on noise or later prices."""
        part = self.training.selection_metric, self.rows, self.fitted % self.rows
        return np.asarray(optimiser.score(*part, self.pool, self.market, params, np.int64(self.first)))

    def choose(self, history: History) -> Fit:
        """The best set of the best update. An average replaces that, unless validation speaks against it."""
        params, scores = history.params[history.best], history.scores[history.best]
        if self.training.swa and (average := history.average(self.training)):
            averaged = np.nan_to_num(self.score(average), nan=-np.inf)
            if not self.training.val_fraction or averaged.mean() > scores.mean():
                params, scores = average, averaged
        if not np.isfinite(scores.max()):
            raise ModelError(
                f"no parameter set has a finite {self.training.selection_metric}: check the rule and prices"
            )
        return Fit({name: value[[scores.argmax()]] for name, value in params.items()}, float(scores.max()), history)

    def _market(self, iteration: int) -> Market:
        draw, sigma = iteration // NOISE_UPDATES, self.training.price_noise_sigma
        if sigma and draw != self._noisy[0]:
            generator = np.random.default_rng([self.training.seed, draw, 1])
            self._noisy = draw, with_noise(self.market, self.pool.chunk, sigma, generator)
        return self._noisy[1]

    def _restart(self, sound: np.ndarray, params: Arrays, state: Any, seed: int) -> tuple[Arrays, Any]:
        """Draw the sets that are no longer finite afresh."""
        fresh = initialise(self.settings.override({"init_seed": seed}), self.pool.rule)
        blank = optimiser.initial_state(self.recipe, fresh)
        return jax.tree.map(lambda old, new: np.where(sound, old.T, new.T).T, (params, state), (fresh, blank))


def bout_offsets(training: Training, choices: int, generator: np.random.Generator) -> np.ndarray:
    """A batch of offsets below `choices`. They are distinct unless there are too few."""
    count = training.batch_size
    if training.sample_method == "stratified":
        edges = np.arange(count + 1) * choices // count
        return generator.integers(edges[:-1], np.maximum(edges[1:], edges[:-1] + 1))
    odds = np.exp(5 * np.arange(choices) / choices) if training.sample_method == "exponential" else None
    return generator.choice(choices, count, replace=count > choices, p=None if odds is None else odds / odds.sum())

"""One step of gradient ascent for every parameter set, and the learning rates."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from foldcast.config.pools import Training
from foldcast.pools.objectives import OBJECTIVES, reads_every_row
from foldcast.pools.parameters import START
from foldcast.pools.pool import Market, Pool
from foldcast.pools.rules import Parameters
from foldcast.pools.runtime import compiled
from foldcast.pools.simulation import Bouts

PIECE_CELLS = 2**21  # weights that are held at once, where an update needs those of every row
SIDE_BY_SIDE = 16  # the fewest pools that keep the CPU busy when each row waits for the one before


class Recipe(NamedTuple):
    """The part of training that is compiled in."""

    objective: str
    penalised: bool
    bout_rows: int
    span: int  # the updates among which bouts start
    fixed: tuple[str, ...]
    adam: bool
    plateau: tuple[float, int] | None

    @classmethod
    def of(cls, training: Training, bout_rows: int, span: int, fixed: tuple[str, ...]) -> "Recipe":
        plateau = (training.plateau_factor, training.plateau_patience) if training.plateau_decay else None
        penalised, adam = training.turnover_penalty > 0, training.optimiser != "sgd"
        return cls(training.objective, penalised, bout_rows, span, fixed, adam, plateau)


def knobs(training: Training) -> np.ndarray:
    """The numbers of each update, one row each: learning rate, clip norm, weight decay and turnover penalty."""
    clip = training.clip_norm if training.clip_gradients and training.optimiser != "sgd" else 1e300
    decay = training.weight_decay if training.optimiser == "adamw" else 0
    return np.column_stack(np.broadcast_arrays(learning_rates(training), clip, decay, training.turnover_penalty))


def learning_rates(training: Training) -> np.ndarray:
    peak, steps = training.base_lr, max(training.iterations, 2)
    if training.schedule == "constant":
        return np.full(training.iterations + 1, peak)
    last = min(max(peak / training.lr_decay_ratio, training.min_lr), peak)
    schedule = {
        "cosine": optax.cosine_decay_schedule(peak, steps, last / peak),
        "exponential": optax.exponential_decay(peak, steps, last / peak),
        "warmup_cosine": optax.warmup_cosine_decay_schedule(
            last, peak, min(training.warmup_steps, steps - 1), steps, last
        ),
    }[training.schedule]
    return np.asarray(schedule(jnp.arange(training.iterations + 1)))


def _chain(recipe: Recipe, rate: Any, clip: Any, decay: Any) -> Any:
    steps = [optax.clip_by_global_norm(clip), optax.adamw(rate, weight_decay=decay) if recipe.adam else optax.sgd(rate)]
    return optax.chain(*steps, *([optax.contrib.reduce_on_plateau(*recipe.plateau)] if recipe.plateau else []))


def _trained(recipe: Recipe, params: Parameters) -> Parameters:
    return {name: value for name, value in params.items() if name not in recipe.fixed}


@compiled("recipe")
def initial_state(recipe: Recipe, params: Parameters) -> Any:
    return jax.vmap(_chain(recipe, 1.0, 1.0, 0.0).init)(_trained(recipe, params))


def _bouts_at_once(recipe: Recipe, pool: Pool, shape: tuple[int, ...], batch: int) -> int:
    """A whole batch of minutes would take gigabytes, and most of its time in waiting for them."""
    (sets, assets), kernel = shape, pool.form in ("kernel", "pair")
    sparse = pool.form == "closed" or (kernel and pool.linear and not recipe.penalised)
    if sparse and not reads_every_row(recipe.objective):
        return batch
    fewest = SIDE_BY_SIDE // sets if kernel or pool.form == "arbitraged" else 1
    most = max(PIECE_CELLS // (recipe.bout_rows * sets * assets), fewest, 1)
    return max(count for count in range(1, min(most, batch) + 1) if batch % count == 0)


@compiled("recipe")
def update(
    recipe: Recipe, pool: Pool, market: Market, params: Parameters, state: Any, starts: Array, knob: Array
) -> tuple[Parameters, Any, Array]:
    """New parameters, the optimiser's new state, and each set's mean objective before the step."""
    rate, clip, decay, penalty = knob

    @partial(jax.grad, has_aux=True)
    def slope(trained: Parameters, piece: Array) -> tuple[Array, Array]:
        bouts = Bouts.of(pool, params | trained, market, piece, recipe.bout_rows, recipe.span)
        scores = OBJECTIVES[recipe.objective](bouts) - (penalty * bouts.turnover() if recipe.penalised else 0)
        return -scores.mean(1).sum(), scores.mean(1)

    def step(gradient: Parameters, state: Any, trained: Parameters, score: Array) -> tuple[Parameters, Any]:
        changes, state = _chain(recipe, rate, clip, decay).update(gradient, state, trained, value=-score)
        return optax.apply_updates(trained, changes), state

    trained = _trained(recipe, params)
    pieces = starts.reshape(-1, _bouts_at_once(recipe, pool, params[START].shape, len(starts)))
    if len(pieces) == 1:
        gradient, scores = slope(trained, starts)
    else:
        gradient, scores = jax.tree.map(lambda each: each.mean(0), jax.lax.map(partial(slope, trained), pieces))
    trained, state = jax.vmap(step)(gradient, state, trained, scores)
    return params | trained, state, scores


@compiled("metric", "rows", "skipped")
def score(metric: str, rows: int, skipped: int, pool: Pool, market: Market, params: Parameters, start: Array) -> Array:
    """Each set's `metric` over one unbroken run of `rows`, leaving out the first `skipped`."""
    return OBJECTIVES[metric](Bouts.of(pool, params, market, start[None], rows).after(skipped))[:, 0]

"""Points of a search space: drawn by Optuna's samplers, or next to another point."""

import json
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from foldcast.config.search import Dimension, Method, Space
from foldcast.errors import ConfigError
from foldcast.keys import seed as derive_seed
from foldcast.search.trial import Params

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.samplers import GridSampler
    from optuna.trial import FrozenTrial

MAX_GRID = 1_000_000
NEIGHBOUR_STEP = 0.15  # of a range's width, on its own scale
STARTUP_TRIALS = 6  # random draws before Bayesian search has something to model

Point = dict[str, Any]  # as Optuna holds it: a listed value is its index, so that values may be lists or tables


class Sampler:
    """A draw depends on the seed and the trial's number alone, so a resumed search goes on as if never stopped."""

    def __init__(self, space: Space, method: Method, seed: int) -> None:
        self.space, self.method, self.seed = dict(sorted(space.items())), method, seed
        self._drawn: dict[int, Point] = {}
        self.size = _grid_size(self.space) if method == "grid" else None

    @cached_property
    def distributions(self) -> dict[str, "BaseDistribution"]:
        return {name: _distribution(dimension) for name, dimension in self.space.items()}

    def draw(self, number: int, history: Sequence["FrozenTrial"] = (), maximize: bool = True) -> Point:
        if self.method == "bayes":
            return self._ask(number, history, maximize)
        if number not in self._drawn:
            self._drawn[number] = self._on_grid(number) if self.method == "grid" else self._ask(number, (), maximize)
        return self._drawn[number]

    def params(self, point: Point) -> Params:
        return {name: item.values[point[name]] if item.values else point[name] for name, item in self.space.items()}

    def _ask(self, number: int, history: Sequence["FrozenTrial"], maximize: bool) -> Point:
        optuna, seed = quiet_optuna(), derive_seed(self.seed, number) % 2**32
        sampler = optuna.samplers.RandomSampler(seed=seed)
        if self.method == "bayes":
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=True, constant_liar=True
            )
        scratch = optuna.create_study(sampler=sampler, direction="maximize" if maximize else "minimize")
        scratch.add_trials(_without_attributes(trial) for trial in history)
        return scratch.ask(self.distributions).params

    @cached_property
    def _grid(self) -> "GridSampler":
        axes = {name: range(len(item.values)) if item.values else _steps(item) for name, item in self.space.items()}
        return quiet_optuna().samplers.GridSampler(axes, seed=self.seed % 2**32)

    def _on_grid(self, number: int) -> Point:
        optuna = quiet_optuna()
        study, trial = optuna.create_study(), optuna.create_trial(value=0, system_attrs={"grid_id": number})
        return {name: self._grid.sample_independent(study, trial, name, d) for name, d in self.distributions.items()}


def sampler_for(space: Space, method: Method, seed: int) -> Sampler:
    """Searches of one space share their random and grid draws."""
    return _shared_sampler(json.dumps({name: item.model_dump() for name, item in space.items()}), method, seed)


@lru_cache(maxsize=32)
def _shared_sampler(space: str, method: Method, seed: int) -> Sampler:
    return Sampler({name: Dimension(**item) for name, item in json.loads(space).items()}, method, seed)


def neighbours(space: Space, params: Params) -> list[Params]:
    """The points one step from `params` in one dimension."""
    return [params | {name: value} for name, item in space.items() for value in _beside(item, params[name])]


def quiet_optuna() -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def _without_attributes(trial: "FrozenTrial") -> "FrozenTrial":
    kept = ("state", "value", "params", "distributions", "intermediate_values")
    return quiet_optuna().create_trial(**{name: getattr(trial, name) for name in kept})


def _distribution(item: Dimension) -> "BaseDistribution":
    kinds = quiet_optuna().distributions
    if item.values:
        return kinds.CategoricalDistribution(range(len(item.values)))
    if item.is_integer:
        return kinds.IntDistribution(item.low, item.high, log=item.log, step=item.step or 1)
    return kinds.FloatDistribution(item.low, item.high, log=item.log, step=item.step)


def _bounds(item: Dimension) -> tuple[float, float]:
    assert item.low is not None and item.high is not None
    return item.low, item.high


def _count(name: str, item: Dimension) -> int:
    if item.values:
        return len(item.values)
    if item.step is None and not item.is_integer:
        raise ConfigError(f"grid search cannot list the range of '{name}': give it values or a step")
    low, high = _bounds(item)
    return math.floor((high - low) / (item.step or 1) + 1e-9) + 1


def _grid_size(space: Space) -> int:
    size = math.prod(_count(name, item) for name, item in space.items())
    if size > MAX_GRID:
        raise ConfigError(f"the grid has {size:,} points and the limit is {MAX_GRID:,}: use random or bayes")
    return size


def _steps(item: Dimension) -> list[float]:
    return [round(_bounds(item)[0] + index * (item.step or 1), 12) for index in range(_count("", item))]


def _beside(item: Dimension, value: Any) -> list[Any]:
    if item.values:
        at = item.values.index(value)
        return [item.values[index] for index in (at - 1, at + 1) if 0 <= index < len(item.values)]
    low, high = _bounds(item)
    if item.log:
        factor = (high / low) ** NEIGHBOUR_STEP
        down, up = value - value / factor, value * factor - value
    else:
        down = up = (high - low) * NEIGHBOUR_STEP
    if unit := item.step or int(item.is_integer):
        down, up = (max(1, round(distance / unit)) * unit for distance in (down, up))
    moved = (max(low, round(value - down, 12)), min(high, round(value + up, 12)))
    return [other for other in moved if not math.isclose(other, value)]

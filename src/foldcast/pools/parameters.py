"""Starting parameters. A rule's are (sets, members, assets); those that members share have no member axis."""

import warnings

import numpy as np
from scipy.special import logit

from foldcast.config.pools import DAY, Bounds, PoolSettings
from foldcast.errors import ConfigError
from foldcast.pools.estimators import decay_of
from foldcast.pools.rules import Parameter, Rule
from foldcast.pools.runtime import compiled, float64

Arrays = dict[str, np.ndarray]
START = "initial_weights_logits"
BOUNDS = ("raw_min_budget", "raw_min_logits", "raw_gap_logits")
_decay_of = compiled()(decay_of)


def initialise(settings: PoolSettings, rule: Rule) -> Arrays:
    sets, members, assets = settings.training.parameter_sets, settings.member_count, len(settings.symbols)
    specs = _specifications(settings, rule)
    shape = (sets * members, len(specs), 1 if settings.force_scalar else assets)
    method = settings.init or ("lhs" if members > 1 else "gaussian")
    columns = (_gaussian if method == "gaussian" else _spread)(list(specs.values()), shape, method, settings)
    shared = {START: np.broadcast_to(np.asarray(settings.initial.weights_logits, float), assets)}
    if settings.bounds:
        shared |= _raw_bounds(settings.bounds)
    drawn = {name: column.reshape(sets, members, -1) for name, column in zip(specs, columns, strict=True)}
    return drawn | {name: np.stack([value] * sets) for name, value in shared.items()}


def fixed_names(settings: PoolSettings) -> tuple[str, ...]:
    """The parameters that training leaves alone."""
    return (START, *BOUNDS) if settings.bounds and settings.bounds.frozen else (START,)


def _specifications(settings: PoolSettings, rule: Rule) -> dict[str, Parameter]:
    standard = _standard(settings)
    if unknown := [name for name, own in rule.parameters if not own and name not in standard]:
        raise ConfigError(f"rule '{settings.base_rule}' uses '{unknown[0]}': declare it as a Parameter")
    specs = {name: own or standard[name] for name, own in rule.parameters}
    return specs | ({"memory_days_2": specs.get("memory_days_2", standard["memory_days_2"])} if rule.target else {})


def _standard(settings: PoolSettings) -> dict[str, Parameter]:
    def unsquare(value: float) -> float:
        return value - 1 / value

    initial = settings.initial
    days = initial.memory_days + np.array([0.0, initial.memory_days_delta])
    with float64():
        first, second = logit(np.asarray(_decay_of(days, settings.chunk_minutes / DAY)))
    return {
        "log_k": Parameter(np.log2(initial.k_per_day), (-6.6, 12)),
        "sp_k": Parameter(unsquare(initial.k_per_day), (-1, 100)),
        "k": Parameter(initial.k_per_day),
        "logit_lamb": Parameter(first, (-4, 8)),
        "logit_delta_lamb": Parameter(second - first, (-5, 5)),
        "sp_amplitude": Parameter(unsquare(2**initial.log_amplitude), (-3, 4)),
        "sp_width": Parameter(unsquare(2**initial.raw_width), (-3, 3)),
        "sp_exponents": Parameter(initial.raw_exponents, (-2, 4)),
        "sp_pre_exp_scaling": Parameter(unsquare(initial.pre_exp_scaling), (-3, 2)),
        "memory_days_1": Parameter(days[0]),
        "memory_days_2": Parameter(days[1]),
    }


def _gaussian(specs: list[Parameter], shape: tuple[int, ...], _: str, settings: PoolSettings) -> list[np.ndarray]:
    """The first member sits at the base values, and the others scatter round it."""
    rows, count, width = shape
    noise = np.random.RandomState(settings.init_seed).normal(size=(count, rows - 1, width)) * 2 * settings.init_scale
    return [spec.base + np.vstack([np.zeros(width), draws]) for spec, draws in zip(specs, noise, strict=True)]


def _spread(specs: list[Parameter], shape: tuple[int, ...], method: str, settings: PoolSettings) -> list[np.ndarray]:
    """Members fill each parameter's span, or else a band of `init_scale` round its base value."""
    rows, count, width = shape
    design = _design(method, rows, count * width, settings.init_seed).reshape(shape).swapaxes(0, 1)
    scale = settings.init_scale
    spans = [spec.span or (spec.base * (1 - scale), spec.base * (1 + scale)) for spec in specs]
    return [low + unit * (high - low) for (low, high), unit in zip(spans, design, strict=True)]


def _design(method: str, rows: int, columns: int, seed: int) -> np.ndarray:
    """Points in the unit cube. The order of the draws is quantammsim's, so that a seed means the same in both."""
    generator = np.random.default_rng(seed)
    if method == "sobol":
        from scipy.stats import qmc

        with warnings.catch_warnings(action="ignore"):  # SciPy prefers a power of two
            return qmc.Sobol(columns, seed=seed).random(rows + 1)[1:]
    if method == "grid":
        return _grid(rows, columns, generator)
    strata = [
        generator.permutation(rows) + (generator.random(rows) if method == "lhs" else 0.5) for _ in range(columns)
    ]
    return np.stack(strata, axis=1) / rows


def _grid(rows: int, columns: int, generator: np.random.Generator) -> np.ndarray:
    levels = np.linspace(0.1, 0.9, max(2, int(np.ceil(rows ** (1 / columns)))))
    points = len(levels) ** columns
    if points >= 2**63:  # too many to number, and so many that independent draws do not collide
        return generator.choice(levels, (rows, columns))
    chosen = generator.choice(points, rows, replace=False) if points > rows else np.arange(rows)
    return levels[np.stack(np.unravel_index(chosen, (len(levels),) * columns), axis=1)]


def _raw_bounds(bounds: Bounds) -> Arrays:
    def raw(share: np.ndarray) -> np.ndarray:
        return logit(np.clip(share, 1e-6, 1 - 1e-6))

    lower, upper = np.array(bounds.lower), np.array(bounds.upper)
    values = raw(lower.sum()), np.log(lower / (lower.sum() + 1e-8) + 1e-8), raw((upper - lower) / (1 - lower + 1e-8))
    return dict(zip(BOUNDS, values, strict=True))

"""Quantiles of the return at one horizon, in three steps: its scale, its shape at that scale, and a calibration."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from foldcast.forecasters.protocol import LEVELS
from foldcast.forecasters.volatility_features import Inputs

if TYPE_CHECKING:
    from lightgbm import Booster

COMMON = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "max_bin": 63, "seed": 0, "verbose": -1}
RIDGE = 30
QUANTILE_ROWS = 25_000  # drawn for each quantile tree, whose leaves are found by sorting
TRUST = 0.6  # the quantile trees' share of the shape; the rest is a symmetric band about zero
# Wanted on the training rows: without a major release, and with one. The trees fit the few releases too well.
COVERAGE = (0.8, 0.83)
TREES = ("scale", "p10", "p50", "p90")


@dataclass(frozen=True)
class BandModel:
    coefficients: np.ndarray  # of the log-linear model of scale, the intercept last
    trees: list["Booster"]  # as in TREES
    half_width: float = 1.0  # of the symmetric band, in scales
    stretch: tuple[float, ...] = (1.0, 1.0)  # as in COVERAGE

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        """p10, p50 and p90 of the log return, shaped [origin, 3]."""
        scale = self.scale(inputs)
        x = np.column_stack([inputs.shape, scale])
        learned = np.sort(np.column_stack([trees.predict(x, num_threads=1) for trees in self.trees[1:]]))
        shape = TRUST * learned + (1 - TRUST) * self.half_width * np.array([-1, 0, 1])
        stretch = np.array(self.stretch)[inputs.shape[:, :1].astype(int)]
        return (shape[:, 1:2] + stretch * (shape - shape[:, 1:2])) * (scale * inputs.unit)[:, None]

    def scale(self, inputs: Inputs) -> np.ndarray:
        added = self.trees[0].predict(_all(inputs), raw_score=True, num_threads=1)
        return np.exp((_linear(self.coefficients, inputs) + np.asarray(added)).clip(-3, 3))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        numbers = {"coefficients": self.coefficients.tolist(), "half_width": self.half_width, "stretch": self.stretch}
        (folder / "numbers.json").write_text(json.dumps(numbers))
        for name, trees in zip(TREES, self.trees, strict=True):
            (folder / f"{name}.txt").write_text(trees.model_to_string())

    @classmethod
    def load(cls, folder: Path) -> "BandModel":
        from lightgbm import Booster

        numbers = json.loads((folder / "numbers.json").read_text())
        trees = [Booster(model_str=(folder / f"{name}.txt").read_text()) for name in TREES]
        return cls(np.array(numbers["coefficients"]), trees, numbers["half_width"], tuple(numbers["stretch"]))


def fit_bands(inputs: Inputs, moves: np.ndarray, activity: np.ndarray, steps: int, rounds: int) -> BandModel:
    """Neighbouring origins share all but one of their `steps` bars, so leaves and penalties grow with the horizon."""
    sizes = (activity / inputs.unit).clip(0.01, 30)
    coefficients = _ridge(inputs.linear, sizes)
    model = BandModel(coefficients, [_scale_trees(inputs, sizes, _linear(coefficients, inputs), steps, rounds)])
    scale = model.scale(inputs)
    standard = moves / (scale * inputs.unit)
    shapes = _quantile_trees(np.column_stack([inputs.shape, scale]), standard, scale, steps)
    model = BandModel(coefficients, [*model.trees, *shapes], max(float(np.quantile(np.abs(standard), 0.8)), 0.01))
    return replace(model, stretch=_stretch(model.quantiles(inputs), moves, inputs.shape[:, 0]))


def _all(inputs: Inputs) -> np.ndarray:
    return np.hstack([inputs.linear, inputs.other], dtype=np.float32)


def _linear(coefficients: np.ndarray, inputs: Inputs) -> np.ndarray:
    # Not a matrix product, whose rounding would depend on the rest of the batch.
    return (inputs.linear * coefficients[:-1]).sum(axis=1) + coefficients[-1]


def _ridge(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    centre = x.mean(axis=0)
    centred = x - centre
    slopes = np.linalg.solve(centred.T @ centred + RIDGE * np.eye(len(centre)), centred.T @ np.log(sizes + 0.05))
    return np.r_[slopes, np.log(sizes.mean() / np.exp(centred @ slopes).mean()) - centre @ slopes]


def _scale_trees(inputs: Inputs, sizes: np.ndarray, start: np.ndarray, steps: int, rounds: int) -> "Booster":
    import lightgbm as lgb

    params = COMMON | {
        "objective": "poisson",  # weighs a relative error by the size of the move, as quantile loss does
        "poisson_max_delta_step": 0.1,
        "num_leaves": int(np.clip(len(sizes) / (2500 * steps**0.5), 4, 15)),
        "min_data_in_leaf": max(30, 12 * steps),
        "lambda_l2": 20 * steps,
        "extra_trees": True,
        "feature_fraction": 0.4,
        "bagging_fraction": 0.5,
        "bagging_freq": 1,
    }
    return lgb.train(params, lgb.Dataset(_all(inputs), sizes, init_score=start), rounds)


def _quantile_trees(x: np.ndarray, standard: np.ndarray, scale: np.ndarray, steps: int) -> list["Booster"]:
    import lightgbm as lgb

    share = min(1.0, QUANTILE_ROWS / len(x))
    params = COMMON | {"objective": "quantile", "num_leaves": 4, "min_data_in_leaf": int(200 * min(steps, 12) * share)}
    params |= {"bagging_fraction": share, "bagging_freq": 1}
    data = lgb.Dataset(x, standard, weight=scale, params=params)
    return [lgb.train(params | {"alpha": level}, data, 30) for level in LEVELS]


def _stretch(quantiles: np.ndarray, moves: np.ndarray, major: np.ndarray) -> tuple[float, ...]:
    """What each band must be multiplied by to cover as wanted, where there are enough rows to tell."""
    low, median, high = quantiles.T
    needed = np.abs(moves - median) / np.where(moves > median, high - median, median - low)
    groups = [needed[major == flag] for flag in (0, 1)]
    return tuple(
        float(np.quantile(group, wanted).clip(0.5, 2)) if len(group) >= 30 else 1.0
        for group, wanted in zip(groups, COVERAGE, strict=True)
    )

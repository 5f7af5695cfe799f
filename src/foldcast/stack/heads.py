"""The two LightGBM heads: how much to trust each member, and how likely a rise is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foldcast.config.stack import StackSettings
from foldcast.forecasters.protocol import LEVELS
from foldcast.stack.table import pinball

if TYPE_CHECKING:
    from lightgbm import Booster

REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0, "verbose": -1}
PATIENCE = 10
SCORE_PRIOR = 0.1  # pull of the constant scores towards equal weights, against the loss summed over rows
PLATT_PRIOR = np.array([4.0, 400.0])  # precisions of the slope and the intercept, both centred on zero
STEP = 0.15  # the constant Hessian, as a share of the typical gradient


class Sample(NamedTuple):
    x: np.ndarray  # [row, feature]
    quantiles: np.ndarray  # [row, member, level], NaN where a member is missing
    y: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Sample":
        return Sample(self.x[chosen], self.quantiles[chosen], self.y[chosen])


def softmax(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Weights that sum to one over the members present in each row."""
    scores = np.where(np.isnan(quantiles[:, :, 1]), -np.inf, scores)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def blend(weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return np.einsum("rm,rml->rl", weights, np.where(np.isnan(quantiles), 0, quantiles))


def blend_loss(scores: np.ndarray, sample: Sample) -> tuple[float, np.ndarray]:
    """The blend's summed quantile loss, and its gradient in each row's scores."""
    weights = softmax(scores, sample.quantiles)
    mixed = blend(weights, sample.quantiles)
    slope = ((sample.y[:, None] < mixed) - np.array(LEVELS)) / len(LEVELS)
    pull = np.einsum("rl,rml->rm", slope, sample.quantiles) - np.einsum("rl,rl->r", slope, mixed)[:, None]
    return float(pinball(sample.y, mixed).sum()), np.where(weights > 0, weights * pull, 0)


@dataclass(frozen=True)
class WeightHead:
    """Softmax of a constant score for each member, plus what the trees add in each row."""

    scores: np.ndarray
    trees: "Booster | None" = None

    def weights(self, x: np.ndarray, quantiles: np.ndarray, shrinkage: float = 0) -> np.ndarray:
        added = np.asarray(self.trees.predict(x, raw_score=True, num_threads=1)) if self.trees and len(x) else 0
        equal = softmax(np.zeros_like(self.scores), quantiles)
        return (1 - shrinkage) * softmax(self.scores + added, quantiles) + shrinkage * equal

    @property
    def rounds(self) -> int:
        return self.trees.current_iteration() if self.trees else 0


def fit_weights(train: Sample, settings: StackSettings, rounds: int, check: Sample | None = None) -> WeightHead:
    """Minimise the blend's quantile loss. With `check`, keep only as many rounds as lower the loss there."""
    import lightgbm as lgb

    scores = _constant_scores(train)
    typical = np.sqrt(np.mean(blend_loss(np.zeros_like(scores), train)[1] ** 2))
    if not rounds or len(scores) < 2 or typical < 1e-9 or not _can_split(train, settings):
        return WeightHead(scores)

    def objective(added: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        return blend_loss(scores + added, train)[1] / typical, np.full(added.shape, STEP)

    params = _params(settings, len(train.y)) | {"objective": "none", "num_class": len(scores)}
    trees = lgb.Booster(params, lgb.Dataset(train.x, np.zeros(len(train.y)), params=params))
    checked, losses = scores, [blend_loss(scores, check)[0]] if check else []
    for done in range(rounds):
        if trees.update(fobj=objective):
            break
        if check:
            checked = checked + np.asarray(trees.predict(check.x, done, 1, raw_score=True, num_threads=1))
            losses.append(blend_loss(checked, check)[0])
            if done - np.argmin(losses) >= PATIENCE:
                break
    return WeightHead(scores, _best_rounds(trees, losses) if check else trees)


def _best_rounds(trees: "Booster", losses: list[float]) -> "Booster | None":
    """`losses` starts with that of no trees at all."""
    best = int(np.argmin(losses))
    for _ in losses[best + 1 :]:
        trees.rollback_one_iter()
    return trees if best else None


def _constant_scores(train: Sample) -> np.ndarray:
    from scipy.optimize import minimize

    def objective(scores: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = blend_loss(scores, train)
        return total + SCORE_PRIOR * scores @ scores / 2, gradient.sum(axis=0) + SCORE_PRIOR * scores

    start = np.zeros(train.quantiles.shape[1])
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": 25, "ftol": 1e-5}).x


@dataclass(frozen=True)
class DirectionHead:
    """Trees' log odds of a rise, rescaled by Platt's method. Without trees it says one half."""

    trees: "Booster | None" = None
    slope: float = 0.0
    intercept: float = 0.0

    def p_up(self, x: np.ndarray) -> np.ndarray:
        if not self.trees or not len(x):
            return np.full(len(x), 0.5)
        odds = np.asarray(self.trees.predict(x, raw_score=True, num_threads=1))
        return 1 / (1 + np.exp(-self.slope * odds - self.intercept))


def fit_direction(train: Sample, check: Sample, settings: StackSettings) -> DirectionHead:
    """Learn on `train` and calibrate on the later rows of `check`. An unchanged price is neither rise nor fall."""
    import lightgbm as lgb

    train, check = train.rows(train.y != 0), check.rows(check.y != 0)
    if not len(check.y) or not _can_split(train, settings):
        return DirectionHead()
    params = _params(settings, len(train.y)) | {"objective": "binary", "boost_from_average": False}
    trees = lgb.train(params, lgb.Dataset(train.x, (train.y > 0).astype(float)), settings.rounds)
    return DirectionHead(trees, *_platt(np.asarray(trees.predict(check.x, raw_score=True, num_threads=1)), check.y > 0))


def _platt(odds: np.ndarray, rose: np.ndarray) -> tuple[float, float]:
    from scipy.optimize import minimize

    design = np.c_[odds, np.ones(len(odds))] * np.where(rose, 1, -1)[:, None]

    def objective(line: np.ndarray) -> float:
        return np.logaddexp(0, -design @ line).sum() + PLATT_PRIOR @ line**2 / 2

    slope, intercept = minimize(objective, np.zeros(2), bounds=[(0, None), (None, None)]).x
    return float(slope), float(intercept)


def _can_split(train: Sample, settings: StackSettings) -> bool:
    return len(train.y) >= 2 * settings.min_leaf and bool((train.x != train.x[0]).any())


def _params(settings: StackSettings, rows: int) -> dict[str, Any]:
    return REPEATABLE | {
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.num_leaves,
        "min_data_in_leaf": max(settings.min_leaf, rows // 40),
        "max_bin": 31,
        "feature_pre_filter": False,
    }

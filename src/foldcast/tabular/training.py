"""Train either family epoch by epoch, and keep the epoch with the lowest validation loss."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import numpy as np

from foldcast.config.sweep import Family, ModelParameters
from foldcast.errors import ModelError
from foldcast.tabular.metrics import numerai_corr, spearman
from foldcast.tabular.table import EraTable

Metrics = dict[str, float | None]
_MODULES = {"network": "network", "lightgbm": "trees"}


@dataclass(frozen=True)
class Model:
    """`saved` is safetensors for a network, and LightGBM's text for trees."""

    family: Family
    saved: bytes

    def predict(self, table: EraTable, rows: np.ndarray) -> np.ndarray:
        return _module(self.family).predict(self.saved, table, rows)


@dataclass(frozen=True)
class Fit:
    """The model, metrics and validation predictions of the epoch that was kept."""

    model: Model
    metrics: Metrics
    validation: np.ndarray


def train(table: EraTable, parameters: ModelParameters, on_epoch: Callable[[Metrics], None] = lambda _: None) -> Fit:
    """`on_epoch` hears each epoch's metrics, and may raise to stop the training."""
    learner = _module(parameters.model).Learner(table, parameters)
    best, lowest = None, math.inf
    for epoch in range(1, parameters.epochs + 1):
        train_loss, prediction = learner.train_epoch(), learner.predict_validation()
        loss = squared_error(prediction, table.target[table.split.validation])
        if not math.isfinite(loss + train_loss):
            break
        scores = {f"val_{name}": value for name, value in score(table, table.split.validation, prediction).items()}
        metrics: Metrics = {"epoch": epoch, "train_loss": train_loss, **scores}
        if loss < lowest:
            best, lowest = Fit(Model(parameters.model, learner.save()), metrics, prediction), loss
        on_epoch(metrics)
    if best is None:
        raise ModelError("the loss was not finite after the first epoch: lower learning_rate")
    return best


def score(table: EraTable, rows: np.ndarray, prediction: np.ndarray) -> Metrics:
    """The `loss`, `corr`, `sharpe` and `numerai_corr` of a prediction for `rows`."""
    scored = table.beside(rows, prediction)
    ranked = spearman(scored)
    loss = squared_error(prediction, table.target[rows])
    return {"loss": loss, "corr": ranked.mean, "sharpe": ranked.sharpe, "numerai_corr": numerai_corr(scored).mean}


def squared_error(prediction: np.ndarray, target: np.ndarray) -> float:
    return float(np.square(prediction - target, dtype=np.float64).mean())


def _module(family: Family) -> ModuleType:
    """Each family's library loads only when that family is used."""
    # OpenMP's threads spin as they wait, which triples a trial's cost when another run shares the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return import_module(f"foldcast.tabular.{_MODULES[family]}")

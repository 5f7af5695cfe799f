"""Gradient-boosted trees. An epoch is a fixed number of boosting rounds."""

from typing import Any

import lightgbm
import numpy as np

from foldcast.config.sweep import TreeParameters
from foldcast.tabular.table import EraTable

BINNING_ROWS = 20_000


class _TrainingRows(lightgbm.Sequence):
    """Hands LightGBM the training rows in batches. Given the array, it would copy all of it to floats."""

    def __init__(self, table: EraTable) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table.split.train)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.table.features[self.table.split.train[index]].astype(np.float64)


class Learner:
    def __init__(self, table: EraTable, parameters: TreeParameters) -> None:
        self.table, self.rounds = table, parameters.rounds_per_epoch
        settings = parameters.model_dump(exclude={"model", "epochs", "rounds_per_epoch"}) | {
            "objective": "l2",
            "bagging_freq": 1,
            "bin_construct_sample_cnt": BINNING_ROWS,
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(_TrainingRows(table), table.target[table.split.train], params=settings)
        self.booster = lightgbm.Booster(settings, rows)
        self.validation, self.trees_applied = np.zeros(len(table.split.validation)), 0

    def train_epoch(self) -> float:
        for _ in range(self.rounds):
            self.booster.update()
        return float(self.booster.eval_train()[0][2])

    def predict_validation(self) -> np.ndarray:
        """Only the trees grown since the last call are applied."""
        if self.booster.num_trees() > self.trees_applied:
            added = _predict(self.booster, self.table, self.table.split.validation, self.trees_applied)
            self.validation, self.trees_applied = self.validation + added, self.booster.num_trees()
        return self.validation

    def save(self) -> bytes:
        return self.booster.model_to_string().encode()


def predict(saved: bytes, table: EraTable, rows: np.ndarray) -> np.ndarray:
    return _predict(lightgbm.Booster(model_str=saved.decode()), table, rows)


def _predict(booster: lightgbm.Booster, table: EraTable, rows: np.ndarray, first_tree: int = 0) -> np.ndarray:
    return np.concatenate([booster.predict(chunk, start_iteration=first_tree) for chunk in table.chunks(rows)])

"""The record of a training run. Stopping, averaging and the choice of parameters are functions of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from foldcast.config.pools import Training
from foldcast.files import replacing

Arrays = dict[str, np.ndarray]


@dataclass
class History:
    """One entry for each update: the parameters after it, and each set's objective and selection score."""

    params: list[Arrays] = field(default_factory=list)
    objectives: list[np.ndarray] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    best: int = 0  # the update with the best mean score

    def __len__(self) -> int:
        return len(self.scores)

    def add(self, params: Arrays, objectives: np.ndarray, scores: np.ndarray) -> None:
        scores = np.where(np.isfinite(scores), scores, -np.inf)
        if self.scores and scores.mean() > self.scores[self.best].mean():
            self.best = len(self)
        self.params.append(params)
        self.objectives.append(objectives)
        self.scores.append(scores)

    def is_finished(self, training: Training) -> bool:
        stalled = training.early_stopping and len(self) - 1 - self.best >= training.patience
        return stalled or len(self) > training.iterations

    def average(self, training: Training) -> Arrays | None:
        """The mean of every `swa_every`-th late update's parameters, if training got that far."""
        first = -(-int(training.swa_start_fraction * training.iterations) // training.swa_every) * training.swa_every
        late = self.params[first :: training.swa_every]
        return {name: np.mean([params[name] for params in late], axis=0) for name in late[0]} if late else None

    def save(self, path: Path, state: list[Any]) -> None:
        """With the optimiser's `state`, this is all that resuming needs."""
        arrays = {f"params/{name}": np.stack([params[name] for params in self.params]) for name in self.params[0]}
        arrays |= {f"state/{index}": np.array(leaf) for index, leaf in enumerate(state)}
        save_arrays(path, arrays | {"objectives": np.stack(self.objectives), "scores": np.stack(self.scores)})

    @classmethod
    def load(cls, path: Path) -> tuple["History", list[np.ndarray]]:
        arrays, history = load_file(path), cls()
        params = {name.removeprefix("params/"): value for name, value in arrays.items() if name.startswith("params/")}
        for index, (objectives, scores) in enumerate(zip(arrays["objectives"], arrays["scores"], strict=True)):
            history.add({name: value[index] for name, value in params.items()}, objectives, scores)
        return history, [arrays[f"state/{index}"] for index in range(len(arrays) - len(params) - 2)]


def save_arrays(path: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        save_file({name: np.ascontiguousarray(value) for name, value in arrays.items()}, draft, metadata)

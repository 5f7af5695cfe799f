"""One trial: what an objective is handed, and what the ledger keeps of it."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

Params = dict[str, Any]
Kind = Literal["search", "declared", "neighbour", "manual"]


class Pruned(Exception):
    """Raised by `Trial.report` to stop a weak trial early."""


@dataclass(slots=True)
class Trial:
    """An objective reads `params` and `seed`, may call `report`, and fills in `returns` and `metrics`."""

    number: int
    params: Params
    seed: int = 0
    kind: Kind = "search"
    family: str = ""
    data_through: datetime | None = None  # the last instant whose data the trial saw
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    objective: float | None = None  # of a pruned trial, the last value reported
    seconds: float = 0.0
    returns: Mapping[str, float] = field(default_factory=dict)  # by ISO date, or by era
    metrics: dict[str, Any] = field(default_factory=dict)  # any JSON
    error: str | None = None
    should_stop: Callable[[float, int], bool] | None = field(default=None, repr=False, compare=False)

    def report(self, value: float, step: int) -> None:
        """Give the pruner the objective so far, after `step` epochs or folds. Raises Pruned if it says stop."""
        if self.should_stop and self.should_stop(value, step):
            self.objective = value if math.isfinite(value) else None
            raise Pruned

    def run(self, objective: "Objective") -> "Trial":
        """Call `objective`, and note how it ended and how long it took. An error fails this trial alone."""
        started = time.perf_counter()
        try:
            value = float(objective(self))
            if not math.isfinite(value):
                raise ValueError(f"the objective is {value}")
            self.state, self.objective = "complete", value
        except Pruned:
            self.state = "pruned"
        except Exception as error:
            self.state, self.error = "failed", f"{type(error).__name__}: {error}"
        self.seconds, self.should_stop = time.perf_counter() - started, None
        return self

    def to_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__slots__ if name != "should_stop"}
        through = self.data_through and self.data_through.isoformat()
        return values | {"data_through": through, "returns": {key: float(x) for key, x in self.returns.items()}}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Trial":
        through = values["data_through"]
        return replace(cls(**values), data_through=datetime.fromisoformat(through) if through else None)


Objective = Callable[[Trial], float]

"""A Weights & Biases sweep configuration, and the parameters that the era models take."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from foldcast.config.base import Section
from foldcast.config.search import Method

Family = Literal["network", "lightgbm"]
Share = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Epochs = Annotated[int, Field(ge=1, le=100_000)]
Value = int | float | str | Annotated[list[int], Field(max_length=32)]
MAX_GRID = 100_000


def _one_of(*supported: str) -> BeforeValidator:
    """Like a Literal, but the error names what was given."""

    def check(given: str) -> str:
        if given not in supported:
            raise ValueError(f"'{given}' is not supported: use {', '.join(supported)}")
        return given

    return BeforeValidator(check)


class NetworkParameters(Section):
    model: Literal["network"] = "network"
    epochs: Epochs = 2
    learning_rate: PositiveFloat = 0.003
    wd: NonNegativeFloat = 0.01
    batch_size: int = Field(2048, ge=2)
    layers: list[Annotated[int, Field(ge=1, le=16_384)]] = Field([200, 100], min_length=1, max_length=32)
    dropout: float = Field(0.0, ge=0, lt=1)
    seed: Seed = 42


class TreeParameters(Section):
    """Apart from the first three, the names are LightGBM's."""

    model: Literal["lightgbm"] = "lightgbm"
    epochs: Epochs = 2
    rounds_per_epoch: Epochs = 100
    learning_rate: PositiveFloat = 0.01
    num_leaves: int = Field(31, ge=2, le=131_072)
    max_depth: int = Field(5, ge=-1)
    min_data_in_leaf: PositiveInt = 20
    feature_fraction: Share = 0.1
    bagging_fraction: Share = 1.0
    lambda_l2: NonNegativeFloat = 0.0
    seed: Seed = 42


ModelParameters = NetworkParameters | TreeParameters
FAMILIES: dict[str, type[ModelParameters]] = {"network": NetworkParameters, "lightgbm": TreeParameters}

# The keys that each distribution needs, and those it may have. A leading `q_` adds an optional `q`.
_RANGE: tuple[set[str], set[str]] = {"min", "max"}, set()
_BELL: tuple[set[str], set[str]] = set(), {"mu", "sigma"}
_ROUNDABLE = {
    **dict.fromkeys(["uniform", "log_uniform", "log_uniform_values"], _RANGE),
    **dict.fromkeys(["normal", "log_normal"], _BELL),
}
_KEYS = {
    "constant": ({"value"}, set()),
    "categorical": ({"values"}, {"probabilities"}),
    **dict.fromkeys(["int_uniform", "inv_log_uniform", "inv_log_uniform_values"], _RANGE),
    **_ROUNDABLE,
    **{f"q_{name}": (needed, {*optional, "q"}) for name, (needed, optional) in _ROUNDABLE.items()},
}


class Parameter(Section):
    """One entry of `parameters`. Without `distribution`, the other keys decide it, as they do for W&B."""

    distribution: Annotated[str, _one_of(*sorted(_KEYS))]
    value: Value = 0
    values: list[Value] = Field([], min_length=1)
    probabilities: list[NonNegativeFloat] = []
    min: int | float = 0
    max: int | float = 0
    mu: float = 0.0
    sigma: PositiveFloat = 1.0
    q: PositiveInt | PositiveFloat = 1

    @model_validator(mode="before")
    @classmethod
    def _name_distribution(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or "distribution" in keys:
            return keys
        if "parameters" in keys:
            raise ValueError("nested 'parameters' are not supported: name each parameter at the top level")
        whole = all(type(keys.get(end)) is int for end in ("min", "max"))
        ranged = "int_uniform" if whole else "uniform"
        return keys | {"distribution": "constant" if "value" in keys else "categorical" if "values" in keys else ranged}

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        needed, optional = _KEYS[self.distribution]
        if missing := needed - self.model_fields_set:
            raise ValueError(f"{self.distribution} needs {' and '.join(sorted(missing))}")
        if extra := self.model_fields_set - needed - optional - {"distribution"}:
            raise ValueError(f"{self.distribution} does not take {' or '.join(sorted(extra))}")
        return self

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        if self.distribution == "int_uniform" and (self.min % 1 or self.max % 1):
            raise ValueError("int_uniform needs whole numbers for min and max")
        if self.distribution.endswith("_values") and self.min <= 0:
            raise ValueError(f"{self.distribution} needs a min above 0")
        if self.distribution.endswith("log_uniform") and max(-self.min, self.max) > 700:
            raise ValueError(f"{self.distribution} takes logarithms as min and max: use {self.distribution}_values")
        weights = self.probabilities
        if weights and not (len(weights) == len(self.values) and math.isclose(sum(weights), 1, abs_tol=1e-6)):
            raise ValueError("probabilities must have one entry for each of values, and add up to 1")
        return self

    @property
    def grid(self) -> Sequence[Any] | None:
        """The values that a grid visits, or None for a distribution that a grid cannot cover."""
        if self.distribution == "int_uniform":
            return range(int(self.min), int(self.max) + 1)
        if self.distribution == "constant":
            return [self.value]
        return self.values if self.values and not self.probabilities else None


class Metric(Section):
    name: Annotated[str, _one_of("val_sharpe", "val_corr", "val_numerai_corr", "val_loss")]
    goal: Literal["minimize", "maximize"] = "minimize"
    target: float | None = None

    @property
    def sign(self) -> int:
        """Times this, a higher value is always better."""
        return 1 if self.goal == "maximize" else -1


class Hyperband(Section):
    """An iteration is an epoch."""

    type: Annotated[str, _one_of("hyperband")]
    min_iter: Epochs | None = None
    max_iter: Epochs | None = None
    s: int | None = Field(None, ge=1, le=100)
    eta: int = Field(3, ge=2, le=100)
    strict: bool = False

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if (self.min_iter is None) == (self.max_iter is None) or (self.max_iter is None) != (self.s is None):
            raise ValueError("give either min_iter, or max_iter and s")
        if not self.brackets:
            raise ValueError("max_iter is below eta, which leaves no bracket")
        return self

    @property
    def brackets(self) -> list[int]:
        """The epochs after which a trial may be stopped."""
        if self.min_iter:
            return [self.min_iter * self.eta**step for step in range(17)]
        return sorted({(self.max_iter or 0) // self.eta**step for step in range(1, (self.s or 0) + 1)} - {0})


class SweepConfig(Section):
    method: Annotated[Method, _one_of("bayes", "random", "grid")]
    parameters: dict[str, Parameter] = Field(min_length=1, max_length=100)
    metric: Metric = Field(default_factory=lambda: Metric(name="val_sharpe", goal="maximize"))
    early_terminate: Hyperband | None = None
    run_cap: PositiveInt | None = None
    name: str = Field("sweep", min_length=1)
    description: str | None = None
    project: str | None = None
    entity: str | None = None
    program: str | None = None  # W&B requires it in a file. It is never run.

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"'{key}' is not supported: the keys are {', '.join(cls.model_fields)}")
        return keys

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if not self.families or any(family not in FAMILIES for family in self.families):
            raise ValueError("parameters.model takes value or values, out of network and lightgbm")
        known = {name for family in self.families for name in FAMILIES[family].model_fields}
        if unknown := sorted(self.parameters.keys() - known):
            raise ValueError(
                f"parameters.{unknown[0]} is not supported by {' or '.join(self.families)}: "
                f"use {', '.join(sorted(known))}"
            )
        return self

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        size = 1
        for name, parameter in self.parameters.items() if self.method == "grid" else ():
            if parameter.grid is None:
                raise ValueError(f"a grid cannot cover parameters.{name}: give it plain values, or use random or bayes")
            size *= len(parameter.grid[: MAX_GRID + 1])
        if size > MAX_GRID:
            raise ValueError(f"the grid has over {MAX_GRID:,} points: use random or bayes")
        return self

    @property
    def families(self) -> list[Family]:
        """The model families that compete. They take turns, so each gets the same number of trials."""
        named = self.parameters["model"].grid if "model" in self.parameters else ["network"]
        return list(dict.fromkeys(map(str, (named or [])[:100])))  # type: ignore[arg-type]

    def space(self, family: Family) -> dict[str, Parameter]:
        """The parameters that apply to one family."""
        names = FAMILIES[family].model_fields.keys() - {"model"}
        return {name: parameter for name, parameter in self.parameters.items() if name in names}

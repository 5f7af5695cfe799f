"""Settings of studies and verdicts."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from foldcast.config.base import Section

Block = Literal["week", "month", "quarter", "year"]
Method = Literal["random", "grid", "bayes"]
STACK = "stack"
MAX_DAYS = 36_500


class Dimension(Section):
    """One searched setting: `values` (a bare list will do), or `low` to `high`. Integer bounds give integers."""

    values: tuple[Any, ...] | None = Field(default=None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, given: Any) -> Any:
        return {"values": given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.values is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("give either values or a range, not both")
        elif self.low is None or self.high is None or self.low > self.high:
            raise ValueError("give a list of values, or low and high with low <= high")
        elif self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("a log range needs low > 0 and no step")
        return self

    @property
    def is_integer(self) -> bool:
        return all(isinstance(number, int) for number in (self.low, self.high, self.step or 1))


Space = dict[str, Dimension]


class EvaluationSettings(Section):
    """The [evaluation] table."""

    reserve_days: int = Field(default=90, ge=0, le=MAX_DAYS)
    block: Block = "quarter"  # one outer block: how often a verdict can change
    embargo_days: int = Field(default=1, ge=0, le=MAX_DAYS)
    alpha: float = Field(default=0.025, gt=0, lt=0.5)  # the chance of any false `edge` in one report
    min_days: int = Field(default=60, ge=10)  # fewer outer days than this are inconclusive
    worthwhile_sharpe: NonNegativeFloat = 0.5  # an interval wholly below this is `no edge`


class StudySettings(Section):
    """The [studies.NAME] table, where NAME is `stack` or a pool's name. A pool's study has smaller defaults."""

    space: Space | None = None  # by dotted key, such as "trading.min_edge"; a default space if left out
    families: dict[str, Space] = {}  # competing models: each adds its own dimensions and gets all of `trials`
    method: Method = "random"
    trials: int = Field(default=16, ge=1, le=100_000)
    halving: bool = False  # successive halving over the inner folds
    seed: int = Field(default=0, ge=0, lt=2**31)
    inner_block: Block = "month"
    inner_folds: int = Field(default=12, ge=2)
    window_days: int | None = Field(default=None, ge=1, le=MAX_DAYS)  # a rolling training window; expanding if left out
    stability_penalty: NonNegativeFloat = 0.25  # lambda, without unit
    turnover_penalty: NonNegativeFloat = 0.5  # eta, in basis points for each unit of turnover
    finalists: PositiveInt = 2  # the best trials whose neighbours are scored
    promote: Literal["better", "always", "never"] = "better"
    margin: NonNegativeFloat = 0.0  # in basis points a day, for `better`
    confidence: float = Field(
        default=0.5, ge=0, lt=1
    )  # for `better`: the least deflated Sharpe ratio of the winner's gain

    @property
    def spaces(self) -> dict[str, Space]:
        """Each family's whole space, in key order. A study without families has one with no name."""
        spaces = {name: (self.space or {}) | own for name, own in sorted((self.families or {"": {}}).items())}
        return {name: dict(sorted(space.items())) for name, space in spaces.items() if space}

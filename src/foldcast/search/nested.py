"""Choose settings for an outer block on the inner folds before it. Nothing here sees the block itself."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from foldcast.config.search import Space, StudySettings
from foldcast.evaluation.sharpe import Sharpe
from foldcast.files import safe_name
from foldcast.search.driver import Search
from foldcast.search.folds import MIN_INNER_FOLDS, Fold, Nesting
from foldcast.search.objective import mean_and_deviation, selection_score
from foldcast.search.space import neighbours, quiet_optuna
from foldcast.search.subject import DatedSeries, Returns, Subject, daily_values
from foldcast.search.trial import Kind, Params, Trial

if TYPE_CHECKING:
    from optuna.pruners import BasePruner

BASIS_POINTS = 1e4
HALVING_FACTOR = 2


@dataclass(frozen=True)
class Selection:
    """Every trial of one block, numbered in order. `chosen` is the winner if promoted, else the declared settings."""

    trials: list[Trial]
    chosen: Trial
    winner: Trial | None
    region: float | None  # mean J of the winner and its neighbours
    reason: str


class _Scored(NamedTuple):
    returns: Returns
    mean: float  # basis points a day
    turnover: float  # a day


class NestedStudy:
    """Neighbouring blocks share most inner folds, so each pair of settings and fold is worked out once."""

    def __init__(self, subject: Subject, study: StudySettings, nesting: Nesting) -> None:
        self.subject, self.study, self.nesting = subject, study, nesting
        self._scored: dict[str, dict[Fold, _Scored]] = {}

    def select(self, outer: Fold, journal: Path | None = None) -> Selection:
        """Search, score the finalists' neighbours, and apply the promotion rule. With a `journal`, it can resume."""
        trials = [self.attempt(outer, 0, {}, "declared")]
        for family, space in self.study.spaces.items():
            for trial in self._search(outer, family, space, journal):
                trial.number = len(trials)
                trials.append(trial)
        regions = [(self._region(outer, finalist, trials), finalist) for finalist in self._finalists(trials)]
        if not regions:
            return Selection(trials, trials[0], None, None, "no searched trial finished")
        region, winner = max(regions, key=lambda pair: pair[0])
        is_promoted, reason = promotion(self.study, trials, winner, region)
        return Selection(trials, winner if is_promoted else trials[0], winner, region, reason)

    def attempt(self, outer: Fold, number: int, params: Params, kind: Kind, family: str = "") -> Trial:
        """Score given settings on the inner folds of `outer`."""
        trial = Trial(number, params, self.study.seed, kind, family, outer.train_end)
        return trial.run(partial(self._objective, self.nesting.inner(outer)))

    def _search(self, outer: Fold, family: str, space: Space, journal: Path | None) -> list[Trial]:
        study, folder = self.study, journal and journal / f"family-{safe_name(family)}"
        search = Search(
            space, study.method, study.seed, study.trials, folder, self._pruner(), True, family, outer.train_end
        )
        ran = list(search.run(partial(self._objective, self.nesting.inner(outer))))
        return search.trials() if folder else ran

    def _pruner(self) -> "BasePruner | None":
        if not self.study.halving:
            return None
        return quiet_optuna().pruners.SuccessiveHalvingPruner(MIN_INNER_FOLDS, HALVING_FACTOR)

    def _objective(self, folds: list[Fold], trial: Trial) -> float:
        known, scored = self._scored.setdefault(repr(trial.params), {}), []
        try:
            for fold in folds:
                scored.append(known.get(fold) or known.setdefault(fold, self._score(trial, fold)))
                if trial.should_stop and len(scored) < len(folds):
                    trial.report(self._summarise(trial, scored), len(scored))
            return self._summarise(trial, scored)
        finally:
            trial.returns = DatedSeries([part.returns for part in scored])

    def _score(self, trial: Trial, fold: Fold) -> _Scored:
        returns = self.subject.returns(trial.params, fold, trial.seed)
        days = len(returns.net)
        return _Scored(returns, float(returns.net.sum()) / days * BASIS_POINTS, float(returns.turnover.sum()) / days)

    def _summarise(self, trial: Trial, scored: list[_Scored]) -> float:
        mean, deviation = mean_and_deviation([part.mean for part in scored])
        turnover = sum(part.turnover for part in scored) / len(scored)
        trial.metrics = {"mean": mean, "deviation": deviation, "turnover": turnover, "folds": len(scored)}
        return selection_score(mean, deviation, turnover, self.study.stability_penalty, self.study.turnover_penalty)

    def _finalists(self, trials: list[Trial]) -> list[Trial]:
        """The best searched trials with distinct settings. Of equals, the earlier."""
        best: dict[str, Trial] = {}
        finished = (trial for trial in trials if trial.kind == "search" and trial.state == "complete")
        for trial in sorted(finished, key=lambda trial: -(trial.objective or 0)):
            best.setdefault(repr(trial.params), trial)
            if len(best) == self.study.finalists:
                break
        return list(best.values())

    def _region(self, outer: Fold, centre: Trial, trials: list[Trial]) -> float:
        """Mean J of `centre` and its neighbours. Those not yet scored in full are added to `trials`."""
        members = [centre]
        for params in neighbours(self.study.spaces[centre.family], centre.params):
            found = next((trial for trial in trials if trial.params == params and trial.state != "pruned"), None)
            if found is None:
                trials.append(found := self.attempt(outer, len(trials), params, "neighbour", centre.family))
            members.append(found)
        return mean_and_deviation([trial.objective for trial in members if trial.objective is not None])[0]


def promotion(study: StudySettings, trials: list[Trial], winner: Trial, region: float) -> tuple[bool, str]:
    """Whether the winner replaces the declared settings, which are the first trial, and why."""
    declared = trials[0]
    if study.promote != "better":
        return study.promote == "always", f"the study {study.promote} promotes its winner"
    if declared.objective is None:
        return True, "the declared settings failed"
    if min(winner.objective or 0, region) <= declared.objective + study.margin:
        return False, "the winner and its region did not both beat the declared settings"
    tried = len({repr(trial.params) for trial in trials[1:]})
    if Sharpe.of(daily_values(winner.returns) - daily_values(declared.returns)).deflated(tried) < study.confidence:
        return False, f"the winner's lead could be the luck of {tried} tries"
    return True, "the winner and its region beat the declared settings"

"""The one search loop: stack and pool studies, and sweeps, all run their trials through it."""

import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foldcast.config.search import Method, Space
from foldcast.keys import digest
from foldcast.search.journal import Journal
from foldcast.search.space import Point, Sampler, quiet_optuna, sampler_for
from foldcast.search.trial import Objective, Params, Trial

if TYPE_CHECKING:
    from optuna import Study
    from optuna.pruners import BasePruner
    from optuna.trial import FrozenTrial

MAX_DEATHS = 3  # a trial that takes down this many workers, by exhausting memory say, is failed


@dataclass(frozen=True)
class Search:
    """Workers that name the same `folder` share one search. A trial whose worker died is run again, as itself."""

    space: Space
    method: Method = "random"
    seed: int = 0  # of the sampler, and handed to every trial
    budget: int | None = None  # trials over all workers and restarts
    folder: Path | None = None
    pruner: "BasePruner | None" = None
    maximize: bool = True
    family: str = ""
    data_through: datetime | None = None
    decode: Callable[[Params], Params] | None = None  # from drawn values to those a trial uses and records

    def run(self, objective: Objective, count: int | None = None) -> Iterator[Trial]:
        """Yield this worker's trials as they end: `count` of them, or until the budget or the grid is spent."""
        if self.folder is None and self.pruner is None and self.method != "bayes":
            numbers = itertools.islice(range(self._limit), count)  # nothing to share or to learn from
            yield from (self._trial(number, self._sampler.draw(number)).run(objective) for number in numbers)
            return
        for _ in itertools.islice(itertools.count(), count):
            if (frozen := self._next()) is None:
                return
            yield self._attempt(frozen, objective)

    def trials(self) -> list[Trial]:
        """Every trial in the journal that has ended, whoever ran it."""
        ended = (frozen for frozen in self.study.get_trials(deepcopy=False) if frozen.state.is_finished())
        return [Trial.from_json(json.loads(frozen.user_attrs["record"])) for frozen in ended]

    @cached_property
    def study(self) -> "Study":
        """Optuna's view of the search. A listed value appears there as its index."""
        optuna = quiet_optuna()
        with self._journal.turn():
            return optuna.create_study(
                storage=self._journal.storage,
                study_name=digest(self.space, self.method, self.seed, self.maximize, self.family),
                direction="maximize" if self.maximize else "minimize",
                sampler=optuna.samplers.RandomSampler(),
                pruner=self.pruner or optuna.pruners.NopPruner(),
                load_if_exists=True,
            )

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.folder)

    @cached_property
    def _sampler(self) -> Sampler:
        return sampler_for(self.space, self.method, self.seed)

    @property
    def _limit(self) -> int:
        return min(limit for limit in (self.budget, self._sampler.size, 2**62) if limit is not None)

    def _trial(self, number: int, point: Point) -> Trial:
        params = self._sampler.params(point)
        params = self.decode(params) if self.decode else params
        return Trial(number, params, self.seed, family=self.family, data_through=self.data_through)

    def _next(self) -> "FrozenTrial | None":
        """A trial that lost its worker, or else a new one, claimed for this worker."""
        study, journal = self.study, self._journal
        with journal.turn():
            history = study.get_trials(deepcopy=False)
            for frozen in history:
                if not frozen.state.is_finished() and journal.claim(frozen._trial_id):
                    return frozen  # a worker gives up its claim only in its turn, so this one is still unfinished
            if len(history) >= self._limit:
                return None
            point = self._sampler.draw(len(history), history, self.maximize)
            optuna = quiet_optuna()
            running = optuna.trial.TrialState.RUNNING
            study.add_trial(optuna.create_trial(state=running, params=point, distributions=self._sampler.distributions))
            frozen = study.get_trials(deepcopy=False)[-1]
            journal.claim(frozen._trial_id)
            return frozen

    def _attempt(self, frozen: "FrozenTrial", objective: Objective) -> Trial:
        optuna = quiet_optuna()
        live, trial = optuna.Trial(self.study, frozen._trial_id), self._trial(frozen.number, frozen.params)
        deaths = frozen.user_attrs.get("deaths", 0)

        def should_stop(value: float, step: int) -> bool:
            if step not in frozen.intermediate_values:
                live.report(value, step)
            return live.should_prune()

        try:
            live.set_user_attr("deaths", deaths + 1)  # stands only if this worker dies
            if deaths < MAX_DEATHS:
                trial.should_stop = should_stop if self.pruner else None
                trial.run(objective)
            else:
                trial.state, trial.error = "failed", f"{deaths} workers died in this trial: is there enough memory?"
        except BaseException:
            live.set_user_attr("deaths", deaths)
            raise
        else:
            live.set_user_attr("record", json.dumps(trial.to_json(), default=float))
            state = optuna.trial.TrialState[{"failed": "FAIL"}.get(trial.state, trial.state.upper())]
            self.study.tell(live, trial.objective if trial.state == "complete" else None, state)
        finally:
            self._journal.release(frozen._trial_id)
        return trial

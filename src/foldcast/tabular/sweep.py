"""A sweep: one search for each model family, taking turns, in a folder that any number of workers share."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from foldcast.config.base import validate
from foldcast.config.sweep import FAMILIES, Family, SweepConfig
from foldcast.errors import ModelError
from foldcast.files import replacing, safe_name
from foldcast.keys import digest
from foldcast.search.driver import Search
from foldcast.search.trial import Trial
from foldcast.tabular.distributions import decode, dimension
from foldcast.tabular.metrics import spearman
from foldcast.tabular.numerai import write_submission
from foldcast.tabular.table import EraTable
from foldcast.tabular.training import Metrics, Model, score, train

SEED = 42  # of the sampler, and of each model unless `seed` is a parameter
_SUFFIXES = {"network": "safetensors", "lightgbm": "txt"}


class Sweep:
    """The same configuration and labelled data resume the same sweep under `root`. Any other starts a new one."""

    def __init__(self, config: SweepConfig, table: EraTable, root: Path) -> None:
        self.config, self.table = config, table
        self.declaration = _declaration(config, table)
        self.stem = safe_name(config.name)[:100]
        self.folder = root / f"{self.stem}-{digest(config.name, self.declaration)[:12]}"
        self.searches = {family: self._search(family) for family in config.families}

    def run_trial(self) -> Trial | None:
        """Run a trial of the family that has had the fewest. None once the cap, the grid or the target is reached."""
        metric = self.config.metric
        if metric.target is not None and max(map(self._record, self.searches)) >= metric.sign * metric.target:
            return None
        turns = sorted(self.searches, key=lambda family: len(self.searches[family].study.get_trials(deepcopy=False)))
        for family in turns:
            for trial in self.searches[family].run(partial(self._objective, family), count=1):
                return trial
        return None

    def trials(self) -> list[Trial]:
        """The ended trials of every worker."""
        return [trial for search in self.searches.values() for trial in search.trials()]

    def selected(self) -> Trial | None:
        """The trial with the best validation score. The first of equals wins."""
        complete = (trial for trial in self.trials() if trial.state == "complete")
        return max(complete, key=lambda trial: self.config.metric.sign * (trial.objective or 0), default=None)

    def model(self, trial: Trial) -> Model:
        """The model of a trial that led its family when it ended. Others are not kept."""
        return Model(trial.params["model"], self._model_file(trial).read_bytes())

    def write_predictions(self, path: Path) -> bool:
        """Predict the unlabelled rows with the selected model, if there are both."""
        if not (best := self.selected()) or not len(self.table.unlabelled):
            return False
        write_submission(self.table, self.model(best).predict(self.table, self.table.unlabelled), path)
        return True

    def _search(self, family: Family) -> Search:
        from foldcast.tabular.hyperband import HyperbandRule

        config, space, families = self.config, self.config.space(family), self.config.families
        seen = self.table.span(self.table.split.validation)
        return Search(
            space={name: dimension(parameter) for name, parameter in space.items()},
            decode=lambda drawn: {"model": family} | {name: decode(space[name], drawn[name]) for name in space},
            method=config.method,
            seed=SEED,
            budget=config.run_cap and len(range(families.index(family), config.run_cap, len(families))),
            folder=self.folder / family,
            pruner=HyperbandRule(config.early_terminate, config.metric.sign) if config.early_terminate else None,
            maximize=config.metric.goal == "maximize",
            family=family,
            data_through=seen and seen[1],
        )

    def _objective(self, family: Family, trial: Trial) -> float:
        name, validation = self.config.metric.name, self.table.split.validation
        parameters = validate(FAMILIES[family], {"seed": trial.seed} | trial.params, family)
        trial.seed, trial.metrics["epochs"] = parameters.seed, []

        def on_epoch(metrics: Metrics) -> None:
            trial.metrics["epochs"].append(metrics)
            if (value := metrics[name]) is not None and (epoch := len(trial.metrics["epochs"])) < parameters.epochs:
                trial.report(value, epoch)

        fit = train(self.table, parameters, on_epoch)
        if (value := fit.metrics[name]) is None:
            raise ModelError(f"{name} is undefined: the predictions or the targets are constant within eras")
        eras = spearman(self.table.beside(validation, fit.validation))
        left_out = {"constant_eras": eras.constant_eras, "missing_targets": self.table.missing_targets}
        trial.metrics |= fit.metrics | left_out
        trial.returns = eras.defined
        if self.config.metric.sign * value >= self._record(family):
            self._keep(trial, fit.model)
        return value

    def _record(self, family: Family) -> float:
        """The family's best score so far, signed so that higher is better."""
        trials = self.searches[family].study.get_trials(deepcopy=False)
        scores = (trial.value or 0 for trial in trials if trial.state.name == "COMPLETE")
        return max((self.config.metric.sign * score for score in scores), default=-math.inf)

    def _keep(self, trial: Trial, model: Model) -> None:
        """Save a new leader, and score it on the holdout. Nothing that chooses a trial or an epoch reads that."""
        with replacing(self._model_file(trial)) as draft:
            draft.write_bytes(model.saved)
        rows = self.table.split.holdout
        prediction = model.predict(self.table, rows)
        eras = spearman(self.table.beside(rows, prediction))
        scores = score(self.table, rows, prediction)
        trial.metrics["holdout"] = {**scores, "constant_eras": eras.constant_eras, "by_era": eras.defined}

    def _model_file(self, trial: Trial) -> Path:
        return self.folder / trial.family / "models" / f"{trial.number}.{_SUFFIXES[trial.family]}"


def _declaration(config: SweepConfig, table: EraTable) -> dict[str, Any]:
    """What decides the trials' results. The cap and the target only decide when to stop, so they may change."""
    search = config.model_dump(include={"method", "parameters", "early_terminate"}, exclude_unset=True)
    parts = {name: getattr(table.split, name) for name in ("train", "validation", "holdout")}
    eras = {name: table.rows["era"].gather(rows) for name, rows in parts.items()}
    return search | {
        "metric": config.metric.model_dump(exclude={"target"}),
        "data": table.key,
        "parts": {
            name: {"first_era": era[0], "last_era": era[-1], "eras": era.n_unique(), "rows": len(era)}
            for name, era in eras.items()
        },
    }

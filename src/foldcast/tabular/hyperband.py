"""Early termination by W&B's rule, which differs from Optuna's Hyperband in its brackets and its threshold."""

from optuna import Study
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from foldcast.config.sweep import Hyperband


class HyperbandRule(BasePruner):
    """At a bracket, stop a trial that is outside the best 1/eta of all the trials that reached it.

    A trial is judged by its best epoch so far or, when `strict`, by the bracket's own. `sign` makes higher better.
    """

    def __init__(self, settings: Hyperband, sign: int) -> None:
        self.settings, self.sign = settings, sign

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        epoch = trial.last_step
        if epoch is None or epoch not in self.settings.brackets:
            return False
        curves = (other.intermediate_values for other in study.get_trials(deepcopy=False))
        reached = sorted((self.sign * curve[epoch] for curve in curves if epoch in curve), reverse=True)
        own = [trial.intermediate_values[epoch]] if self.settings.strict else trial.intermediate_values.values()
        return max(self.sign * value for value in own) < reached[len(reached) // self.settings.eta]

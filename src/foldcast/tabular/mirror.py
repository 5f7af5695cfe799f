"""Copy ended trials to Weights & Biases, as runs in one group. The ledger stays the record."""

import logging
import os
from pathlib import Path

from foldcast.config.sweep import SweepConfig
from foldcast.errors import ConfigError, describe
from foldcast.search.trial import Trial

log = logging.getLogger(__name__)


class Mirror:
    """W&B's own settings apply, such as WANDB_API_KEY and WANDB_MODE=offline. Its files go under `folder`."""

    def __init__(self, config: SweepConfig, folder: Path) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        try:
            import wandb
        except ImportError:
            raise ConfigError("--wandb needs the wandb extra: pip install '.[wandb]' in the checkout") from None
        self._wandb, self._config, self._folder = wandb, config, folder

    def send(self, trial: Trial) -> None:
        """A failure is a warning: it must not end a night's sweep."""
        try:
            self._send(trial)
        except Exception as error:
            log.warning("Trial %d was not copied to W&B: %s", trial.number, describe(error))

    def _send(self, trial: Trial) -> None:
        run = self._wandb.init(
            project=self._config.project or os.environ.get("WANDB_PROJECT", "foldcast"),
            entity=self._config.entity,
            group=self._config.name,
            name=f"{trial.family}-{trial.number}",
            config=trial.params,
            dir=self._folder,
            reinit="create_new",
            settings={"silent": True, "console": "off", "disable_git": True, "x_disable_stats": True},
        )
        for metrics in trial.metrics.get("epochs", []):
            run.log(metrics)
        kept = {name: value for name, value in trial.metrics.items() if name not in ("epochs", "holdout")}
        run.summary.update(kept | {"state": trial.state, "seconds": trial.seconds})
        run.finish(exit_code=int(trial.state == "failed"))

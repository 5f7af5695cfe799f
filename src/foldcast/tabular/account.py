"""What a sweep tells its user as it goes, one line at a time."""

from foldcast.search.trial import Params, Trial
from foldcast.tabular.sweep import Sweep


def opening(sweep: Sweep) -> list[str]:
    table, done = sweep.table, len(sweep.trials())
    part = "{name:<10} {rows:>9,} rows in {eras} eras, {first_era} to {last_era}"
    return [
        *(part.format(name=name, **facts) for name, facts in sweep.declaration["parts"].items()),
        f"{table.split.purged_eras} overlapping eras are purged, and {len(table.unlabelled):,} rows have no target.",
        f"Resuming after {done} trials." if done else "This configuration and data start a new sweep.",
    ]


def outcome(trial: Trial, metric: str) -> str:
    result = trial.error or f"{metric} {trial.objective:.4f}"
    return f"{trial.family} {trial.number} {trial.state} in {trial.seconds:.1f} s: {result} ({settings(trial.params)})"


def selection(trial: Trial, metric: str) -> str:
    later = trial.metrics["holdout"][metric.removeprefix("val_")]
    holdout = "undefined" if later is None else f"{later:.4f}"
    return (
        f"Selected {trial.family} {trial.number}: {metric} {trial.objective:.4f} on the eras that chose it, "
        f"and {holdout} on later, untouched eras."
    )


def settings(params: Params) -> str:
    shown = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in params.items()}
    return " ".join(f"{name}={value}" for name, value in shown.items() if name != "model")

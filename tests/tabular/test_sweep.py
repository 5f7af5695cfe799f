from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foldcast.config.sweep import SweepConfig
from foldcast.tabular.importance import importance
from foldcast.tabular.sweep import Sweep
from foldcast.tabular.training import score

SMALL = {"layers": {"value": [8]}, "batch_size": {"value": 256}, "learning_rate": {"min": 0.001, "max": 0.03}}


def config(parameters=(), **keys):
    return SweepConfig(**{"method": "bayes", "parameters": SMALL | dict(parameters)} | keys)


def run(sweep, count=100):
    return [trial for _ in range(count) if (trial := sweep.run_trial())]


def results(sweep):
    return [(trial.number, trial.params, trial.objective) for trial in sweep.trials()]


def test_a_resumed_sweep_equals_one_never_stopped(table, tmp_path):
    whole = Sweep(config(run_cap=8), table, tmp_path / "a")
    assert len(run(whole)) == 8
    run(Sweep(config(run_cap=3), table, tmp_path / "b"))
    resumed = Sweep(config(run_cap=8), table, tmp_path / "b")
    assert len(run(resumed)) == 5
    assert results(resumed) == results(whole)


def test_other_data_or_parameters_start_a_new_sweep(table, tmp_path):
    run(Sweep(config(), table, tmp_path), 1)
    assert len(Sweep(config(), table, tmp_path).trials()) == 1
    assert not Sweep(config({"epochs": {"value": 1}}), table, tmp_path).trials()
    assert not Sweep(config(), replace(table, features=-table.features), tmp_path).trials()


def test_a_grid_visits_each_point_once_and_records_failures(table, tmp_path):
    grid = {"learning_rate": {"values": [-1, 0.01]}, "epochs": {"min": 1, "max": 2}}
    trials = run(Sweep(config(grid, method="grid"), table, tmp_path))
    assert sorted((t.params["learning_rate"], t.params["epochs"], t.state) for t in trials) == [
        (-1, 1, "failed"),
        (-1, 2, "failed"),
        (0.01, 1, "complete"),
        (0.01, 2, "complete"),
    ]
    assert all("learning_rate" in trial.error for trial in trials if trial.state == "failed")


def test_families_get_the_same_number_of_trials_and_their_own_parameters(table, tmp_path):
    both = {"model": {"values": ["network", "lightgbm"]}, "rounds_per_epoch": {"value": 5}}
    trials = run(Sweep(config(both, run_cap=6), table, tmp_path))
    assert Counter((t.family, t.state, "layers" in t.params) for t in trials) == {
        ("network", "complete", True): 3,
        ("lightgbm", "complete", False): 3,
    }


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_a_family_with_nothing_to_search_runs_on_its_defaults(table, tmp_path, method):
    sweep = Sweep(SweepConfig(method=method, parameters={"model": {"value": "lightgbm"}}), table, tmp_path)
    assert sweep.run_trial().state == "complete"


def test_reaching_the_target_ends_the_sweep(table, tmp_path):
    trials = run(Sweep(config(metric={"name": "val_corr", "goal": "maximize", "target": 0.3}), table, tmp_path))
    assert [trial.objective >= 0.3 for trial in trials] == [False] * (len(trials) - 1) + [True]


def test_hyperband_stops_weak_trials_at_its_brackets(table, tmp_path):
    keys = {"metric": {"name": "val_loss"}, "early_terminate": {"type": "hyperband", "min_iter": 1}, "run_cap": 10}
    sweep = Sweep(config({"epochs": {"value": 4}}, method="random", **keys), table, tmp_path)
    lengths = {(trial.state, len(trial.metrics["epochs"])) for trial in run(sweep)}
    assert {("complete", 4), ("pruned", 1)} <= lengths <= {("complete", 4), ("pruned", 1), ("pruned", 3)}
    assert sweep.selected().objective == min(t.objective for t in sweep.trials() if t.state == "complete")


def test_the_holdout_is_scored_but_chooses_nothing(table, tmp_path):
    later = table.split.holdout
    target = table.target.copy()
    target[later] = 1 - target[later]
    flipped = replace(table, rows=table.rows.with_columns(target=pl.Series(target).fill_nan(None)))
    honest, other = (Sweep(config(run_cap=8), data, tmp_path) for data in (table, flipped))
    run(honest), run(other)
    assert results(honest) == results(other)
    best = honest.selected()
    assert best.metrics["holdout"]["corr"] == score(table, later, honest.model(best).predict(table, later))["corr"]
    assert other.selected().metrics["holdout"]["corr"] == pytest.approx(-best.metrics["holdout"]["corr"])


@pytest.mark.parametrize("maximize", [True, False])
def test_importance_finds_the_parameter_that_matters_and_its_sign(maximize):
    draws = np.random.default_rng(0).random((40, 3))
    params = [{"wd": a, "learning_rate": b, "layers": [8] if c < 0.5 else [8, 8], "seed": 1} for a, b, c in draws]
    rows = importance(params, list(0.1 * draws[:, 0] - draws[:, 1]), maximize)
    name, share, correlation = rows.row(0)
    assert (name, share > 0.6, correlation < -0.9) == ("learning_rate", True, True)
    assert sorted(rows["parameter"]) == ["layers", "learning_rate", "wd"]

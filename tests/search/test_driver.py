import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.base import validate
from foldcast.config.search import Dimension
from foldcast.errors import ConfigError
from foldcast.search.driver import MAX_DEATHS, Search
from foldcast.search.space import neighbours, quiet_optuna

SPACE = {"x": Dimension(low=0.0, high=1.0), "layers": Dimension(values=[[8], [8, 4]])}
KILLED = """
import os, signal, sys
from pathlib import Path
from foldcast.search.driver import Search
from tests.search.test_driver import SPACE, peak

def objective(trial):
    if trial.number == 7:
        os.kill(os.getpid(), signal.SIGKILL)
    return peak(trial)

list(Search(SPACE, "bayes", budget=10, folder=Path(sys.argv[1])).run(objective))
"""


def peak(trial):
    trial.returns = {"2024-01-01": trial.params["x"]}
    return -abs(trial.params["x"] - 0.3)


def outline(trials):
    return [(trial.number, trial.state, trial.params, trial.objective, dict(trial.returns)) for trial in trials]


def kill_a_worker(folder):
    assert subprocess.run([sys.executable, "-c", KILLED, folder], timeout=600).returncode == -9


def test_a_journal_changes_no_draw(tmp_path):
    in_memory = outline(Search(SPACE, budget=5).run(peak))
    assert outline(Search(SPACE, budget=5, folder=tmp_path).run(peak)) == in_memory
    assert outline(Search(SPACE, budget=5, seed=1).run(peak)) != in_memory


def test_a_grid_visits_each_point_once_and_ends(tmp_path):
    space = {"x": Dimension(low=0.1, high=0.3, step=0.1), "n": Dimension(low=1, high=2)}
    points = [tuple(trial.params.values()) for trial in Search(space, "grid", folder=tmp_path).run(peak)]
    assert sorted(points) == [(n, x) for n in (1, 2) for x in (0.1, 0.2, 0.3)]


@pytest.mark.parametrize(("space", "words"), [(SPACE, "range of 'x'"), ({"x": Dimension(low=0, high=10**9)}, "limit")])
def test_a_grid_that_cannot_be_listed_is_refused(space, words):
    with pytest.raises(ConfigError, match=words):
        next(Search(space, "grid").run(peak))


@pytest.mark.parametrize("sign", [1, -1])
def test_bayesian_search_closes_in(sign):
    trials = list(Search(SPACE, "bayes", budget=40, maximize=sign > 0).run(lambda trial: sign * peak(trial)))
    assert sorted(abs(trial.params["x"] - 0.3) for trial in trials[20:])[10] < 0.12


def test_failed_and_pruned_trials_are_kept_and_end_nothing(tmp_path):
    def objective(trial):
        if trial.number == 1:
            raise RuntimeError("out of luck")
        trial.metrics["loss"] = [1.0]
        trial.report(-trial.number, 1)
        return 1.0

    search = Search(SPACE, folder=tmp_path, pruner=quiet_optuna().pruners.SuccessiveHalvingPruner(1, 2))
    list(search.run(objective, count=3))
    list(search.run(lambda trial: float("nan"), count=1))
    kept = Search(SPACE, folder=tmp_path).trials()
    assert [trial.state for trial in kept] == ["complete", "failed", "pruned", "failed"]
    assert kept[1].error == "RuntimeError: out of luck"
    assert (kept[2].objective, kept[2].metrics) == (-2, {"loss": [1.0]})


def test_a_killed_search_resumes_as_if_never_stopped(tmp_path):
    kill_a_worker(tmp_path)
    with (tmp_path / "journal.log").open("a") as journal:
        journal.write('{"op_code": 8, "wor')
    search = Search(SPACE, "bayes", budget=10, folder=tmp_path)
    assert [trial.number for trial in search.run(peak)] == [7, 8, 9]
    assert outline(search.trials()) == outline(Search(SPACE, "bayes", budget=10).run(peak))


def test_a_trial_that_keeps_killing_workers_is_failed(tmp_path):
    for _ in range(MAX_DEATHS):
        kill_a_worker(tmp_path)
    trials = list(Search(SPACE, "bayes", budget=10, folder=tmp_path).run(peak))
    assert [trial.state for trial in trials] == ["failed", "complete", "complete"]


def test_an_interrupted_trial_is_run_again_however_often(tmp_path):
    def interrupted(trial):
        raise KeyboardInterrupt

    for _ in range(MAX_DEATHS + 1):
        with pytest.raises(KeyboardInterrupt):
            next(Search(SPACE, folder=tmp_path).run(interrupted))
    assert outline(Search(SPACE, budget=1, folder=tmp_path).run(peak))[0][:2] == (0, "complete")


def test_workers_share_a_budget_and_leave_each_others_trials_alone(tmp_path):
    together = threading.Barrier(3, timeout=300)

    def objective(trial):
        if trial.number < 3:
            together.wait()
        return peak(trial)

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(lambda _: list(Search(SPACE, budget=20, folder=tmp_path).run(objective)), range(3)))
    assert all(shares)
    ran = sorted((trial for share in shares for trial in share), key=lambda trial: trial.number)
    assert outline(ran) == outline(Search(SPACE, budget=20).run(peak))


def test_neighbours_are_one_step_away_in_one_setting():
    space = {"a": Dimension(values=["x", "y", "z"]), "n": Dimension(low=1, high=4)}
    assert neighbours(space, {"a": "x", "n": 2}) == [{"a": "y", "n": 2}, {"a": "x", "n": 1}, {"a": "x", "n": 3}]


@given(st.integers(1, 50), st.integers(1, 1000), st.booleans(), st.sampled_from([int, float]))
def test_neighbours_stay_in_range_and_keep_their_type(low, width, log, kind):
    space = {"x": Dimension(low=kind(low), high=kind(low + width), log=log)}
    centre = next(Search(space, seed=width).run(peak)).params
    near = [point["x"] for point in neighbours(space, centre)]
    assert near
    assert all(type(x) is kind and low <= x <= low + width and x != centre["x"] for x in near)


@pytest.mark.parametrize(
    "given", [[], {"low": 2, "high": 1}, {"low": 0, "high": 1, "log": True}, {"values": [1], "low": 0}]
)
def test_an_impossible_dimension_is_refused(given):
    with pytest.raises(ConfigError):
        validate(Dimension, given, "foldcast.toml")

import json

import pytest

from tests.support import at, computed, market, member, query, run, small_workspace

START, END = at("2023-03-01"), at("2023-05-10")
STAGES = ["ingest", "pools", "evaluate", "report"]
TABLES = {
    "evaluation": {"block": "month", "reserve_days": 5},
    "pools": {"pair": {"train_days": 20, "refit": "month", "members": 2, "training": {"iterations": 3}}},
    "studies": {"pair": {"trials": 1, "inner_block": "week", "inner_folds": 2, "promote": "always"}},
}


@pytest.fixture(scope="module")
def finished(prefect, tmp_path_factory):
    history = market(("SIM-COIN1", "SIM-COIN2"), END, at("2022-12-01"))
    workspace = small_workspace(tmp_path_factory.mktemp("pool"), history, {"drift": member("Drift")}, START, **TABLES)
    run(workspace, END, stages=STAGES)
    return workspace


def test_a_pool_is_judged_against_holding(finished):
    (verdict,) = json.loads((finished.reports / "latest.json").read_text())["pool_verdicts"]
    assert (verdict["study"], verdict["days"]) == ("pool/pair", 61)
    assert "against holding" in verdict["reason"]
    assert query(finished, "SELECT sum(cost) / sum(turnover) FROM outer_returns").item() == pytest.approx(0.001)


def test_pool_trials_end_before_their_block(finished):
    trials = query(finished, "FROM trials JOIN folds USING (study, outer_fold) WHERE study = 'pool/pair'")
    assert set(trials["state"]) == {"complete"}
    assert (trials["data_through"] < trials["test_start"]).all()
    assert trials["objective"].n_unique() > 3


def test_the_winner_is_in_force_and_a_second_run_does_nothing(finished):
    assert query(finished, "SELECT min(in_force_from) FROM promotions").item() == at("2023-03-06")
    run(finished, END, stages=STAGES)
    assert computed(finished)["pools"] == computed(finished)["evaluate"] == 0

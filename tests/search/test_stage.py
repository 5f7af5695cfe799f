import json
import shutil
import tomllib
from datetime import timedelta
from functools import partial

import polars as pl
import pytest

from foldcast.config.search import EvaluationSettings
from foldcast.config.settings import save_settings
from foldcast.errors import ConfigError
from foldcast.market.simulated import sp500
from foldcast.search.promotion import with_params
from foldcast.workspace import Workspace
from tests import support
from tests.docs import examples
from tests.support import (
    assert_same,
    at,
    changed,
    computed,
    findings,
    foldcast,
    market,
    member,
    query,
    small_workspace,
)

START, END = at("2023-02-01"), at("2023-06-20")
LATE_STAGES = ["stack", "evaluate", "report"]
SPACE = {"trading.min_edge": [0.0, 0.5], "trading.max_position": [0.5, 1.0]}
TABLES = {
    "evaluation": {"block": "month", "reserve_days": 15, "min_days": 40},
    "studies": {"stack": {"space": SPACE, "method": "grid", "inner_block": "week", "inner_folds": 2}},
    "stack": {"min_labels": 10_000},  # equal weights, which fit at once
    "trading": {"min_edge": 1000},  # never trades until a winner is promoted
    "forecast": {"spacing_hours": {"crypto": 11}},
}
LEDGER = ("folds", "trials", "outer_returns", "promotions", "(SELECT * EXCLUDE (edition) FROM verdicts)")
SERVED = tuple(f"(FROM {view} WHERE origin_kind <> 'latest')" for view in ("served_forecasts", "positions"))
STUDY = "stack/crypto/1d"
run = partial(support.run, stages=["ingest", "train", "forecast", "label", *LATE_STAGES])


def trending():
    """A coin that gains 0.4% every hour, on top of its simulated moves."""
    history = market(["SIM-COIN1"], END, at("2023-01-15"))
    growth = (0.004 * pl.int_range(pl.len())).exp()
    bars = history.bars("SIM-COIN1").with_columns(pl.col("open", "high", "low", "close") * growth)
    return changed(history, **{"SIM-COIN1": bars})


def new_workspace(folder, history=None):
    return small_workspace(folder, history or trending(), {"drift": member("Drift")}, START, **TABLES)


@pytest.fixture(scope="module")
def finished(prefect, tmp_path_factory):
    workspace = new_workspace(tmp_path_factory.mktemp("search"))
    run(workspace, END)
    return workspace


@pytest.fixture
def copy(finished, tmp_path):
    return Workspace(shutil.copytree(finished.root, tmp_path / "copy"))


def configure(workspace, **params):
    save_settings(with_params(workspace.settings, params), workspace.config)
    return Workspace(workspace.root)


def report(workspace):
    return json.loads((workspace.reports / "latest.json").read_text())


def test_the_report_finds_the_edge(finished):
    verdicts = report(finished)["verdicts"]
    assert [(row["asset_class"], row["horizon"]) for row in verdicts] == [("crypto", "1d"), ("crypto", "1h")]
    assert (verdicts[0]["verdict"], verdicts[0]["days"]) == ("edge", 92)
    assert verdicts[0]["band_skill"] > 0
    page = (finished.reports / "latest.html").read_text()
    assert all(words in page for words in ("Trial ledger", "Sensitivity", "Compute budget", "by cost scenario"))


def test_no_trial_saw_its_block_and_nothing_saw_the_reserve(finished):
    trials = query(finished, "FROM trials JOIN folds USING (study, outer_fold)")
    assert len(trials) == 2 * 4 * 5  # horizons, blocks, and a grid of four with the declared settings
    assert (trials["data_through"] < trials["test_start"]).all()
    assert set(trials["returns"].list.len()) == {14}
    assert trials["data_through"].max() < END - timedelta(days=15)
    assert str(query(finished, "SELECT max(date) FROM outer_returns").item()) == "2023-05-31"


def test_a_winner_trades_from_the_first_refit_after_it_was_known(finished):
    assert query(finished, "SELECT min(in_force_from) FROM promotions WHERE study = $s", s=STUDY).item() == at(
        "2023-03-16"
    )
    traded = query(finished, "FROM positions WHERE model_name = 'ensemble' AND horizon = '1d' AND position <> 0")
    assert at("2023-04-01") <= traded["origin_ts"].min() < at("2023-04-08")


def test_a_second_run_does_nothing_and_a_forced_one_doubles_nothing(copy):
    before = findings(copy, views=LEDGER)
    run(copy, END)
    assert computed(copy)["stack"] == computed(copy)["evaluate"] == 0
    run(copy, END, stages=["evaluate"], force=["evaluate"])
    assert computed(copy)["evaluate"] == 2
    assert_same(findings(copy, views=LEDGER), before)


def test_nightly_runs_match_one_cold_run_and_verdicts_wait_for_a_block(finished, tmp_path):
    nightly = new_workspace(tmp_path)
    run(nightly, at("2023-03-05"))
    assert "leaves the reserve on 2023-04-16" in report(nightly)["verdicts"][0]["reason"]
    run(nightly, at("2023-05-17"))
    verdicts = report(nightly)["verdicts"]
    run(nightly, at("2023-06-15"))
    assert (computed(nightly)["evaluate"], report(nightly)["verdicts"]) == (0, verdicts)
    run(nightly, END)
    assert_same(findings(nightly, views=LEDGER + SERVED), findings(finished, views=LEDGER + SERVED))


def test_prices_in_the_reserve_change_no_trial_and_no_verdict(finished, tmp_path):
    history, late = trending(), pl.col("closed_at") > at("2023-06-01")
    prices = pl.col("open", "high", "low", "close")
    bars = history.bars("SIM-COIN1").with_columns(prices * pl.when(late).then(0.8).otherwise(1))
    other = new_workspace(tmp_path, changed(history, **{"SIM-COIN1": bars}))
    run(other, END)
    assert_same(findings(other, views=LEDGER), findings(finished, views=LEDGER))


def test_a_changed_study_is_a_counted_revision_and_leaves_the_past_alone(copy):
    served, before = findings(copy, views=SERVED), report(copy)["verdicts"][0]
    run(configure(copy, **{"studies.stack.promote": "never"}), END, stages=LATE_STAGES)
    assert (report(copy)["verdicts"][0]["verdict"], report(copy)["verdicts"][0]["revisions"]) == ("no edge", 2)
    assert_same(findings(copy, views=SERVED), served)
    assert query(copy, "SELECT arg_max(params, in_force_from) FROM promotions WHERE study = $s", s=STUDY).item() == "{}"

    run(configure(copy, **{"studies.stack.promote": "better"}), END, stages=LATE_STAGES)
    after = report(copy)["verdicts"][0]
    assert computed(copy)["evaluate"] == 0
    assert (after["sharpe"], after["revisions"]) == (before["sharpe"], 2)
    assert after["deflated_sharpe"] <= before["deflated_sharpe"]


def test_new_costs_are_a_revision(copy):
    run(configure(copy, **{"trading.cost_bps.crypto": 2000}), END, stages=["evaluate"])
    assert query(copy, "SELECT DISTINCT verdict, revisions FROM verdicts").rows() == [("no edge", 2)]


def test_removing_the_study_brings_back_the_declared_settings(copy):
    run(configure(copy, studies={}), END, stages=LATE_STAGES)
    assert query(copy, "SELECT arg_max(params, in_force_from) FROM promotions WHERE study = $s", s=STUDY).item() == "{}"
    assert {row["verdict"] for row in report(copy)["verdicts"]} == {"inconclusive"}


@pytest.mark.parametrize(
    ("studies", "words"),
    [
        ({"stack": {"space": {"trading.cost_bps.crypto": [0]}}}, "cannot search 'trading.cost_bps.crypto'"),
        ({"stack": {"space": {"stack.num_leaves": [4, 1]}}}, "stack.num_leaves"),
        ({"stakc": {}}, "studies.stakc"),
    ],
)
def test_a_bad_study_is_refused_by_name(copy, studies, words):
    with pytest.raises(ConfigError, match=words):
        run(configure(copy, studies=studies), END, stages=["evaluate"])


def test_a_manual_trial_is_counted_and_not_promoted(copy):
    before = report(copy)["study_folds"][3]
    result = foldcast("study", "-w", copy.root, "--try", "trading.min_edge=0.1", "--try", "trading.size=risk")
    assert f"{STUDY}: J = " in result.stdout, result.stderr
    manual = query(copy, "FROM trials WHERE kind = 'manual' AND study = $s", s=STUDY).row(named=True)
    assert json.loads(manual["params"]) == {"trading.min_edge": 0.1, "trading.size": "risk"}
    after = report(copy)["study_folds"][3]
    assert (after["trials_so_far"], after["settings"]) == (before["trials_so_far"] + 1, before["settings"])


def test_opening_the_reserve_is_recorded_and_scores_the_last_days(copy):
    served = findings(copy, views=SERVED)
    result = foldcast("open-reserve", "-w", copy.root, "--reason", "<b>final</b>")
    assert f"{STUDY}: edge" in result.stdout, result.stderr
    assert report(copy)["verdicts"][0]["days"] == 92 + 19
    assert [row["reason"] for row in report(copy)["reserve_openings"]] == ["<b>final</b>"]
    assert "<b>final" not in (copy.reports / "latest.html").read_text()
    run(copy, END, stages=LATE_STAGES)
    assert computed(copy)["stack"] == computed(copy)["evaluate"] == 0
    assert_same(findings(copy, views=SERVED), served)


def test_the_manuals_examples_run(copy, capsys):
    defaults, declared = map(tomllib.loads, examples("evaluation.md", "toml"))
    assert EvaluationSettings(**defaults["evaluation"]) == EvaluationSettings()
    assert len(query(copy, *examples("evaluation.md", "sql"))) == 8
    exec(*examples("evaluation.md", "python"))
    assert "too high to be luck" in capsys.readouterr().out
    study = declared["studies"]["stack"] | {"trials": 2, "inner_block": "week", "inner_folds": 2}
    run(configure(copy, studies={"stack": study}), at("2023-03-20"), stages=["evaluate"])
    assert set(query(copy, "FROM trials WHERE revision = 2 AND state = 'complete'")["family"]) == {
        "",
        "shallow",
        "deep",
    }


def test_daily_bars_get_one_verdict_from_the_default_study(prefect, tmp_path):
    history = sp500().history().only(["SP500"]).at(at("2018-01-05"))
    workspace = small_workspace(tmp_path, history, {"drift": member("Drift")}, at("2017-04-01"), studies=None)
    run(workspace, history.as_of)
    (verdict,) = report(workspace)["verdicts"]
    assert (verdict["asset_class"], verdict["horizon"], verdict["days"]) == ("equity", "1d", 92)
    assert verdict["verdict"] != "edge"
    assert set(query(workspace, "FROM trials")["state"]) == {"complete"}

import json
import shutil
import tomllib

import numpy as np
import polars as pl
import pytest

from foldcast.config.settings import Settings, save_settings
from foldcast.config.stack import StackSettings, TradingSettings, VolatilitySettings
from foldcast.report import serving, skill
from foldcast.report.page import render
from foldcast.search.promotion import with_params
from foldcast.stack.today import latest_forecasts
from foldcast.store.stack import stacked_members
from foldcast.workspace import Workspace
from tests.docs import ROOT, examples
from tests.support import END, assert_same, at, computed, findings, market, query, run, small_workspace

STAGES = ["ingest", "train", "forecast", "label", "stack"]
VIEWS = ("served_forecasts", "positions", "stack_variants", "gate_decisions")
QUICK = {"rounds": 10, "min_labels": 30, "gate_min_days": 20}
COINS = ("SIM-COIN1", "SIM-COIN2")


@pytest.fixture(scope="module")
def finished(prefect, tmp_path_factory):
    workspace = small_workspace(tmp_path_factory.mktemp("stack"), market(COINS), stack=QUICK)
    run(workspace, stages=STAGES)
    return workspace


@pytest.fixture
def copy(finished, tmp_path):
    return Workspace(shutil.copytree(finished.root, tmp_path / "copy"))


def configure(workspace, **params):
    save_settings(with_params(workspace.settings, params), workspace.config)
    return Workspace(workspace.root)


def test_every_origin_is_served_with_a_reason(finished):
    served = query(finished, "FROM served_forecasts")
    assert len(served) == len(query(finished, "FROM ml_predictions WHERE model_name = 'random-walk'")) > 300
    assert served.select(((pl.col("p10") < pl.col("p50")) & (pl.col("p50") < pl.col("p90"))).all()).item()
    assert served["reason"].str.len_chars().min() > 10


def test_stored_weights_rebuild_the_ensemble(finished):
    rows = query(finished, "SELECT *, ln(p90 / last_close) AS high FROM ml_predictions")
    highs = rows.pivot("model_name", index=["symbol", "horizon", "origin_ts"], values="high")
    for row in rows.filter(model_name="ensemble").join(highs, ["symbol", "horizon", "origin_ts"]).rows(named=True):
        weights = json.loads(row["meta_weights"])
        assert sum(weights.values()) == pytest.approx(1)
        assert row["high"] == pytest.approx(sum(weight * row[name] for name, weight in weights.items()))
        assert 0.5 <= row["meta_confidence"] <= 1


def test_each_ensemble_row_names_a_version_fitted_before_it(finished):
    rows = query(finished, "FROM ml_predictions LEFT JOIN models USING (model_name, model_version)")
    ensemble = rows.filter(model_name="ensemble")
    assert ensemble["trained_through"].n_unique() == 3
    assert (ensemble["trained_through"] <= ensemble["origin_ts"]).all(ignore_nulls=False)


def test_positions_earn_the_tradable_return_less_costs(finished):
    rows = query(finished, "FROM positions JOIN labels USING (symbol, horizon, origin_ts) WHERE position <> 0")
    assert set(rows["model_name"]) >= {"served", "ensemble", "drift"}
    np.testing.assert_allclose(rows["net_return"], rows["position"] * rows["tradable_return"] - 0.002)


def test_latest_forecasts_are_each_symbols_newest(finished):
    latest = latest_forecasts(finished.root)
    assert latest.select("symbol", "horizon").rows() == [(coin, horizon) for coin in COINS for horizon in ("1d", "1h")]
    assert set(latest["origin_ts"]) == {END}
    assert not latest["expired"].any()
    assert latest_forecasts(finished.root, at("2023-04-01"))["origin_ts"].max() <= at("2023-04-01")


def test_a_second_run_does_nothing_and_a_forced_one_adds_no_revision(copy):
    run(copy, stages=STAGES)
    assert computed(copy)["stack"] == 0
    run(copy, stages=["stack"], force=["stack"])
    assert computed(copy)["stack"] > 0
    assert query(copy, "SELECT max(revision) FROM served_revisions").item() == 1


def test_nightly_runs_give_the_rows_of_one_cold_run(finished, tmp_path):
    nightly = small_workspace(tmp_path, market(COINS), stack=QUICK)
    run(nightly, at("2023-05-03"), stages=STAGES)
    run(nightly, stages=STAGES)
    assert computed(nightly)["stack"] == 4  # the current period and the serving, for each horizon
    kept = "(FROM {} WHERE origin_kind <> 'latest')"
    views = [kept.format("served_forecasts"), kept.format("positions"), "gate_decisions"]
    assert_same(findings(nightly, views=views), findings(finished, views=views))


def test_a_new_symbol_leaves_served_rows_alone(prefect, tmp_path):
    workspace = small_workspace(tmp_path, market(COINS), custom={"drift": {"path": "members.py:Drift"}}, stack=QUICK)
    run(configure(workspace, **{"symbols.SIM-COIN2.forecast": False}), stages=STAGES)
    views = [f"(FROM {view} WHERE symbol = 'SIM-COIN1')" for view in VIEWS[:3]]
    before = findings(workspace, views=views)
    run(configure(workspace, **{"symbols.SIM-COIN2.forecast": True}), stages=STAGES)
    assert_same(findings(workspace, views=views), before)
    assert set(query(workspace, "FROM served_forecasts")["symbol"]) == set(COINS)


def test_a_new_trading_rule_revises_positions_and_keeps_the_old_ones(copy):
    before = query(copy, "FROM positions")
    run(configure(copy, **{"trading.max_position": 0.5}), stages=["stack"])
    after = query(copy, "FROM positions")
    assert len(after) == len(before)
    assert after["position"].abs().max() == 0.5
    assert query(copy, "FROM positions", at("2023-05-01"))["position"].abs().max() == 1


def sections(workspace, **params):
    with workspace.reader(END) as store:
        return [module.section(store, with_params(workspace.settings, params), END) for module in (skill, serving)]


def test_the_report_scores_every_rival_as_the_store_does(finished):
    found = sections(finished)
    table = found[0].data["skill"].filter(horizon="1h")
    rivals = {
        "served",
        "ensemble",
        "always blend",
        "confidence rule",
        "equal weights",
        "drift",
        "fitted",
        "random-walk",
    }
    assert set(table["model"]) == rivals
    assert set(found[0].data["contributions"]["member"]) == {"drift", "fitted"}
    sql = "SELECT model_name, sum(pinball) FROM signal_evaluations WHERE horizon = '1h' AND origin_kind <> 'latest'"
    totals = dict(query(finished, f"{sql} GROUP BY 1").rows())
    assert table.filter(model="drift")["loss"].item() == pytest.approx(totals["drift"] / totals["random-walk"])
    assert "Mean weight in each regime" in render(found, workspace="test", note="", as_of=END, generated_at=END)


def test_the_report_hides_the_reserve(finished):
    def shown(days):
        section = sections(finished, **{"evaluation.reserve_days": days})[1]
        blocks = section.blocks[-1].options["crypto 1d"]
        curves = [block for block in blocks if getattr(block, "caption", "").startswith("Equity")]
        return curves and curves[0].traces[0]["x"].max(), section.data["gate"].drop_nulls("ensemble_sharpe")

    last, gate = shown(20)
    assert last <= at("2023-04-20").date()
    assert set(gate["decided_at"]) == {at("2023-04-01")}
    last, gate = shown(90)
    assert not last
    assert gate.is_empty()


def test_the_manual(finished, monkeypatch):
    monkeypatch.chdir(finished.root)
    for code in examples("serving.md", "python"):
        exec(code, {})
    for sql in examples("serving.md", "sql"):
        assert query(finished, sql).height
    classic, trading = (
        Settings.model_validate({"forecast": {"start": END}} | tomllib.loads(text))
        for text in examples("serving.md", "toml")
    )
    assert stacked_members(classic) == ("kronos-base", "kronos-event", "chronos-2")
    assert trading.trading.costs == {"crypto": 0.0005, "forex_commodity": 0.00015, "equity": 0.0002}
    page = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    for name, default in [*StackSettings(), *TradingSettings(), *VolatilitySettings()]:
        assert f"| `{name}` | " + (f"`{json.dumps(default)}`" if default not in (None, {}) else "") in page

import json
import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from foldcast.errors import ConfigError, DataError, RunError
from foldcast.store.models import roll_back
from tests.docs import examples
from tests.support import (
    END,
    assert_same,
    at,
    changed,
    computed,
    findings,
    foldcast,
    market,
    member,
    query,
    run,
    small_workspace,
)

MEMBERS = "FROM prediction_revisions WHERE model_name IN ('drift', 'fitted', 'random-walk')"
EARLY_STAGES = ["ingest", "train", "forecast", "label"]


def without_latest(tables):
    """A run's newest origin is the only thing that depends on when the run happened."""
    latest = tables["ml_predictions"].filter(origin_kind="latest").select("symbol", "origin_ts")
    on = latest.columns
    return {
        name: rows.join(latest, on, "anti", maintain_order="left") if "origin_ts" in rows else rows
        for name, rows in tables.items()
    }


def test_every_stage_leaves_its_rows_and_the_report(finished):
    tables = findings(finished)
    assert {"drift", "fitted", "random-walk", "ensemble"} <= set(tables["ml_predictions"]["model_name"])
    assert (
        tables["served_forecasts"]
        .select((pl.col("p10") <= pl.col("p50")) & (pl.col("p50") <= pl.col("p90")))
        .to_series()
        .all()
    )
    verdicts = json.loads((finished.reports / "latest.json").read_text())["verdicts"]
    assert {(row["asset_class"], row["horizon"], row["verdict"]) for row in verdicts} == {
        (name, horizon, "inconclusive") for name in ("crypto", "equity") for horizon in ("1h", "1d")
    }


def test_labels_are_the_closes_ratio_and_known_at_the_target(finished):
    closes = dict(market().bars("SIM-STOCK1").select("closed_at", "close").iter_rows())
    rows = query(finished, "FROM signal_evaluations WHERE symbol = 'SIM-STOCK1' AND model_name = 'drift'")
    assert rows.height > 100
    for row in rows.iter_rows(named=True):
        assert row["known_at"] == row["target_ts"] <= END
        assert row["realized_return"] == pytest.approx(closes[row["target_ts"]] / closes[row["origin_ts"]] - 1)


def test_a_replay_uses_the_version_in_force_then(finished):
    rows = query(
        finished, "FROM ml_predictions JOIN models USING (model_name, model_version) WHERE model_name = 'fitted'"
    )
    assert (rows["trained_through"] == rows["origin_ts"].dt.truncate("1mo")).all()
    assert rows["model_version"].n_unique() == 6


def test_a_moved_workspace_has_nothing_to_recompute_even_without_its_cache(finished, copy):
    shutil.rmtree(copy.cache)
    run(copy)
    assert {stage for stage, count in computed(copy).items() if count} <= {"ingest"}  # the copied files are read again
    assert_same(findings(copy), findings(finished))


def test_a_deleted_database_is_rebuilt_from_the_cache(finished, copy):
    copy.snapshot.unlink()
    copy.database.unlink()
    run(copy)
    assert computed(copy)["forecast"] == computed(copy)["train"] == 0
    assert_same(findings(copy), findings(finished))


def test_nightly_runs_give_the_rows_of_one_late_run(finished, tmp_path):
    workspace = small_workspace(tmp_path)
    run(workspace, cut := at("2023-04-12T09:00"))
    assert_same(without_latest(findings(workspace)), without_latest(findings(finished, cut)))
    run(workspace)
    assert_same(without_latest(findings(workspace)), without_latest(findings(finished)))


def test_a_corrected_bar_recomputes_only_the_forecasts_that_read_it(copy):
    wrong = at("2023-04-10T12:00")
    bars = market().bars("SIM-COIN1").with_columns(high=pl.col("high") * (1 + 0.01 * (pl.col("ts") == wrong)))
    small_workspace(copy.root, changed(market(), **{"SIM-COIN1": bars}))
    run(copy, END + timedelta(minutes=1))
    revised = query(copy, f"{MEMBERS} AND revision > 1")
    assert set(revised["symbol"]) == {"SIM-COIN1"}
    assert wrong < revised["origin_ts"].min() and revised["origin_ts"].max() <= wrong + timedelta(hours=256)
    assert query(copy, "SELECT max(revision) FROM ml_predictions", END).item() == 1


def test_a_split_changes_no_label_and_a_gap_leaves_its_forecast_unlabelled(finished, tmp_path):
    labels = query(finished, "FROM labels WHERE symbol = 'SIM-STOCK1' ORDER BY origin_ts, horizon")
    cut, hole = at("2023-04-12T16:00"), labels["target_ts"][-20]
    workspace = small_workspace(tmp_path, market(("SIM-STOCK1",)).at(cut))
    run(workspace, cut, stages=EARLY_STAGES)
    split = market().bars("SIM-STOCK1").with_columns(pl.col("open", "high", "low", "close") / 4).remove(closed_at=hole)
    small_workspace(tmp_path, changed(market(("SIM-STOCK1",)), **{"SIM-STOCK1": split}))
    run(workspace, stages=EARLY_STAGES)
    assert query(workspace, "SELECT kind, factor FROM restatements").rows() == [("split", 0.25)]
    both = labels.join(query(workspace, "FROM labels"), ["horizon", "origin_ts"])
    assert both.height == labels.remove(target_ts=hole).remove(origin_ts=hole).height
    assert both["realized_return_right"].to_list() == pytest.approx(both["realized_return"].to_list())
    assert hole in query(workspace, "FROM ml_predictions")["target_ts"]


def test_a_new_symbol_is_backfilled_alone(finished, copy):
    small_workspace(copy.root, market(("SIM-COIN1", "SIM-COIN2", "SIM-STOCK1")))
    run(copy)
    assert query(copy, f"{MEMBERS} AND revision > 1").is_empty()
    served = findings(copy)["served_forecasts"]
    assert "SIM-COIN2" in served["symbol"]
    assert served.remove(symbol="SIM-COIN2").equals(findings(finished)["served_forecasts"])


def test_one_member_can_be_rerun_for_one_symbol(finished, copy):
    result = foldcast(
        "run", "-w", copy.root, "--as-of", END, "--force", "forecast", "--member", "drift", "--symbol", "SIM-COIN1"
    )
    assert result.returncode == 0, result.stderr
    revised = query(copy, "SELECT DISTINCT symbol, model_name FROM prediction_revisions WHERE revision > 1")
    assert revised.rows() == [("SIM-COIN1", "drift")]
    assert {stage for stage, count in computed(copy).items() if count} - {"ingest"} == {"forecast"}
    assert_same(findings(copy), findings(finished))


def test_a_forced_rerun_never_alters_a_live_forecast(prefect, tmp_path):
    now = datetime.now(UTC)
    history, start = market(("SIM-COIN1",), now, now - timedelta(days=30)), now - timedelta(days=5)
    workspace = small_workspace(tmp_path, history, {"drift": member("Drift")}, start)
    run(workspace, now)
    live = {
        view: query(workspace, f"FROM {view} WHERE mode = 'live' ORDER BY ALL")
        for view in ("ml_predictions", "served_forecasts")
    }
    assert all(set(rows["origin_ts"]) == {history.bars("SIM-COIN1")["closed_at"][-1]} for rows in live.values())
    small_workspace(tmp_path, history, {"drift": member("Drift", pull=-5)}, start)
    run(workspace, now, force=["forecast", "stack"])
    assert query(workspace, "SELECT min(revision) FROM ml_predictions WHERE mode = 'replay'").item() > 1
    for view, rows in live.items():
        assert query(workspace, f"FROM {view} WHERE mode = 'live' ORDER BY ALL").equals(rows)


def test_a_rolled_back_version_gives_way_to_the_one_before(copy):
    versions = query(
        copy, "FROM models WHERE model_name = 'fitted' AND asset_class = 'crypto' ORDER BY trained_through"
    )
    first, second, third = versions["model_version"]
    with copy.writer() as store, pytest.raises(ConfigError, match="no version before"):
        roll_back(store, "fitted", first, END)
    assert foldcast("rollback", "fitted", third, "-w", copy.root, "--as-of", "2023-05-05").returncode == 0
    run(copy)
    used = query(
        copy, "FROM ml_predictions WHERE model_name = 'fitted' AND symbol = 'SIM-COIN1' AND origin_ts >= '2023-05-01'"
    )
    assert set(used.select(pl.col("origin_ts") < at("2023-05-05"), "model_version").rows()) == {
        (True, third),
        (False, second),
    }


def test_forecasts_from_before_a_models_cut_off_stay_out_of_the_stack(prefect, tmp_path):
    workspace = small_workspace(tmp_path, custom={"drift": member("Drift"), "old": member("Pretrained")})
    run(workspace)
    rows = query(workspace, "FROM ml_predictions WHERE model_name = 'old'")
    assert (rows["in_sample"] == (rows["origin_ts"] < at("2023-04-01"))).all() and rows["in_sample"].any()
    weights = query(workspace, "FROM ml_predictions WHERE model_name = 'ensemble' AND origin_ts < '2023-04-01'")[
        "meta_weights"
    ]
    assert weights.len() and not any(json.loads(text).get("old") for text in weights)


def test_the_manuals_member_is_forecast_stacked_and_reported(prefect, tmp_path):
    workspace = small_workspace(tmp_path, custom={"drift": member("Drift")})
    (tmp_path / "empirical.py").write_text(examples("members.md", "python")[0])
    with workspace.config.open("a") as config:
        config.write("\n" + examples("members.md", "toml")[0])
    run(workspace)
    assert (
        0.7
        < query(workspace, "SELECT avg(covered::INT) FROM signal_evaluations WHERE model_name = 'empirical'").item()
        < 0.9
    )
    assert "empirical" in query(workspace, "SELECT max(meta_weights) FROM ml_predictions").item()
    assert '<td class="">empirical</td>' in (workspace.reports / "latest.html").read_text()


def test_the_manuals_queries_run(finished):
    for page in ("first-run.md", "reference.md"):
        for sql in examples(page, "sql"):
            assert query(finished, sql).height, sql


def test_stale_series_are_named_and_fail_a_run_that_has_nothing_current(prefect, tmp_path):
    short = changed(market(), **{"SIM-STOCK1": market().at(at("2023-04-15")).bars("SIM-STOCK1")})
    workspace = small_workspace(tmp_path, short, {"drift": member("Drift")})
    run(workspace)
    assert query(workspace, "SELECT outcome, message FROM runs").row(0) == ("stale", "no current bars for SIM-STOCK1")
    with pytest.raises(RunError, match=r"stale.*SIM-COIN1, SIM-STOCK1"):
        run(workspace, END + timedelta(days=9))


@pytest.mark.parametrize(
    ("days", "members", "cause"),
    [(2, [], "too little history: drift needs 64 bars"), (6, ["volatility"], "volatility: too little history")],
)
def test_too_little_history_fails_the_run_and_says_how_much_is_needed(prefect, tmp_path, days, members, cause):
    history, forecast = market(("SIM-COIN1",), start=END - timedelta(days=days)), {"members": ["drift", *members]}
    workspace = small_workspace(
        tmp_path, history, {"drift": member("Drift")}, END - timedelta(days=1), forecast=forecast
    )
    with pytest.raises((DataError, RunError), match=cause):
        run(workspace, stages=EARLY_STAGES)
    assert query(workspace, "FROM bars").height == 24 * days


def test_a_start_after_the_last_bar_is_refused_and_the_report_says_so(prefect, tmp_path):
    workspace = small_workspace(tmp_path, start=at("2024-01-01"))
    with pytest.raises(DataError, match=r"forecast\.start"):
        run(workspace)
    assert json.loads((workspace.reports / "latest.json").read_text())["outcome"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--as-of", "2999-01-01"], "in the future"),
        (["run", "--symbol", "NOPE"], "no symbol NOPE"),
        (["run", "--stage", "nope"], "no stage 'nope'"),
        (["run", "-w", "elsewhere"], "no foldcast.toml"),
        (["sql", "SELECT nope FROM bars"], "nope"),
        (["sql", "DELETE FROM bar_revisions"], "read-only"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(copy, arguments, cause):
    result = foldcast(*arguments, cwd=copy.root)
    assert result.returncode and cause in result.stderr and "Traceback" not in result.stderr


def test_an_interval_can_be_queried(finished):
    spans = query(finished, "SELECT DISTINCT target_ts - origin_ts FROM labels WHERE symbol = 'SIM-COIN1'")
    assert set(spans.to_series()) == {"01:00:00", "1 day"}


def test_csv_output_holds_no_formula(finished):
    assert (
        foldcast("sql", "SELECT '=1+1' AS a, -2 AS b", "--format", "csv", "-w", finished.root).stdout
        == "a,b\n'=1+1,-2\n"
    )

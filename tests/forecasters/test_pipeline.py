"""The built-in members through whole runs."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks._inputs import write_random_weights
from foldcast.cli.init import create
from foldcast.config.settings import Settings
from foldcast.market.simulated import simulate
from foldcast.scratch import scratch_workspace
from foldcast.workspace import Workspace
from tests.forecasters.kit import TINY
from tests.support import at, changed, query, run

START, PRETRAINED, CALENDAR_END, END = map(at, ("2024-06-25", "2024-07-01", "2024-07-12", "2024-07-20"))
SMALL = """
[kronos]
folder = '{weights}'
context = 32
paths = 10
event = {{ steps = 2, refit_steps = 1, batch = 2, holdout_windows = 2 }}

[chronos]
model = '{chronos}'
context = 64

[pools]
[studies]
"""


def published_workspace(folder, weights, chronos, start=START):
    """What `init --kronos published` writes, with a calendar that ends before the bars do."""
    market = simulate(start=at("2024-03-01"), end=END, symbols=["SIM-COIN1"])
    (folder / "bars").mkdir()
    market.bars["SIM-COIN1"].drop("closed_at").write_parquet(folder / "bars" / "COINUSDT.parquet")
    calendar = folder / "calendar.parquet"
    market.releases.filter(pl.col("ts") < CALENDAR_END).write_parquet(calendar)
    config = create(
        folder, bars=folder / "bars", calendar=calendar, kronos="published", start=start, builtin_releases=False
    )
    config.write_text(config.read_text() + SMALL.format(weights=weights, chronos=chronos))
    return Workspace(folder)


def report(workspace):
    return json.loads((workspace.root / "reports" / "latest.json").read_text())


@pytest.fixture(scope="module")
def finished(prefect, published, tiny_chronos, tmp_path_factory):
    workspace = published_workspace(tmp_path_factory.mktemp("published-run"), published, tiny_chronos)
    run(workspace, END)
    return workspace


def test_the_published_members_are_forecast_and_stacked(finished):
    names = set(query(finished, "FROM ml_predictions")["model_name"])
    assert names == {"kronos-base", "kronos-event", "chronos-2", "volatility", "random-walk", "ensemble"}


def test_rows_from_the_pretraining_period_are_marked_and_left_out_of_the_gates(finished):
    rows = query(finished, "FROM ml_predictions WHERE model_name IN ('kronos-base', 'kronos-event')")
    assert (rows["in_sample"] == (rows["origin_ts"] < PRETRAINED)).all() and rows["in_sample"].any()
    quiet = rows.filter(~pl.col("in_sample"), model_name="kronos-event", horizon="1h", origin_kind="grid")
    gate = pl.DataFrame(report(finished)["event_gates"]["kronos-event"]["quiet"]).filter(horizon="1h")
    assert 0 < gate["forecasts"].item() <= quiet.height


def test_a_replay_uses_no_adapter_trained_on_its_origin(finished):
    used = "FROM ml_predictions JOIN models m USING (model_name, model_version) WHERE model_name = 'kronos-event'"
    rows = query(finished, f"SELECT origin_ts, m.trained_through {used}")
    assert rows.height and (rows["trained_through"] <= rows["origin_ts"]).all()
    assert query(finished, "FROM models WHERE model_name = 'kronos-event'")["trained_through"].sort().to_list() == [
        START,
        PRETRAINED,
    ]


def test_a_forecast_starts_from_the_close_at_its_origin_and_is_traded_from_the_next_open(finished):
    rows = query(
        finished,
        """SELECT e.tradable_return, target.close / after.open - 1 AS expected, p.last_close, last.close
        FROM signal_evaluations e JOIN ml_predictions p USING (symbol, model_name, horizon, origin_ts)
        JOIN bars last ON last.closed_at = e.origin_ts JOIN bars after ON after.ts = e.origin_ts
        JOIN bars target ON target.closed_at = e.target_ts WHERE model_name = 'kronos-event'""",
    )
    assert rows.height and (rows["last_close"] == rows["close"]).all()
    np.testing.assert_allclose(rows["tradable_return"], rows["expected"], atol=1e-12)


def test_past_the_calendars_end_the_event_member_is_missing_and_the_report_says_why(finished):
    newest = dict(query(finished, "SELECT model_name, max(origin_ts) FROM ml_predictions GROUP BY 1").iter_rows())
    assert newest["kronos-event"] < CALENDAR_END < newest["kronos-base"]
    (missing,) = report(finished)["missing_members"]
    assert missing["model_name"] == "kronos-event" and "calendar does not reach" in missing["message"]


def test_the_report_shows_chronos_apart_by_its_publication(finished):
    spans = pl.DataFrame(report(finished)["chronos_spans"])
    scored = query(finished, "FROM signal_evaluations WHERE model_name = 'chronos-2' AND origin_kind <> 'latest'")
    assert set(spans["publication"]) == {"before"} and spans["forecasts"].sum() == scored.height


@pytest.mark.slow
def test_random_weights_in_the_published_shape(prefect, tiny_chronos, tmp_path):
    write_random_weights(tmp_path / "weights", "Kronos-base", "Kronos-Tokenizer-base")
    workspace = published_workspace(tmp_path, "weights", tiny_chronos, start=at("2024-07-02"))
    run(workspace, at("2024-07-04"))
    rows = query(workspace, "FROM ml_predictions WHERE model_name LIKE 'kronos%'")
    assert set(rows["model_name"]) == {"kronos-base", "kronos-event"} and (rows["p10"] < rows["p90"]).all()


def test_a_planted_break_trips_the_canary_and_starts_a_fine_tune(prefect, real_chronos, tmp_path):
    """From the break on the coin swings up and down in turn, which Chronos-2 picks up and a fitted Kronos does not."""
    start, broken, end = map(at, ("2023-01-01", "2023-03-01", "2023-03-10"))
    history = simulate("noise", start=at("2022-09-01"), end=end, symbols=["SIM-COIN1"]).history()
    swing = 1 + 0.03 * (pl.int_range(pl.len()) % 2) * (pl.col("ts") >= broken)
    bars = history.bars("SIM-COIN1").with_columns(pl.col("open", "high", "low", "close") * swing)
    settings = Settings(
        forecast={"start": start, "members": ["kronos-local", "kronos-local-event", "chronos-2"]},
        kronos=TINY | {"local": TINY["local"] | {"tokenizer_steps": 100, "steps": 40, "learning_rate": 0.01}},
        chronos={"context": 64},
        canary={"min_history_days": 30},
        pools={},
        studies={},
    )
    workspace = scratch_workspace(tmp_path, changed(history, **{"SIM-COIN1": bars}), settings)
    run(workspace, end)
    (tripped,) = query(workspace, "FROM models WHERE cause = 'canary'")["trained_through"]
    assert broken < tripped <= broken + timedelta(days=7)
    assert len(report(workspace)["canary"]["trips"]) == 1

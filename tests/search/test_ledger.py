import json

import numpy as np
import polars as pl
import pytest

from foldcast.config.settings import Settings
from foldcast.report import studies, verdicts
from foldcast.report.sensitivity import sensitivity
from foldcast.search.trial import Trial
from foldcast.store.ledger import declare, record_trials
from foldcast.store.reserve import record_opening, reserve_start
from foldcast.workspace import Workspace
from tests.support import at

SETTINGS = Settings.model_validate({"forecast": {"start": at("2024-01-01")}})


@pytest.fixture
def store(tmp_path):
    with Workspace(tmp_path).writer() as opened:
        yield opened


def test_merging_twice_doubles_no_trial(store):
    trials = [Trial(n, {"x": np.float32(n)}, state="complete", returns={"era 1": 0.5}) for n in range(3)]
    for merged in (trials[:2], trials, trials, []):
        record_trials(store, "it's", 1, merged)
    assert store.query("SELECT number, periods, returns FROM trials").rows() == [
        (n, ["era 1"], [0.5]) for n in range(3)
    ]


def test_a_trial_is_hidden_until_its_data_was_known(store):
    record_trials(store, "a", 1, [Trial(0, {}, state="failed", data_through=at("2024-03-01"))])
    with store.as_of(at("2024-02-01")):
        assert store.query("FROM trials").is_empty()


def test_each_distinct_declaration_is_one_revision(store):
    assert [declare(store, "a", {"cost": cost}) for cost in (1, 2, 1, 3)] == [1, 2, 1, 3]
    assert declare(store, "b", {"cost": 3}) == 1


def test_an_opening_covers_its_past_and_the_reserve_then_moves_on(store):
    record_opening(store, at("2025-01-01"), "final")
    starts = [reserve_start(store, SETTINGS, at(day)) for day in ("2024-12-31", "2025-02-01", "2025-06-01")]
    assert starts == [at("2024-10-02"), at("2025-01-01"), at("2025-03-03")]


def test_before_any_evaluation_each_cell_is_inconclusive(store):
    now = at("2025-01-01")
    assert verdicts.section(store, SETTINGS, now) is studies.section(store, SETTINGS, now) is None
    symbols = {"SPY": {"asset_class": "equity", "calendar": "XNYS", "timeframe": "1d"}}
    daily = Settings.model_validate(SETTINGS.model_dump(exclude_unset=True) | {"symbols": symbols})
    rows = verdicts.section(store, daily, now).data["verdicts"]
    assert rows.select("asset_class", "horizon", "band_skill", "verdict").rows() == [
        ("equity", "1d", None, "inconclusive")
    ]


@pytest.mark.parametrize(("levels", "kind"), [(3, "heatmap"), (40, None)])
def test_the_surface_shows_the_two_settings_that_matter_most(levels, kind):
    points = [{"idle": n % 2 == 0, "strong": n // 2 % levels / 7, "weak": n // 6 % 3} for n in range(108)]
    trials = pl.DataFrame(
        {"params": map(json.dumps, points), "objective": [70 * point["strong"] + point["weak"] for point in points]}
    ).with_columns(number=pl.int_range(pl.len()), state=pl.lit("complete"), kind=pl.lit("search"), family=pl.lit(""))
    chart, table = sensitivity(trials, winner=0)
    assert [chart.layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["strong", "weak"]
    assert chart.traces[0].get("type") == kind
    assert table.rows["settings"][0].startswith("the winner")

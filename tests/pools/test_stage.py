"""The pools stage and `foldcast pool`, on a real workspace."""

import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldcast.cli.pool import pool as pool_command
from foldcast.errors import ConfigError
from foldcast.flows.pool import pool
from foldcast.flows.pools import pools
from foldcast.report.page import write_report
from foldcast.store.pools import declared, load_prices
from tests.docs import examples
from tests.support import END, at, changed, computed, market, query, small_workspace

pytestmark = pytest.mark.usefixtures("prefect")
QUICK = {"train_days": 40, "refit": "month", "training": {"iterations": 3}}
WEIGHTS = "SELECT * EXCLUDE (revision) FROM pool_weights ORDER BY ALL"


def ingested(folder, history=None, as_of=END, **tables):
    from foldcast.flows.ingest import ingest

    workspace = small_workspace(folder, history, **tables)
    ingest(str(workspace.root), as_of)
    return workspace


def test_nightly_runs_give_the_weights_of_one_long_run(tmp_path):
    nightly = ingested(tmp_path / "nightly", market(["SIM-STOCK1"]), pools={"one": QUICK})
    once = type(nightly)(shutil.copytree(nightly.root, tmp_path / "once"))

    pools(str(nightly.root), at("2023-04-12T06:00"))
    early = query(nightly, WEIGHTS)
    pools(str(nightly.root), END)
    assert computed(nightly) == {"pools": 2}  # May's fit, and the weights
    pools(str(once.root), END)
    pools(str(once.root), END)
    assert computed(once) == {"pools": 0}

    weights = query(once, WEIGHTS)
    assert_frame_equal(query(nightly, WEIGHTS), weights, rel_tol=1e-11)
    assert_frame_equal(query(once, WEIGHTS, at("2023-04-12T06:00")), early, rel_tol=1e-11)
    assert set(weights["symbol"]) == {"SIM-STOCK1", "CASH"}
    assert weights["trained_through"].unique().sort().to_list() == [at(f"2023-0{month}-01") for month in (3, 4, 5)]
    assert (weights["trained_through"] <= weights["ts"]).all()
    assert weights.group_by("ts").agg(pl.sum("weight"))["weight"].to_list() == pytest.approx([1] * 71)
    assert query(nightly, "SELECT max(revision) FROM pool_weights").item() == 1


def test_a_weekend_s_prices_do_not_wait_for_monday_but_a_late_bar_is_waited_for(tmp_path):
    workspace = ingested(tmp_path, market(["SIM-STOCK1"], end=at("2023-04-15")), at("2023-04-15"), pools={"one": QUICK})
    with workspace.reader() as store:
        settings = declared(store, workspace.settings)["one"]
        sunday, friday = (
            load_prices(store, settings, workspace.settings.symbols, at(time)).end
            for time in ("2023-04-16T15:45", "2023-04-21")
        )
    assert sunday == at("2023-04-16T15:00") and friday.date() == at("2023-04-17").date()


def test_gaps_and_too_little_history_are_notices(tmp_path):
    history = market(["SIM-COIN1", "SIM-COIN2"])
    holed = history.bars("SIM-COIN1").filter(~pl.col("ts").is_between(at("2023-01-10"), at("2023-01-10T05:00")))
    workspace = ingested(tmp_path, changed(history, **{"SIM-COIN1": holed}), pools={"one": QUICK})

    pools(str(workspace.root), at("2023-01-20"))

    notices = dict(query(workspace, "SELECT level, message FROM notices WHERE stage = 'pools'").iter_rows())
    assert (
        notices["info"]
        == "the last close of SIM-COIN1 is carried over 1 gap(s), the longest for 6 h after 2023-01-10 00:00"
    )
    assert "need prices through 2023-03-01" in notices["missing"]
    assert query(workspace, "FROM pool_weights").is_empty()


def test_a_saved_pool_with_its_own_rule_is_walked_forward_and_reported(tmp_path, capsys):
    workspace = ingested(tmp_path / "w", market(["SIM-COIN1", "SIM-COIN2"]), evaluation={"reserve_days": 10})
    (tmp_path / "my_rules.py").write_text(examples("pools.md", "python")[0])
    config = {"rule": "ensemble__breakout", "rule_source": "my_rules.py", "start": "2023-01-05", "end": "2023-02-09"}
    (tmp_path / "mine.json").write_text(json.dumps(config | QUICK | {"refit": "never", "test_end": "2023-04-20"}))

    pool_command(tmp_path / "mine.json", workspace.root, cycles=2, as_of=at("2023-05-01"))
    (tmp_path / "my_rules.py").unlink()
    pools(str(workspace.root), END)

    assert "ensemble__breakout, cycle 2, 2023-03-16 to 2023-04-20" in capsys.readouterr().out
    assert query(workspace, "SELECT max(ts) FROM pool_weights").item() == END
    assert query(workspace, "SELECT count(*) FROM trials WHERE study = 'manual/mine'").item() == 1
    tried = query(
        workspace, "SELECT data_through, test_start FROM trials JOIN folds USING (study, outer_fold) ORDER BY 1"
    )
    assert tried.rows() == [(at("2023-02-09"),) * 2, (at("2023-03-16"),) * 2]
    with workspace.writer(END) as store:
        page = write_report(workspace, store, END).read_text()
    for caption in ("Value against holding", "Target weights", "members disagree", "each walk-forward cycle"):
        assert caption in page
    assert "From 2023-02-09 to 2023-04-29" in page

    pool_command(tmp_path / "mine", workspace.root, forget=True)
    assert query(workspace, "FROM saved_pools").is_empty() and query(workspace, "FROM pool_weights").height


def test_an_unknown_token_is_named_and_nothing_is_saved(tmp_path):
    workspace = ingested(tmp_path, market(["SIM-COIN1"]))
    with pytest.raises(ConfigError, match="no bars of 'DOGE'"):
        pool("mine", {"tokens": ["SIM-COIN1", "DOGE"]}, str(workspace.root), END)
    assert query(workspace, "FROM saved_pools").is_empty()

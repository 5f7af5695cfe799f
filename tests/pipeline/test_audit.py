"""A leak planted in each stage is caught, and blamed on that stage."""

import dataclasses
import importlib

import numpy as np
import polars as pl
import pytest

from foldcast.audit import too_good
from foldcast.market.history import History
from tests.support import at, foldcast, market, member, run, small_workspace

CUT = at("2023-05-03T15:45")
STUDY = {"space": {"trading.min_edge": [0.0, 0.5]}, "method": "grid", "inner_block": "week", "inner_folds": 2}
POOL = {"train_days": 40, "refit": "never", "training": {"iterations": 2}}


@pytest.fixture
def ingested(prefect, tmp_path):
    def make(**tables):
        workspace = small_workspace(tmp_path, market(("SIM-COIN1",)), **tables)
        run(workspace, stages=["ingest"])
        return workspace

    return make


def leaks(workspace):
    from foldcast.flows.audit import audit

    return [(check.stage, check.leak) for check in audit(str(workspace.root), CUT) if check.leak]


def wrap(monkeypatch, module, name, change):
    """Pass what `module.name` returns through `change`."""
    module = importlib.import_module(f"foldcast.{module}")
    honest = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: change(honest(*args, **options)))


def rescale_by_the_last_close(monkeypatch):
    prices = pl.col("open", "high", "low", "close") / pl.col("close").last()

    def change(delivery):
        return dataclasses.replace(
            delivery, bars={key: bars.with_columns(prices) for key, bars in delivery.bars.items()}
        )

    wrap(monkeypatch, "tasks.ingest", "collect", change)


def train_on_everything(monkeypatch):
    class Uncut(History):
        def at(self, instant):
            return self

    def change(history):
        history.__class__ = Uncut
        return history

    wrap(monkeypatch, "flows.run", "load_history", change)


def remove_the_mean_return(monkeypatch):
    centred = "SELECT * REPLACE (realized_return - avg(realized_return) OVER () AS realized_return) FROM ({})"
    wrap(monkeypatch, "store.revisions", "named_query", centred.format)


def standardise_on_the_whole_sample(monkeypatch):
    scaled = pl.col("y") / pl.col("y").std()
    wrap(
        monkeypatch,
        "flows.stack",
        "load_tables",
        lambda all_: {key: rows.with_columns(scaled) for key, rows in all_.items()},
    )


def steer_by_tomorrows_prices(monkeypatch):
    wrap(monkeypatch, "flows.pools", "load_prices", lambda p: dataclasses.replace(p, closes=np.roll(p.closes, -48, 0)))


def score_against_the_whole_samples_drift(monkeypatch):
    from foldcast.store import studies

    honest = studies.record_score

    def leaky(store, study, fold, key, returns, known_at):
        drift = store.scalar("SELECT avg(realized_return) FROM labels")
        honest(store, study, fold, key, returns.with_columns(pl.col("net") - drift), known_at)

    monkeypatch.setattr(studies, "record_score", leaky)


@pytest.mark.parametrize(
    ("stage", "plant", "tables"),
    [
        ("ingest", rescale_by_the_last_close, {}),
        ("train", train_on_everything, {}),
        ("label", remove_the_mean_return, {}),
        ("stack", standardise_on_the_whole_sample, {}),
        ("pools", steer_by_tomorrows_prices, {"pools": {"one": POOL}}),
        ("evaluate", score_against_the_whole_samples_drift, {"studies": {"stack": STUDY}}),
    ],
)
def test_a_planted_leak_is_blamed_on_its_stage(ingested, monkeypatch, stage, plant, tables):
    workspace = ingested(**tables)
    plant(monkeypatch)
    assert {found for found, _ in leaks(workspace)} == {stage}


def test_a_users_member_that_peeks_is_named(ingested):
    workspace = ingested(custom={"drift": member("Drift"), "peeking": member("Peeking")})
    result = foldcast("audit", "-w", workspace.root)
    assert result.returncode == 1
    assert "the forecast stage sees the future" in result.stderr and "change in peeking when" in result.stderr


def test_an_honest_workspace_passes_with_rows_to_compare_in_every_stage(ingested):
    from foldcast.flows.audit import audit

    checks = audit(str(ingested(pools={"one": POOL}, studies={"stack": STUDY}).root), CUT)
    assert [check for check in checks if check.leak] == []
    assert len({check.stage for check in checks if check.rows}) == 7


def test_a_median_that_equals_the_outcome_is_not_believed(copy):
    with copy.writer() as store:
        assert too_good(store).leak is None
        store.execute(
            "UPDATE prediction_revisions p SET p50 = last_close * (1 + realized_return) FROM labels l "
            "WHERE model_name = 'drift' AND (p.symbol, p.horizon, p.origin_ts) = (l.symbol, l.horizon, l.origin_ts)"
        )
        assert "drift" in too_good(store).leak

from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.base import validate
from foldcast.config.search import StudySettings
from foldcast.errors import ConfigError
from foldcast.search.folds import Fold, Nesting
from foldcast.search.objective import mean_and_deviation, selection_score
from tests.support import at

BLOCKS = st.sampled_from(["week", "month", "quarter", "year"])


def fold(*dates):
    return Fold(*map(at, dates))


def test_outer_blocks_are_calendar_quarters_with_a_day_of_embargo():
    assert Nesting(at("2024-01-01")).outer(at("2024-10-03")) == [
        fold("2024-01-01", "2024-03-31", "2024-04-01", "2024-07-01"),
        fold("2024-01-01", "2024-06-30", "2024-07-01", "2024-10-01"),
        fold("2024-01-01", "2024-09-30", "2024-10-01", "2025-01-01"),
    ]


def test_inner_folds_are_the_latest_months_moved_back_by_the_embargo():
    nesting = Nesting(at("2024-01-01"), inner_folds=3, embargo=timedelta(days=2))
    assert nesting.inner(nesting.fold(at("2024-07-01"), at("2024-10-01"))) == [
        fold("2024-01-01", "2024-03-28", "2024-03-30", "2024-04-29"),
        fold("2024-01-01", "2024-04-27", "2024-04-29", "2024-05-30"),
        fold("2024-01-01", "2024-05-28", "2024-05-30", "2024-06-29"),
    ]


def test_a_rolling_window_drops_old_rows():
    nesting = Nesting(at("2023-11-20"), block="month", window=timedelta(days=90))
    assert nesting.outer(at("2024-04-30")) == [
        fold("2023-12-01", "2024-02-29", "2024-03-01", "2024-04-01"),
        fold("2024-01-01", "2024-03-31", "2024-04-01", "2024-05-01"),
    ]


def test_rows_are_purged_by_when_their_labels_became_known():
    day = pl.lit(at("2024-01-01")) + pl.duration(days="bar")
    rows = pl.DataFrame({"bar": range(120)}).with_columns(origin_ts=day, known_at=day + timedelta(days=5))
    cut = fold("2024-01-01", "2024-04-10", "2024-04-10", "2024-04-20")  # a fit at bar 100, tested until bar 110
    assert rows.filter(cut.train())["bar"].max() == 95
    assert rows.filter(cut.test())["bar"].to_list() == [100, 101, 102, 103, 104, 105]


@given(st.integers(0, 400), st.integers(0, 1500), st.integers(0, 200), BLOCKS, BLOCKS, st.integers(0, 20))
def test_a_later_end_moves_no_fold_and_no_inner_fold_reaches_its_block(offset, days, more, block, inner, embargo):
    start = at("2020-01-01") + timedelta(days=offset)
    nesting = Nesting(start, block, inner, embargo=timedelta(days=embargo))
    folds = nesting.outer(start + timedelta(days=days))
    assert nesting.outer(start + timedelta(days=days + more))[: len(folds)] == folds
    assert folds[:1] in ([], [nesting.first()])
    for outer in folds:
        for inside in nesting.inner(outer):
            assert start < inside.train_end <= inside.test_start < inside.test_end <= outer.train_end


def test_the_objective_prefers_the_steadier_candidate():
    assert selection_score(0.010, 0.008, 2, 0.5, 0.001) == pytest.approx(0.004)
    assert selection_score(0.009, 0.002, 1, 0.5, 0.001) == pytest.approx(0.007)
    assert mean_and_deviation([1, 3, 5]) == pytest.approx((3, 2))


def test_negative_penalties_are_refused():
    with pytest.raises(ConfigError, match="negative"):
        selection_score(0.01, 0.008, 2, -0.5, 0.001)
    with pytest.raises(ConfigError, match="turnover_penalty"):
        validate(StudySettings, {"turnover_penalty": -1}, "foldcast.toml")

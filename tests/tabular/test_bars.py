from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from foldcast.config.data import Instrument
from foldcast.errors import DataError
from foldcast.market.history import RELEASE_SCHEMA, History
from foldcast.tabular.bars import eras_from_bars

START = datetime(2023, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def market(closes, bar=timedelta(days=1)):
    ts = pl.datetime_range(START, START + bar * (closes.shape[1] - 1), bar, eager=True)
    bars = {
        f"S{index}": pl.DataFrame({"ts": ts, "closed_at": ts + bar, "close": close}).with_columns(
            open="close", high=pl.col("close") * 1.01, low="close", volume=pl.lit(None, pl.Float64)
        )
        for index, close in enumerate(closes)
    }
    instruments = dict.fromkeys(bars, Instrument(asset_class="crypto", calendar="24/7"))
    return History(instruments, bars, pl.DataFrame(schema=RELEASE_SCHEMA), ts[-1] + bar)


@pytest.fixture
def closes():
    return np.exp(np.random.default_rng(0).normal(0, 0.02, (5, 200)).cumsum(axis=1))


def test_features_rank_the_past_and_the_target_ranks_the_return_from_the_next_close(closes):
    table = eras_from_bars(market(closes), day(150), horizon=3)
    rows = (table.rows["era"] == "2023-01-31").arg_true().to_numpy()  # day 30
    past, later = closes[:, 30] / closes[:, 25], closes[:, 34] / closes[:, 31]
    assert table.features[rows, table.names.index("feature_return_5")].tolist() == list(
        past.argsort().argsort() * 20 - 40
    )
    assert table.target[rows] == pytest.approx((later.argsort().argsort() + 0.5) / 5)
    assert table.rows[table.unlabelled].select("era", "id").rows() == [("2023-07-19", f"S{n}") for n in range(5)]


@pytest.mark.parametrize("horizon", [1, 10])
def test_each_parts_targets_are_known_before_the_next_begins(closes, horizon):
    table = eras_from_bars(market(closes), day(150), horizon)
    train, validation, holdout = map(table.span, (table.split.train, table.split.validation, table.split.holdout))
    assert validation[0] - train[1] == holdout[0] - validation[1] == timedelta(days=1)
    assert (holdout[1], table.split.purged_eras) == (day(150), 2 * (horizon + 1))


def test_bars_after_the_last_target_change_no_labelled_era(closes):
    changed = closes[:, :170].copy()
    changed[:, 150:] = changed[::-1, 150:]
    assert eras_from_bars(market(changed), day(150)).key == eras_from_bars(market(closes), day(150)).key


def test_hourly_bars_give_the_eras_of_their_days(closes):
    hourly = market(closes.repeat(24, axis=1), timedelta(hours=1))
    assert eras_from_bars(hourly, day(150)).key == eras_from_bars(market(closes), day(150)).key


def test_two_symbols_are_too_few(closes):
    with pytest.raises(DataError, match="3 symbols"):
        eras_from_bars(market(closes[:2]), day(150))

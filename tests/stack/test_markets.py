import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast import read_bars
from foldcast.errors import ConfigError
from foldcast.market.calendars import schedule
from foldcast.market.simulated import KINDS, LISTINGS, simulate, write_market
from tests.support import at


def returns(kind):
    market = simulate(kind, symbols=["SIM-COIN1"])
    return market, market.bars["SIM-COIN1"].select("ts", step=pl.col("close").log().diff()).drop_nulls()


def autocorrelation(values):
    return np.corrcoef(values[1:], values[:-1])[0, 1]


@given(st.sampled_from(["simulated", "noise"]), st.integers(0, 1000), st.sampled_from(list(LISTINGS)))
def test_bars_are_sound_on_the_real_calendar_and_a_later_end_changes_none(kind, seed, symbol):
    start, ends = at("2023-01-01"), (at("2023-02-10"), at("2023-04-01"))
    short, long = (simulate(kind, seed=seed, start=start, end=end, symbols=[symbol]).bars[symbol] for end in ends)
    assert_frame_equal(short, long.head(len(short)))
    assert long["ts"].equals(schedule(LISTINGS[symbol].instrument.calendar, "1h", start, ends[1])["ts"].head(len(long)))
    assert long.select(pl.col("open", "close").is_between("low", "high").all()).row(0) == (True, True)


def test_noise_has_clustering_and_release_shocks_but_no_signal():
    market, rows = returns("noise")
    assert abs(autocorrelation(np.sign(rows["step"].to_numpy()))) < 0.02
    assert autocorrelation(rows["step"].abs().to_numpy()) > 0.1
    hours = market.releases.filter(event_type="FOMC")["ts"].implode()
    assert rows.filter(pl.col("ts").is_in(hours))["step"].abs().mean() > 3 * rows["step"].abs().mean()


def test_the_planted_signal_shows_in_the_signs():
    assert autocorrelation(np.sign(returns("simulated")[1]["step"].to_numpy())) > 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_written_markets_read_back_and_say_what_they_are(kind, tmp_path):
    market = write_market(kind, tmp_path)
    assert market.note.startswith("Real" if kind == "sp500" else "Simulated")
    assert (tmp_path / "calendar.parquet").exists() == (kind != "sp500")
    for symbol, bars in market.bars.items():
        assert_frame_equal(read_bars(tmp_path / "bars" / f"{symbol}.parquet"), bars.drop("closed_at"))


def test_an_unknown_market_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="choose from simulated, noise, sp500"):
        write_market("moon", tmp_path)

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from foldcast.config.forecast import ForecastSettings
from foldcast.config.stack import VolatilitySettings
from foldcast.forecasters.plan import SymbolPlan
from foldcast.forecasters.protocol import Training, Unavailable
from foldcast.forecasters.random_walk import RandomWalk
from foldcast.forecasters.volatility import Volatility
from foldcast.forecasters.volatility_features import CONTEXT, Agenda, Tape
from foldcast.market.simulated import simulate, sp500
from foldcast.stack.table import pinball
from tests.support import at, changed

CUT = at("2024-06-01")
MEMBER = Volatility(VolatilitySettings(rounds=40))


def fitted(history, folder, cut=CUT):
    MEMBER.fit(Training(history.at(cut), None, 0, None, None), folder)
    return MEMBER.load(folder)


def windows(history, symbol, start=CUT):
    plan = SymbolPlan(history, symbol, ForecastSettings(start=start, spacing_hours={"forex_commodity": 5}))
    return plan.batch("volatility", plan.origins).windows(CONTEXT)


def outcomes(history, batch):
    closes = history.bars(batch[0].symbol)
    last = closes["closed_at"].search_sorted(pl.Series([window.origin for window in batch])).to_numpy()
    logs = np.log(closes["close"].to_numpy())
    return logs[last + 1] - logs[last]


@pytest.fixture(scope="module")
def history():
    return simulate("noise", symbols=["SIM-FX1"]).history()


@pytest.fixture(scope="module")
def model(history, tmp_path_factory):
    return fitted(history, tmp_path_factory.mktemp("volatility"))


def test_it_beats_the_random_walk_covers_and_widens_for_releases(history, model):
    batch = windows(history, "SIM-FX1")[:-1]
    bands, y = model.forecast(batch)[:, 0], outcomes(history, batch)
    assert pinball(y, bands).mean() < 0.98 * pinball(y, RandomWalk().forecast(batch)[:, 0]).mean()
    assert np.mean((bands[:, 0] <= y) & (y <= bands[:, 2])) == pytest.approx(0.8, abs=0.035)
    times = history.releases.filter(event_type="CPI")["ts"]
    release = np.array([times.is_between(w.origin, w.origin + timedelta(hours=1), "left").any() for w in batch])
    assert np.ptp(bands[release], axis=1).mean() > 2.5 * np.ptp(bands[~release], axis=1).mean()


def test_a_forecast_is_the_same_alone_and_in_a_batch(history, model):
    batch = windows(history, "SIM-FX1")[:20]
    np.testing.assert_array_equal(model.forecast(batch)[7], model.forecast(batch[7:8])[0])


@pytest.mark.parametrize("symbol", ["SIM-COIN1", "SIM-FX1", "SIM-STOCK1"])
def test_training_sees_exactly_what_a_forecast_would(symbol):
    market = simulate(symbols=[symbol])
    bars, agenda = market.bars[symbol], Agenda(market.releases, symbol, [])
    whole = Tape(bars, "1h", agenda)
    steps = whole.bars_a_day()
    assert steps == (7 if symbol == "SIM-STOCK1" else 24)
    for bar in range(70, len(bars) - steps, len(bars) // 15):
        seen = bars[max(bar + 1 - CONTEXT, 0) : bar + 1]
        window = Tape(seen, "1h", agenda, bars[bar + 1 : bar + 1 + steps].select("ts", "closed_at"))
        for ours, theirs in zip(
            whole.inputs(np.array([bar]), steps), window.inputs(np.array([len(seen) - 1]), steps), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_unplanned_releases_and_other_companies_earnings_are_not_counted(history):
    span = np.array([0]), np.array([2**62])
    releases = history.releases.head(3).with_columns(
        event_type=pl.lit("EARNINGS"), scheduled=pl.Series([False, True, True]), symbol=pl.Series(["A", "A", "B"])
    )
    assert Agenda(releases, "A", []).between(*span, 3).item() == 1


def test_daily_bars_without_a_calendar(tmp_path):
    history = sp500().history()
    batch = windows(history, "SP500", at("2017-01-01"))[:-1]
    bands, y = fitted(history, tmp_path, at("2017-01-01")).forecast(batch)[:, 0], outcomes(history, batch)
    assert np.mean((bands[:, 0] <= y) & (y <= bands[:, 2])) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("oddity", [{"volume": None}, dict.fromkeys(["open", "high", "low", "close"], 1.0)])
def test_no_volume_or_a_frozen_price_gives_finite_ordered_bands(history, tmp_path, oddity):
    odd = history.bars("SIM-FX1").tail(4500).with_columns(**{k: pl.lit(v, pl.Float64) for k, v in oddity.items()})
    history = changed(history, **{"SIM-FX1": odd})
    bands = fitted(history, tmp_path).forecast(windows(history, "SIM-FX1")[:10])
    assert np.isfinite(bands).all()
    assert (np.diff(bands) >= 0).all()


def test_too_few_bars_is_said_plainly(history, tmp_path):
    with pytest.raises(Unavailable, match="needs 264 bars"):
        fitted(history, tmp_path, at("2022-07-10"))

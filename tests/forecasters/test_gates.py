import numpy as np
import polars as pl
import pytest

from foldcast.config.stack import TradingSettings
from foldcast.forecasters import gates
from tests.forecasters.kit import HOUR, calendar
from tests.support import at

TIMES = pl.datetime_range(at("2023-01-01"), at("2023-12-31"), "1d", eager=True)
RELEASE = pl.col("origin_ts").dt.day() == 10


def pairs(symbol="BTCUSDT", asset_class="crypto", horizon="1h", **changes):
    """A forecast a day, with CPI on the tenth, from an event member that equals its base but for `changes`."""
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"origin_ts": TIMES, "y": random.normal(size=len(TIMES)), "q50": random.normal(size=len(TIMES))}
    )
    same = {"symbol": symbol, "asset_class": asset_class, "horizon": horizon, "origin_kind": "grid", "sigma": 0.01}
    bands = {"q10": -2.0, "q90": 2.0, "base_q10": -2.0, "base_q90": 2.0, "next_bar": horizon == "1h"}
    return rows.with_columns(
        **{name: pl.lit(value) for name, value in (same | bands).items()},
        base_q50="q50",
        target_ts=pl.col("origin_ts") + HOUR,
        tradable_return=pl.col("y") * 0.01,
        releases=pl.when(RELEASE).then(pl.lit(["CPI"])).otherwise(pl.lit([], pl.List(pl.String))),
        covered=True,
        base_covered=~RELEASE,
    ).with_columns(**changes)


@pytest.mark.parametrize(("top", "ratio", "passed"), [(6, 2, True), (3, 1.25, False)])
def test_release_bands_are_compared_with_quiet_ones_and_coverage_stands_beside(top, ratio, passed):
    found = gates.widening(pairs(q90=pl.when(RELEASE).then(top).otherwise("q90"))).row(0, named=True)
    assert (found["release"], found["releases"], found["passed"]) == ("CPI", 12, passed)
    assert (found["widening"], found["base_widening"]) == pytest.approx((ratio, 1))
    assert (found["coverage"], found["base_coverage"]) == (1, 0)


def test_a_wild_month_is_no_widening():
    wild = pl.when(pl.col("origin_ts").dt.month() == 3).then(0.1).otherwise("sigma")
    assert gates.widening(pairs(sigma=wild))["widening"].item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("symbol", "asset_class", "share"),
    [("BTCUSDT", "crypto", 1), ("EURUSD", "forex_commodity", 1), ("USDJPY", "forex_commodity", 0)],
)
def test_high_inflation_is_expected_to_lift_the_dollar(symbol, asset_class, share):
    months = [f"{year}-{month:02}-10 13:30" for year in (2022, 2023) for month in range(1, 13)]
    releases = calendar(*((time, "CPI", {"actual": 3 + n % 2, "forecast": 1}) for n, time in enumerate(months)))
    found = gates.direction(pairs(symbol, asset_class, "1d", q50=pl.col("q50") - 0.1), releases).row(0, named=True)
    assert (found["surprises"], found["shifted_as_expected"], found["passed"]) == (12, share, bool(share))


@pytest.mark.parametrize(("median", "passed"), [(pl.col("q50"), True), (pl.col("y"), True), (-pl.col("y"), False)])
def test_only_harm_fails_the_quiet_and_trading_gates(median, passed):
    rows = pairs(q50=median)
    assert gates.quiet_harm(rows)["passed"].item() is passed
    assert gates.trading(rows, TradingSettings())["passed"].item() is passed


def test_few_rows_neither_pass_nor_fail():
    few = pairs().head(40)
    for table in (gates.widening(few), gates.quiet_harm(few), gates.trading(few, TradingSettings())):
        assert table["passed"].to_list() == [None]

"""Four tests of an event member against its base, on the rows of sql/queries/event_pairs.sql.

`passed` is null where there are too few rows to say.
"""

from datetime import timedelta

import polars as pl

from foldcast.config.stack import TradingSettings
from foldcast.forecasters.events import surprises
from foldcast.market.history import MAJOR
from foldcast.stack.trading import annual_sharpe, daily_returns, trade

MIN_WIDENING = 1.5
MIN_SURPRISE, MIN_AGREEMENT = 0.5, 0.6
MAX_HARM = 0.02
MIN_RELEASES, MIN_SURPRISES, MIN_QUIET, MIN_DAYS = 3, 10, 200, 60

QUIET = pl.col("releases").list.len() == 0


def widening(pairs: pl.DataFrame) -> pl.DataFrame:
    """Gate 1: the band for a release's bar against the same symbol's quiet bars within a week, with coverage."""
    rows = pairs.filter("next_bar").sort("symbol", "origin_ts")
    widths = {f"{who}width": (pl.col(f"{who}q90") - pl.col(f"{who}q10")) * pl.col("sigma") for who in ("", "base_")}
    nearby = rows.rolling("origin_ts", period="14d", offset="-7d", group_by="symbol").agg(
        width.filter(QUIET).mean().alias(f"quiet_{name}") for name, width in widths.items()
    )
    ratio, base_ratio = (pl.col(name).mean() / pl.col(f"quiet_{name}").mean() for name in widths)
    return (
        rows.with_columns(**widths)
        .join(nearby, ["symbol", "origin_ts"])
        .filter(~QUIET, pl.col("quiet_width") > 0)
        .explode("releases")
        .filter(pl.col("releases").is_in(MAJOR))
        .group_by("asset_class", release="releases")
        .agg(
            releases=pl.col("target_ts").dt.date().n_unique(),
            forecasts=pl.len(),
            widening=ratio,
            base_widening=base_ratio,
            coverage=pl.col("covered").mean(),
            base_coverage=pl.col("base_covered").mean(),
        )
        .with_columns(passed=pl.when(pl.col("releases") >= MIN_RELEASES).then(pl.col("widening") >= MIN_WIDENING))
        .sort("asset_class", "release")
    )


def direction(pairs: pl.DataFrame, releases: pl.DataFrame) -> pl.DataFrame:
    """Gate 2: after a surprise, whether the next one-day median shifts the way it is believed to, and prices too."""
    shocks = pl.concat(surprises(releases.sort("ts"), kind) for kind in ("CPI", "NFP"))
    shocks = shocks.filter(pl.col("value").abs() > MIN_SURPRISE).sort("ts")
    expected = pl.col("value").sign() * _dollar_side()
    return (
        pairs.filter(horizon="1d")
        .sort("origin_ts")
        .join_asof(shocks, left_on="origin_ts", right_on="ts", tolerance=timedelta(days=1), allow_exact_matches=False)
        .filter(expected != 0)
        .unique(["symbol", "ts"], keep="first", maintain_order=True)
        .group_by("asset_class")
        .agg(
            surprises=pl.col("ts").n_unique(),
            forecasts=pl.len(),
            shifted_as_expected=((pl.col("q50") - pl.col("base_q50")) * expected > 0).mean(),
            price_moved_as_expected=(pl.col("y") * expected > 0).mean(),
        )
        .with_columns(
            passed=pl.when(pl.col("surprises") >= MIN_SURPRISES).then(pl.col("shifted_as_expected") >= MIN_AGREEMENT)
        )
        .sort("asset_class")
    )


def quiet_harm(pairs: pl.DataFrame) -> pl.DataFrame:
    """Gate 3: with no release due, the median's error and direction are at most 2% worse than the base's."""
    error, base_error = ((pl.col("y") - pl.col(name)).abs().mean() for name in ("q50", "base_q50"))
    right, base_right = ((pl.col("y") * pl.col(name) > 0).mean() for name in ("q50", "base_q50"))
    harmless = (pl.col("error_change") < MAX_HARM) & (pl.col("direction_change") > -MAX_HARM)
    return (
        pairs.filter(QUIET)
        .group_by("asset_class", "horizon")
        .agg(
            forecasts=pl.len(),
            error_change=error / base_error - 1,
            direction_change=right - base_right,
            coverage=pl.col("covered").mean(),
            base_coverage=pl.col("base_covered").mean(),
        )
        .with_columns(passed=pl.when(pl.col("forecasts") >= MIN_QUIET).then(harmless))
        .sort("asset_class", "horizon")
    )


def trading(pairs: pl.DataFrame, rule: TradingSettings) -> pl.DataFrame:
    """Gate 4: under one rule and after costs, a Sharpe ratio no lower than the base's."""
    as_base = {name: pl.col(f"base_{name}") for name in ("q10", "q50", "q90")}
    found = []
    for key, rows in sorted(pairs.partition_by("asset_class", "horizon", as_dict=True).items()):
        ours, theirs = (daily_returns(trade(side, rule)) for side in (rows, rows.with_columns(**as_base)))
        found.append((*key, ours.height, annual_sharpe(ours), annual_sharpe(theirs)))
    schema = {"asset_class": str, "horizon": str, "days": int, "sharpe": float, "base_sharpe": float}
    no_worse = pl.when(pl.col("days") >= MIN_DAYS).then(pl.col("sharpe") >= pl.col("base_sharpe"))
    return pl.DataFrame(found, schema, orient="row").with_columns(passed=no_worse)


def _dollar_side() -> pl.Expr:
    """A high CPI or payroll figure is taken to lift the dollar, and so to lower whatever is priced in dollars."""
    symbol, currency = pl.col("symbol").str.replace(r"=X$|/", ""), pl.col("asset_class") == "forex_commodity"
    cross = symbol.str.contains(r"^[A-Z]{6}$") & ~symbol.str.contains("USD")
    return pl.when(currency & symbol.str.starts_with("USD")).then(1).when(currency & cross).then(0).otherwise(-1)

"""Half a year of walk-forward forecasts for six hourly coins, beside AutoGluon-TimeSeries on the same origins.

AutoGluon runs twice, on log prices and on returns. It is credited with the better of the two at each horizon, and
charged the time of the quicker.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks._workspaces import COINS, foldcast, panel, timed, without_server
from benchmarks.harness import Result, peer_environment
from foldcast.forecasters.protocol import LEVELS

START, END = "2025-01-01", "2025-07-01"
SERVING = [part for stage in ("ingest", "train", "forecast", "label", "stack") for part in ("--stage", stage)]
SERVED = """
    SELECT symbol, horizon, origin_ts, sigma, ln(1 + realized_return) AS outcome,
        ln(p10 / last_close) AS "0.1", ln(p50 / last_close) AS "0.5", ln(p90 / last_close) AS "0.9"
    FROM served_forecasts JOIN labels USING (symbol, horizon, origin_ts, target_ts)
"""
QUANTILES = [str(level) for level in LEVELS]


def run(peer: Path | None, cases: list[str]) -> Iterator[Result]:
    python = peer_environment("autogluon", "autogluon.timeseries==1.6.3", "torch==2.13.0")
    with panel("1h", START, COINS) as workspace:
        seconds = foldcast("run", "-w", workspace.root, "--as-of", END, *SERVING, environment=without_server())
        with workspace.reader() as store:
            served = store.query(SERVED)
            bars = store.query("SELECT symbol, closed_at, close FROM bars SEMI JOIN served_forecasts USING (symbol)")
        (folder := workspace.root / "autogluon").mkdir()
        bars.write_parquet(folder / "bars.parquet")
        served.select("symbol", "origin_ts").unique().sort(pl.all()).write_parquet(folder / "origins.parquet")
        scores, times = {"foldcast": score(served)}, {}
        for target in ("prices", "returns"):
            script = Path(__file__).with_name("_autogluon.py")
            times[target] = timed(python, "-I", script, folder, target, START, environment=without_server())
            theirs = pl.read_parquet(folder / f"{target}.parquet").with_columns(
                pl.col("origin_ts").dt.cast_time_unit("us")
            )
            rows = served.drop(QUANTILES).join(theirs, on=["symbol", "horizon", "origin_ts"])
            if rows.height != served.height:
                sys.exit(f"AutoGluon forecast {rows.height} of {served.height} rows")
            scores[f"AutoGluon on {target}"] = score(rows)
    details = {"rows": served.height, **scores, "AutoGluon seconds": times}
    yield Result("walk-forward", seconds, "AutoGluon-TimeSeries", min(times.values()), details)


def score(rows: pl.DataFrame) -> dict[str, dict[str, float]]:
    """By horizon: pinball loss in units of trailing volatility, and the coverage of p10 to p90."""
    errors = {level: (pl.col("outcome") - pl.col(str(level))) / pl.col("sigma") for level in LEVELS}
    pinball = pl.mean_horizontal(pl.max_horizontal(level * e, (level - 1) * e) for level, e in errors.items())
    covered = pl.col("outcome").is_between("0.1", "0.9")
    means = rows.group_by("horizon").agg(pinball=pinball.mean().round(4), coverage=covered.mean().round(4))
    return {row.pop("horizon"): row for row in means.sort("horizon", descending=True).iter_rows(named=True)}

"""Scores of forecasts: quantile loss against another's on the same rows, and coverage."""

import math

import numpy as np
import polars as pl

from foldcast.evaluation.sharpe import variance_inflation
from foldcast.stack.conformal import major_release
from foldcast.stack.table import loss

MIN_DAYS = 20


def scored(rows: pl.DataFrame) -> pl.DataFrame:
    """Add loss, covered and release to labelled forecasts."""
    covered = pl.col("y").is_between("q10", "q90")
    return rows.with_columns(loss=loss(rows), covered=covered, release=major_release())


def loss_ratio(rows: pl.DataFrame, over: str) -> tuple[float, float | None, float | None]:
    """Total `loss` over the total of another column, with a 95% interval.

    Each day counts once, whatever the number of symbols, and the interval allows for days that overlap.
    """
    ours, theirs = rows.group_by("date").agg(pl.sum("loss", over)).sort("date").drop("date").to_numpy().T
    ratio = float(ours.sum() / theirs.sum()) if theirs.any() else math.nan
    if len(ours) < MIN_DAYS or math.isnan(ratio):
        return ratio, None, None
    residuals = ours - ratio * theirs
    inflation = variance_inflation(residuals / residuals.std()) if residuals.std() else 1
    half = float(1.96 * np.sqrt(inflation * residuals @ residuals) / theirs.sum())
    return ratio, ratio - half, ratio + half


def skill_table(rows: pl.DataFrame) -> pl.DataFrame:
    """For each `model` of `scored` rows: loss over `walk_loss`, and coverage. The lowest loss comes first."""
    ratios = [(name, *loss_ratio(own, "walk_loss")) for (name,), own in rows.group_by("model")]
    schema = {"model": pl.String, **dict.fromkeys(["loss", "low", "high"], pl.Float64)}
    coverage = rows.group_by("model").agg(
        coverage=pl.mean("covered"),
        release_coverage=pl.col("covered").filter("release").mean(),
        rows=pl.len(),
        release_rows=pl.sum("release"),
    )
    return pl.DataFrame(ratios, schema, orient="row").join(coverage, on="model").sort("loss", "model")


def contributions(rows: pl.DataFrame) -> pl.DataFrame:
    """For each member, how much higher the blend's loss is when it is refitted without that member."""
    keys = ["symbol", "origin_ts"]
    full = rows.filter(model="always blend").select(*keys, full="loss")
    reduced = rows.filter(pl.col("model").str.starts_with("without ")).join(full, on=keys)
    ratios = [(name.removeprefix("without "), *loss_ratio(own, "full")) for (name,), own in reduced.group_by("model")]
    schema = {"member": pl.String, **dict.fromkeys(["adds", "low", "high"], pl.Float64)}
    table = pl.DataFrame(ratios, schema, orient="row").with_columns(pl.col("adds", "low", "high") - 1)
    return table.sort("adds", "member", descending=True)

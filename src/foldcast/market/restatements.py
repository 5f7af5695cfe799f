"""How newly read bars change stored ones: additions, corrections and splits."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

import polars as pl

from foldcast.market.columns import PRICES
from foldcast.market.history import BAR_SCHEMA
from foldcast.market.validation import VALUES

_SPLIT_RATIOS = (2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100)


@dataclass(frozen=True)
class Split:
    factor: float  # new prices over old
    volume_factor: float
    through: datetime  # the last bar seen on both bases


@dataclass(frozen=True)
class Revision:
    added: pl.DataFrame  # new bars and new versions, with `known_at`
    replaced: pl.Series  # the times of stored bars that no longer hold
    current: pl.DataFrame


def _same(name: str) -> pl.Expr:
    new, old = pl.col(name), pl.col(f"{name}_old")
    return new.eq_missing(old) | new.is_close(old, rel_tol=1e-9).fill_null(False)


def find_split(old: pl.DataFrame, new: pl.DataFrame) -> Split | None:
    """A split, or a dividend adjustment, scales every price by one factor from the first shared bar on."""
    shared = new.join(old, on="ts", suffix="_old", maintain_order="left")
    run = shared.filter((~pl.any_horizontal(map(_same, PRICES))).cum_min())
    if run.is_empty():
        return None
    shifts = run.head(50).select((pl.col(name) / pl.col(f"{name}_old")).log() for name in PRICES).to_numpy().ravel()
    shift = float(sorted(shifts)[len(shifts) // 2])
    if abs(shift) < 1e-4 or (abs(shifts - shift) < 0.05 * abs(shift)).mean() < 0.75:
        return None
    if run.height == 1 and not _leaves_a_step(old, run, shift):
        return None
    volumes = run.select((pl.col("volume") / pl.col("volume_old")).drop_nans().median()).item()
    volume_scaled = volumes and abs(math.log(volumes) + shift) < abs(math.log(volumes))
    return Split(math.exp(shift), math.exp(-shift) if volume_scaled else 1, run["ts"][-1])


def _leaves_a_step(old: pl.DataFrame, run: pl.DataFrame, shift: float) -> bool:
    """One scaled bar may be a mended misprint. It is a split only if the bars before it are on the old basis too."""
    before = old.filter(pl.col("ts") < run["ts"][0])["close"]
    return abs(shift) > 0.1 and (before.is_empty() or abs(math.log(run["open_old"][0] / before[-1])) < abs(shift) / 2)


def on_new_basis(old: pl.DataFrame, new: pl.DataFrame, split: Split) -> pl.DataFrame:
    """`new`, with the earlier bars that it does not hold scaled to match it."""
    earlier = old.filter(pl.col("ts") < split.through).join(new, on="ts", how="anti").select(new.columns)
    scaled = earlier.with_columns(pl.col(PRICES) * split.factor, pl.col("volume") * split.volume_factor)
    return pl.concat([scaled, new]).sort("ts")


def revise(
    stored: pl.DataFrame,
    batch: pl.DataFrame,
    now: datetime,
    *,
    split: bool,
    withdraw: tuple[datetime, datetime] | None = None,
) -> Revision:
    """A bar that extends the series is known at its close. A correction, or a filled hole, is known `now`.

    So is every bar that comes with a `split`, or an earlier time would see two bases side by side. Within the span
    `withdraw`, stored bars that the batch lacks are taken back.
    """
    if stored.is_empty():
        return Revision(batch.with_columns(known_at="closed_at"), batch["ts"].clear(), batch)
    both = batch.join(stored, on="ts", how="left", suffix="_old", maintain_order="left")
    fresh = both.filter(
        ~pl.all_horizontal(pl.col("closed_at").eq_missing(pl.col("closed_at_old")), *map(_same, VALUES))
    )
    gone = (
        stored.filter(pl.col("ts").is_between(*withdraw)).join(batch, on="ts", how="anti")
        if withdraw
        else stored.clear()
    )
    replaced = pl.concat([fresh.filter(pl.col("closed_at_old").is_not_null())["ts"], gone["ts"]])
    late = pl.col("ts").is_between(stored["ts"][0], stored["ts"][-1]) | split | (not gone.is_empty())
    added = fresh.select(*BAR_SCHEMA, known_at=pl.when(late).then(pl.lit(now)).otherwise("closed_at"))
    kept = stored.filter(~pl.col("ts").is_in(replaced.implode()))
    return Revision(added, replaced, pl.concat([kept, added.drop("known_at")]).sort("ts"))


def adjust_for_splits(bars: pl.DataFrame, splits: dict[date, float]) -> pl.DataFrame:
    """Each date is the first on the new basis."""
    for day, ratio in splits.items():
        scale = pl.when(pl.col("closed_at") <= datetime.combine(day, time(), UTC)).then(ratio).otherwise(1.0)
        bars = bars.with_columns(pl.col(PRICES) / scale, pl.col("volume") * scale)
    return bars


def suspect_splits(bars: pl.DataFrame) -> pl.DataFrame:
    """Bars that open within 4% of a usual split ratio from the close before."""
    jumps = bars.select("ts", ratio=pl.col("close").shift() / pl.col("open"), known_at="closed_at")
    size = pl.max_horizontal("ratio", 1 / pl.col("ratio"))
    usual = pl.coalesce(pl.when((size / ratio - 1).abs() < 0.04).then(float(ratio)) for ratio in _SPLIT_RATIOS)
    large = jumps.filter(~pl.col("ratio").is_between(0.6, 1.6))
    return large.with_columns(ratio=pl.when(pl.col("ratio") > 1).then(usual).otherwise(1 / usual)).drop_nulls()

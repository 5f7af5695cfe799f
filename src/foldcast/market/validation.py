"""Tell sound bars from bad rows."""

from typing import Any

import polars as pl

from foldcast.market.columns import PRICES
from foldcast.market.history import UTC_TIME

VALUES = (*PRICES, "volume")
REJECT_SCHEMA: dict[str, Any] = {"line": pl.Int64, "ts": UTC_TIME, "reason": pl.String, "content": pl.String}
_ROUNDING = 1e-6  # adjusted prices are rounded one by one

_OPEN, _HIGH, _LOW, _CLOSE, _VOLUME = map(pl.col, VALUES)
_FAULTS = {
    "the row has more fields than the others": pl.col("overflows"),
    "the time is unreadable, or is one that clocks skipped": pl.col("ts").is_null(),
    "a price is missing or not a number": ~(_OPEN + _HIGH + _LOW + _CLOSE).is_finite().fill_null(False),
    "a price is not positive": pl.min_horizontal(PRICES) <= 0,
    "the high is under the low": _HIGH < _LOW,
    "the open or close is outside the high and low": (pl.max_horizontal(_OPEN, _CLOSE) > _HIGH * (1 + _ROUNDING))
    | (pl.min_horizontal(_OPEN, _CLOSE) < _LOW * (1 - _ROUNDING)),
    "the volume is negative or not a number": ~_VOLUME.is_between(0, 1e300).fill_null(True),
}
# A quicker test that most files pass. NaN sorts above every number, so it fails one of these.
_PLAINLY_SOUND = [
    *(bound for price in (_OPEN, _CLOSE) for bound in (price >= _LOW, price <= _HIGH)),
    _LOW > 0,
    _HIGH < 1e300,
    (_VOLUME.min() >= 0).fill_null(True),
    (_VOLUME < 1e300).all(),
    ~pl.col("ts").has_nulls(),
    ~pl.col("overflows"),
]


def validate(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sorted bars with one row for each time, and the rows set aside. A row without any price is an absent bar."""
    rows = rows.with_columns(
        pl.lit(value).alias(name) for name, value in {"overflows": False, "line": None}.items() if name not in rows
    )
    rejects = pl.DataFrame(schema=REJECT_SCHEMA)
    if not rows.select(pl.all_horizontal(test.all(ignore_nulls=False) for test in _PLAINLY_SOUND)).item():
        reason = pl.coalesce(pl.when(fault).then(pl.lit(text)) for text, fault in _FAULTS.items())
        faulty = pl.any_horizontal(_FAULTS.values())
        rejects = set_aside(rows.filter(faulty, pl.any_horizontal(pl.col(PRICES).is_not_null())), reason)
        rows = rows.filter(~faulty)
    rows, beaten = _one_per_time(rows)
    conflicts = set_aside(beaten, pl.lit("another row has the same time and other values"))
    return rows.select("ts", *VALUES), pl.concat([rejects, conflicts]).sort("line")


def set_aside(rows: pl.DataFrame, reason: pl.Expr) -> pl.DataFrame:
    content = pl.concat_str(pl.col(VALUES).cast(pl.String).fill_null(""), separator=", ")
    return rows.select(pl.col("line").cast(pl.Int64), "ts", reason=reason, content=content).head(rows.height)


def _one_per_time(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of rows for one time, the one with most volume is the most complete. Among equals the later row wins."""
    if rows.select((pl.col("ts").to_physical().diff() > 0).all()).item():
        return rows, rows.clear()
    ordered = rows.sort("ts", "volume", maintain_order=True)
    last = pl.col("ts").ne_missing(pl.col("ts").shift(-1))
    kept = ordered.filter(last)
    return kept, ordered.filter(~last).join(kept, on=["ts", *VALUES], how="anti", nulls_equal=True)

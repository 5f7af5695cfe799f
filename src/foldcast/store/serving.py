"""Store what the stack made. A served forecast is revised only when its own inputs or the settings change."""

from datetime import UTC, datetime

import polars as pl

from foldcast.config.forecast import ENSEMBLE
from foldcast.stack.serving import Serving
from foldcast.stack.table import ORIGIN, QUANTILES, ROW, member_forecasts
from foldcast.store.database import Store
from foldcast.store.revisions import append_predictions, append_revisions

PRICES = ("p10", "p50", "p90")
SERVED_COLUMNS = (
    *("target_ts", "last_close", "model_name", "branch", "reason", "widening", "p_up", "ensemble_branch"),
    *("regime", "disagreement", "sigma", "origin_kind", "event_context", "mode", "input_key"),
)


def append_serving(store: Store, serving: Serving, variants: pl.DataFrame, fits: pl.DataFrame, *, force: bool) -> None:
    """Add the rows of `serving.served` that are new, with all that goes with them. `force` adds any that differ."""
    compared = ("input_key", *PRICES) if force else ("input_key",)
    rows = _priced(serving.served).join(_newest(store), on=[*ROW, *compared], how="anti").sort("origin_ts", *ROW[:2])
    stamped = rows.select(*ROW, *PRICES, *SERVED_COLUMNS, known_at="origin_ts", created_at=pl.lit(datetime.now(UTC)))
    append_revisions(store, "served_revisions", ROW, stamped)
    numbers = store.query(
        "SELECT symbol, horizon, origin_ts, max(revision) AS revision FROM served_revisions GROUP BY ALL"
    )
    added = rows.select(ROW).join(numbers, on=ROW)
    positions = serving.trades.select(*ROW, "model_name", "position", "turnover", "cost")
    store.append("position_revisions", positions.join(added, on=ROW).sort("origin_ts", "symbol", "model_name"))
    store.append("variant_revisions", variants.join(added, on=ROW).sort("origin_ts", "symbol", "variant"))
    ensemble = _priced(member_forecasts(rows, ENSEMBLE)).with_columns(model_name=pl.lit(ENSEMBLE), in_sample=False)
    meta = ("model_name", "model_version", "in_sample", "mode", "meta_confidence", "meta_weights", "input_key")
    append_predictions(store, ensemble.select(*ROW, *PRICES, *ORIGIN, *meta))
    _record_fits(store, fits)
    _record_gate(store, serving.gate)


def _priced(rows: pl.DataFrame) -> pl.DataFrame:
    prices = ((pl.col(name) * pl.col("sigma")).exp() * pl.col("last_close") for name in QUANTILES)
    return rows.with_columns(**dict(zip(PRICES, prices, strict=True)))


def _newest(store: Store) -> pl.DataFrame:
    return store.query(
        """
        SELECT symbol, horizon, origin_ts, input_key, p10, p50, p90 FROM served_revisions WHERE known_at <= as_of()
        QUALIFY row_number() OVER (PARTITION BY symbol, horizon, origin_ts ORDER BY revision DESC) = 1
        """
    )


def _record_fits(store: Store, fits: pl.DataFrame) -> None:
    store.execute(
        """
        INSERT INTO model_versions BY NAME
        SELECT *, $name AS model_name, 'schedule' AS cause, true AS promoted, now() AS created_at FROM fits
        WHERE model_version NOT IN (SELECT model_version FROM model_versions WHERE model_name = $name)
        """,
        fits=fits,
        name=ENSEMBLE,
    )


def _record_gate(store: Store, gate: pl.DataFrame) -> None:
    stored = store.query("FROM gate_decisions")
    changed = gate.join(stored, on=gate.columns, how="anti", nulls_equal=True).with_columns(known_at="decided_at")
    append_revisions(store, "gate_revisions", ("asset_class", "horizon", "decided_at"), changed)

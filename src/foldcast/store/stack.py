"""Read the stack's wide tables out of the store."""

from datetime import datetime

import polars as pl

from foldcast.config.forecast import BASELINE
from foldcast.config.settings import Settings
from foldcast.stack.table import ORIGIN, market_state, wide_table, with_models
from foldcast.store.database import Store
from foldcast.store.history import load_history


def stacked_members(settings: Settings) -> tuple[str, ...]:
    """The members that the stack blends."""
    members = settings.forecast.stacked
    foundation = tuple(name for name in members if name.startswith(("kronos", "chronos")))
    return foundation if settings.stack.classic and foundation else members


def load_tables(store: Store, settings: Settings, as_of: datetime) -> dict[tuple[str, str], pl.DataFrame]:
    """The wide table of each asset class and horizon, as known at `as_of`, with the members and the random walk."""
    instruments = {symbol: item for symbol, item in settings.symbols.items() if item.forecast}
    models = list(dict.fromkeys([*settings.forecast.stacked, BASELINE]))
    with store.as_of(as_of):
        predictions = store.query(
            f"""
            SELECT symbol, horizon, origin_ts, model_name, p10, p50, p90, in_sample, {", ".join(ORIGIN)}
            FROM ml_predictions
            WHERE list_contains($models, model_name) AND list_contains($symbols, symbol) AND origin_ts >= $start
            """,
            models=models,
            symbols=list(instruments),
            start=settings.forecast.start,
        )
        labels = store.query("SELECT * FROM labels")
    if predictions.is_empty():
        return {}
    history = load_history(store, instruments, as_of)
    states = pl.concat(market_state(history.bars(name)).with_columns(symbol=pl.lit(name)) for name in instruments)
    classes = pl.col("symbol").replace_strict({symbol: item.asset_class for symbol, item in instruments.items()})
    table = with_models(wide_table(predictions.with_columns(asset_class=classes), labels, states), models)
    ordered = table.select(sorted(table.columns))
    return dict(sorted(ordered.partition_by("asset_class", "horizon", as_dict=True).items()))


def asset_classes(settings: Settings) -> pl.DataFrame:
    """symbol and asset_class of the symbols that are forecast, for a query to join."""
    rows = [(symbol, item.asset_class) for symbol, item in settings.symbols.items() if item.forecast]
    return pl.DataFrame(rows, {"symbol": pl.String, "asset_class": pl.String}, orient="row")

"""The newest served forecasts, for a script or a notebook."""

from datetime import datetime
from pathlib import Path

import polars as pl

from foldcast.config.base import utc
from foldcast.workspace import Workspace


def latest_forecasts(workspace: Path | str = ".", as_of: datetime | None = None) -> pl.DataFrame:
    """One row for each symbol and horizon, as in the view of this name. It never waits for a run."""
    with Workspace(workspace).reader(as_of and utc(as_of)) as store:
        return store.query("FROM latest_forecasts ORDER BY symbol, horizon")

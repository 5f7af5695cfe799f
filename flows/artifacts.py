"""The tables that a run leaves in the Prefect UI."""

from datetime import datetime

from prefect.artifacts import create_table_artifact
from prefect.context import FlowRunContext

from foldcast.config.settings import Settings
from foldcast.report.values import plain
from foldcast.store.database import Store
from foldcast.store.health import series_health


def leave_artifacts(store: Store, settings: Settings, as_of: datetime) -> None:
    """For a flow that a user or a schedule started, and not for one that another flow called."""
    context = FlowRunContext.get()
    if not (context and context.flow_run) or context.flow_run.parent_task_run_id:
        return
    tables = {
        "verdicts": store.query("SELECT study, verdict, reason, band_skill FROM verdicts ORDER BY study"),
        "served-forecasts": store.query("FROM latest_forecasts ORDER BY symbol, horizon DESC"),
        "data-health": series_health(store, settings, as_of),
    }
    for key, rows in tables.items():
        create_table_artifact(plain(rows), key=key, description=f"As of {as_of:%Y-%m-%d %H:%M} UTC")

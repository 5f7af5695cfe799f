"""The report stage."""

import json

from prefect import task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.keys import code_digest
from foldcast.report.page import write_report
from foldcast.store.runs import finding_tables

ARTIFACTS = {
    "verdicts": "The verdict on profit after costs",
    "served_forecasts": "The newest served forecasts",
    "data_health": "Each series' span, gaps and staleness",
}
write_page = task(write_report, cache_policy=NO_CACHE, persist_result=False)


@stage("report")
def report(run: Run) -> None:
    """Write reports/latest.html and latest.json, and leave their main tables as artifacts."""
    if run.session.is_overtaken:
        return
    page, data = run.workspace.reports / "latest.html", run.workspace.reports / "latest.json"
    stored = run.store.fingerprint(*finding_tables(run.store))
    run.skipped = (
        run.unchanged(run.as_of, stored, run.settings, code_digest("report")) and page.exists() and data.exists()
    )
    if not run.skipped:
        write_page(run.workspace, run.store, run.as_of)
    findings = json.loads(data.read_text(encoding="utf-8"))
    for name, description in ARTIFACTS.items():
        create_table_artifact(findings.get(name, []), key=name.replace("_", "-"), description=description)

"""The report stage."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.keys import code_digest
from foldcast.report.page import write_report
from foldcast.store.runs import finding_tables

write_page = task(cache_policy=NO_CACHE, persist_result=False)(write_report)


@stage("report")
def report(run: Run) -> None:
    """Write reports/latest.html and reports/latest.json."""
    stored = run.store.fingerprint(*finding_tables(run.store))
    current = run.unchanged(run.as_of, stored, run.settings, code_digest("report"))
    written = all((run.workspace.reports / name).exists() for name in ("latest.html", "latest.json"))
    run.skipped = run.session.is_overtaken or (current and written)
    if not run.skipped:
        write_page(run.workspace, run.store, run.as_of)

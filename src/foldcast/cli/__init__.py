"""The foldcast command. Each command imports what it needs when it runs."""

import logging
import os
import sys

import typer

from foldcast.cli import audit, demo, init, pool, rollback, run, serve, sql, status, study, sweep
from foldcast.errors import FoldcastError, describe

app = typer.Typer(
    help="Calibrated market forecasts, trained pool strategies, and a verdict on both.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    init.init,
    run.run,
    serve.serve,
    status.status,
    run.report,
    sql.sql,
    audit.audit,
    pool.pool,
    sweep.sweep,
    study.study,
    study.open_reserve,
    rollback.rollback,
):
    app.command()(command)


class _Stderr(logging.Handler):
    """Looks up standard error for each line, so that lines print above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tasks fill the cores
    log = logging.getLogger("foldcast")
    log.setLevel(logging.INFO)
    log.addHandler(_Stderr())
    try:
        app()
    except (FoldcastError, OSError) as error:
        sys.exit(f"error: {describe(error)}")

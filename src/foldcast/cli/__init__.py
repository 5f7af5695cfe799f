"""The foldcast command. Each command imports what it needs when it runs."""

import logging
import os
import sys

import typer

from foldcast.errors import FoldcastError, describe

app = typer.Typer(
    help="Calibrated market forecasts, trained pool strategies, and a verdict on both.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module, _names in {
    "demo": ["demo"],
    "init": ["init"],
    "run": ["run", "report"],
    "status": ["status"],
    "sql": ["sql"],
    "serve": ["serve"],
    "audit": ["audit"],
    "pool": ["pool"],
    "sweep": ["sweep"],
    "study": ["study", "open_reserve"],
    "rollback": ["rollback"],
}.items():
    import importlib.util

    if importlib.util.find_spec(f"foldcast.cli.{_module}"):
        for _name in _names:
            app.command()(getattr(importlib.import_module(f"foldcast.cli.{_module}"), _name))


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

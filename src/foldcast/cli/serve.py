"""foldcast serve."""

import json
import os
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from foldcast import telemetry
from foldcast.cli.options import WorkspaceOption
from foldcast.cli.runtime import address_file, new_login, prefect_home, require_api
from foldcast.errors import WorkspaceError
from foldcast.files import replacing

if TYPE_CHECKING:
    from foldcast.workspace import Workspace


def serve(workspace: WorkspaceOption = Path()) -> None:
    """Run the schedule and the Prefect UI until stopped. With PREFECT_API_URL set, use that server."""
    from foldcast.workspace import Workspace

    place = Workspace(workspace)
    port = place.settings.serve.port
    place.check_format()
    telemetry.switch_off()
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "foldcast")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
    lost = threading.Event()
    if os.environ.get("PREFECT_API_URL"):
        require_api()
    else:
        _start_server(place, port, lost)

    from foldcast.flows.deployments import serve_deployments

    settings = place.settings.serve
    typer.echo(f"Nightly schedule: {settings.nightly or 'none'} ({settings.timezone}). Stop with Ctrl-C.")
    serve_deployments(place)
    if lost.is_set():
        raise WorkspaceError(f"the Prefect server stopped: see {prefect_home(place) / 'server.log'}")


def _start_server(workspace: "Workspace", port: int, lost: threading.Event) -> None:
    from foldcast.cli import server

    address = address_file(workspace)
    login = json.loads(address.read_text())["login"] if address.is_file() else new_login()
    started, process = server.start(prefect_home(workspace), login, port=port, full=True)
    with replacing(address) as draft:
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(vars(started)))
    typer.echo(f"Prefect UI: {started.api.removesuffix('/api')} (the password is `login` in {address})")

    def stop_with_server() -> None:
        """A runner without its server would miss every night in silence."""
        if process.wait():
            lost.set()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=stop_with_server, daemon=True).start()

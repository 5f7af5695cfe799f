"""Give a command a Prefect server: the one named in the environment, the workspace's, or a temporary one."""

import json
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foldcast import telemetry
from foldcast.errors import WorkspaceError
from foldcast.files import safe_name

if TYPE_CHECKING:
    from foldcast.workspace import Workspace


def prefect_home(workspace: "Workspace") -> Path:
    """One for each machine, since Prefect's SQLite file cannot be shared over a network."""
    return workspace.state / "prefect" / safe_name(socket.gethostname())


def address_file(workspace: "Workspace") -> Path:
    """Where `foldcast serve` leaves its address and password."""
    return workspace.state / "server.json"


def new_login() -> str:
    return f"foldcast:{secrets.token_urlsafe(18)}"


@contextmanager
def connected(workspace: "Workspace") -> Iterator[None]:
    """Import and call flows inside this block: Prefect reads its settings on import."""
    workspace.check_format()
    telemetry.switch_off()
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
    if not os.environ.get("PREFECT_API_URL"):
        _find_or_start(workspace)
    else:
        require_api()
    yield


def require_api() -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.api_version()
    except Exception as error:
        raise WorkspaceError(
            f"the Prefect server in PREFECT_API_URL cannot be used ({error}): "
            "start it, set PREFECT_API_AUTH_STRING, or unset PREFECT_API_URL"
        ) from None


def _find_or_start(workspace: "Workspace") -> None:
    from foldcast.cli import server

    address = address_file(workspace)
    if address.is_file() and (served := server.Server(**json.loads(address.read_text()))).answers():
        os.environ.update(served.environment(), PREFECT_HOME=str(prefect_home(workspace)))
        os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "foldcast")
    else:
        os.environ.setdefault("PREFECT_LOGGING_TO_API_ENABLED", "false")
        server.start(prefect_home(workspace), new_login())

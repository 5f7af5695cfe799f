"""A Prefect server on loopback, behind a password, that lives as long as the process that started it."""

import atexit
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
from filelock import FileLock

from foldcast import telemetry
from foldcast.errors import WorkspaceError

STARTUP_SECONDS = 300


@dataclass(frozen=True)
class Server:
    api: str
    login: str  # user:password

    def environment(self) -> dict[str, str]:
        return {"PREFECT_API_URL": self.api, "PREFECT_API_AUTH_STRING": self.login}

    def answers(self) -> bool:
        user, _, password = self.login.partition(":")
        try:
            reply = httpx.get(f"{self.api}/admin/version", auth=(user, password), verify=False, trust_env=False)
        except httpx.TransportError:
            return False
        return reply.is_success


def free_port(port: int = 0) -> int:
    """`port`, or any free one for 0."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    except OSError:
        raise WorkspaceError(f"port {port} is in use: stop what holds it, or change serve.port") from None


def start(home: Path, login: str, *, port: int = 0, full: bool = False) -> tuple[Server, subprocess.Popen[bytes]]:
    """Start a server and point this process at it. Only a `full` one has the UI and the scheduler."""
    port = free_port(port)
    server = Server(f"http://127.0.0.1:{port}/api", login)
    os.environ.update(server.environment(), PREFECT_HOME=str(home), **telemetry.OFF)
    environment = {
        **os.environ,
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port}",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(full),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    home.mkdir(parents=True, exist_ok=True)
    log = home / "server.log"
    with FileLock(home / "start.lock"), log.open("wb") as output:  # two first starts would both migrate
        command = [sys.executable, "-P", "-m", __name__, str(port), "full" if full else "temporary"]
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
        atexit.register(_stop, process)  # registered first, so it runs after Prefect has sent its last events
        import prefect.flow_engine  # noqa: F401  (these load while the server boots)

        import foldcast.flows.pipeline  # noqa: F401

        _await(server, process, log)
    return server, process


def _await(server: Server, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while not server.answers():
        if process.poll() is not None or time.monotonic() > deadline:
            raise WorkspaceError(f"the Prefect server did not start (is the disk full?): see {log}")
        time.sleep(0.05)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.communicate(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()


def _serve(port: int, full: bool) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not full, final=True)
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error", timeout_graceful_shutdown=3))

    def stop_with_parent() -> None:
        os.read(0, 1)  # returns when the parent ends, even by kill -9
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run()
    os._exit(0)  # the services have stopped; unloading Prefect would take another second


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "full")

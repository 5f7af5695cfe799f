"""Dask, and the commands of docker-compose.yml as plain processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from foldcast.cli.server import free_port
from tests.docs import ROOT
from tests.processes import Api, eventually, running, without_server
from tests.support import END, assert_same, findings, foldcast, small_workspace

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_has_no_root_no_default_password_and_no_open_port():
    for service in SERVICES.values():
        assert service["user"] not in ("root", "0") and service["healthcheck"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        secrets = [value for key, value in service["environment"].items() if re.search("PASSWORD|AUTH|DATABASE", key)]
        assert secrets and all(re.search(r"\$\{\w+:\?", value) for value in secrets)


@contextmanager
def postgres(port):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text("secret")
        if user:
            shutil.chown(folder, **user)
        options = ["-U", "prefect", "-A", "scram-sha-256", "--pwfile", folder / "password", "--no-sync"]
        subprocess.run([programs[-1] / "initdb", folder / "data", *options], check=True, cwd=folder, **user)
        server = [programs[-1] / "postgres", "-D", folder / "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(server, folder / "log", cwd=folder, **user):
            create = [programs[-1] / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "prefect", "prefect"]
            eventually(lambda: subprocess.run(create, env={"PGPASSWORD": "secret"}).returncode == 0)
            yield


def service(name, ports, folder):
    """A service's own command and environment, moved to loopback and to free ports."""

    def local(text):
        text = re.sub(r"\$\{.*?\}", "secret", text)
        text = re.sub(r"\b(postgres|prefect|scheduler)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub("|".join(ports), lambda match: str(ports[match[0]]), text)

    program, *arguments = map(local, SERVICES[name]["command"])
    arguments += ["--host", "127.0.0.1"] if name == "worker" else []
    environment = {key: local(value) for key, value in SERVICES[name]["environment"].items()}
    environment = without_server() | environment | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    command = [Path(sys.executable).with_name(program), *arguments]
    return running(command, folder / f"{name}-{ports['9000']}.log", environment, cwd=folder)


def test_the_compose_stack_on_postgres_and_dask_survives_a_killed_worker(finished, tmp_path):
    ports = {port: free_port() for port in ("5432", "4200", "8786", "8080", "9000")}
    (trace := tmp_path / "trace").touch()
    workspace = small_workspace(
        tmp_path, run={"dask": f"tcp://127.0.0.1:{ports['8786']}"}, serve={"nightly": "", "fine_tune": ""}
    )
    with ExitStack() as stack:
        stack.enter_context(postgres(ports["5432"]))
        stack.enter_context(service("prefect", ports, tmp_path))
        stack.enter_context(service("scheduler", ports, tmp_path))
        api = Api(f"http://127.0.0.1:{ports['4200']}/api", "foldcast:secret")
        eventually(lambda: httpx.get(f"{api.url}/health").is_success)
        workers = [stack.enter_context(service("worker", ports | {"9000": free_port()}, tmp_path)) for _ in range(2)]
        stack.enter_context(service("runner", ports, tmp_path))
        eventually(
            lambda: "nightly" in api.deployments() and httpx.get(f"http://127.0.0.1:{ports['8080']}/health").is_success
        )
        run = api.schedule("nightly", END)
        victim = os.getpgid(int(eventually(trace.read_text).split()[0]))
        assert victim in [worker.pid for worker in workers]
        os.killpg(victim, signal.SIGKILL)
        assert api.outcome(run) == "COMPLETED"
    assert_same(findings(workspace), findings(finished))


@pytest.mark.slow
def test_a_local_cluster_gives_the_results_of_threads(finished, tmp_path):
    workspace = small_workspace(tmp_path, run={"dask": "local"})
    result = foldcast("run", "-w", tmp_path, "--as-of", END, env=without_server())
    assert result.returncode == 0, result.stderr
    assert_same(findings(workspace), findings(finished))

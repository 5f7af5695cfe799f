"""Servers that a test starts on loopback, and waits for."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx


def without_server():
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API")}


def eventually(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError, OSError):
            if result := condition():
                return result
        time.sleep(0.25)
    raise TimeoutError(f"waited {seconds} s")


@contextmanager
def running(command, log, environment=None, **options):
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text()[-3000:])


class Api:
    def __init__(self, api, login):
        self.url, self.login = api, login
        self.client = httpx.Client(base_url=api, auth=tuple(login.split(":")), timeout=60)

    def get(self, path):
        return eventually(lambda: self.client.get(path).raise_for_status()).json()

    def post(self, path, **body):
        return eventually(lambda: self.client.post(path, json=body).raise_for_status()).json()

    def deployments(self):
        return {item["name"].split(" (")[0]: item for item in self.post("/deployments/filter")}

    def schedule(self, name, time):
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": time.isoformat()}}
        return self.post(f"/deployments/{self.deployments()[name]['id']}/create_flow_run", state=state)["id"]

    def outcome(self, run):
        ends = ("COMPLETED", "FAILED", "CRASHED")
        return eventually(lambda: (state := self.get(f"/flow_runs/{run}")["state_type"]) in ends and state)

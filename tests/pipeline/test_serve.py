"""`foldcast serve` with its real server, its UI in a browser, and its notifications."""

import json
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from foldcast.cli.runtime import address_file
from foldcast.cli.server import free_port
from foldcast.errors import RunError
from tests.processes import Api, eventually, running, without_server
from tests.support import COMMAND, END, foldcast, member, query, run, small_workspace


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    settings = {"port": free_port(), "timezone": "Europe/London", "nightly": "30 1 29 2 *", "fine_tune": "0 6 29 2 *"}
    workspace = small_workspace(tmp_path_factory.mktemp("served"), custom={"drift": member("Drift")}, serve=settings)
    environment = without_server() | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with running([*COMMAND, "serve", "-w", workspace.root], workspace.root / "serve.log", environment):
        eventually(address_file(workspace).exists)
        api = Api(**json.loads(address_file(workspace).read_text()))
        eventually(lambda: "sweep" in api.deployments())
        yield workspace, api


def test_the_server_needs_the_password_that_only_its_owner_can_read(served):
    workspace, api = served
    assert httpx.post(f"{api.url}/deployments/filter").status_code == 401
    assert address_file(workspace).stat().st_mode & 0o777 == 0o600
    assert api.get("/admin/settings")["server"]["analytics_enabled"] is False


def test_the_schedules_and_every_stage_are_registered(served):
    deployments = served[1].deployments()
    stages = {"ingest", "train", "forecast", "label", "stack", "pools", "evaluate", "report"}
    assert {"nightly", "hourly", "fine-tune", *stages} <= set(deployments)
    schedule = deployments["nightly"]["schedules"][0]["schedule"]
    assert (schedule["cron"], schedule["timezone"]) == ("30 1 29 2 *", "Europe/London")
    assert not deployments["hourly"]["schedules"]


def test_late_runs_queue_take_their_scheduled_times_and_are_replays(served):
    workspace, api = served
    times = [END - timedelta(days=1), END, END]
    runs = [api.schedule("nightly", time) for time in times]
    assert [api.outcome(run) for run in runs] == ["COMPLETED"] * 3
    assert query(workspace, "SELECT as_of FROM runs ORDER BY 1")["as_of"].to_list() == times
    stored = query(workspace, "SELECT DISTINCT mode, revision FROM prediction_revisions WHERE model_name = 'drift'")
    assert stored.rows() == [("replay", 1)]
    artifacts = {item["key"]: json.loads(item["data"]) for item in api.post("/artifacts/filter")}
    assert all(artifacts[key] for key in ("verdicts", "served-forecasts", "data-health"))


def test_a_stage_can_be_forced_for_one_symbol_from_the_ui(served, browser):
    workspace, api = served
    assert foldcast("run", "-w", workspace.root, "--as-of", END, env=without_server()).returncode == 0
    page, ui = browser.new_page(timezone_id="UTC"), api.url.removesuffix("/api")
    page.set_default_timeout(90_000)
    page.goto(f"{ui}/deployments/deployment/{api.deployments()['forecast']['id']}/run")
    page.get_by_placeholder("admin:pass").fill(api.login)
    page.get_by_role("button", name="Login").click()
    page.get_by_text("Use only what was known at this time.").wait_for()
    page.get_by_role("textbox", name="Run Name").fill("by-hand")
    page.get_by_role("tab", name="date-time").click()
    page.get_by_role("tabpanel", name="date-time").get_by_role("button").first.click()
    page.get_by_role("combobox", name="Choose the Year").select_option("2023")
    page.get_by_role("combobox", name="Choose the Month").select_option(label="May")
    page.get_by_role("button", name="May 9th, 2023").click()
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="list").first.click()
    page.get_by_role("button", name="Add item").click()
    page.get_by_role("tabpanel", name="list").get_by_role("textbox").fill("SIM-COIN1")
    page.get_by_role("switch", name="force (Optional)").click()
    page.get_by_role("button", name="Submit").click()
    (started,) = eventually(lambda: api.post("/flow_runs/filter", flow_runs={"name": {"any_": ["by-hand"]}}))
    assert api.outcome(started["id"]) == "COMPLETED"
    assert query(workspace, "SELECT arg_max(as_of, started_at)::DATE FROM runs").item() == date(2023, 5, 9)
    revised = query(workspace, "SELECT DISTINCT symbol FROM prediction_revisions WHERE revision > 1")
    assert revised.rows() == [("SIM-COIN1",)]
    artifacts = api.post("/artifacts/filter", flow_runs={"id": {"any_": [started["id"]]}})
    assert {item["key"] for item in artifacts} == {"verdicts", "served-forecasts", "data-health"}
    page.goto(f"{ui}/artifacts/artifact/{next(item['id'] for item in artifacts if item['key'] == 'served-forecasts')}")
    page.get_by_text("SIM-STOCK1").first.wait_for()


@pytest.fixture
def hook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))["outcome"]))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_a_good_run_sends_a_heartbeat_and_a_bad_one_calls_the_webhook(copy, hook):
    url, received = hook
    small_workspace(copy.root, notify={"webhook": f"{url}/alarm", "heartbeat": f"{url}/alive"})
    run(copy)
    with pytest.raises(RunError):
        run(copy, END + timedelta(days=9), stages=["ingest"])
    (copy.root / "members.py").write_text("oops(")
    with pytest.raises(ValueError, match="cannot load"):
        run(copy)
    assert received == [("/alive", "ok"), ("/alarm", "stale"), ("/alarm", "failed")]

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from foldcast import telemetry
from foldcast.cli import server

telemetry.switch_off()
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="foldcast-tests-")
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)
for name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_API_AUTH_STRING"):
    os.environ.pop(name, None)  # never a developer's own server
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--vectors", type=Path, default=Path(__file__).parent / "vectors", help="reference cases")
    parser.addoption("--slow", action="store_true", help="also run the long forms")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="the long form runs with --slow"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "market").is_dir():
        pytest.skip("the real bars and vendors' files in ../shared are absent")
    return folder


@pytest.fixture(scope="session")
def prefect():
    """A real server for flows and subprocesses. FOLDCAST_TEST_API names one that is already running."""
    from prefect.settings import temporary_settings

    if api := os.environ.get("FOLDCAST_TEST_API"):
        os.environ["PREFECT_API_URL"] = api
        values = {"api.url": api}
    else:
        started, _ = server.start(Path(os.environ["PREFECT_HOME"]), "test:test")
        values = {"api.url": started.api, "api.auth_string": started.login}
    with temporary_settings(values):
        yield


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, loopback_only])

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")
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

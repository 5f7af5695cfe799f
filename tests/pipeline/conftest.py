import shutil

import pytest

from foldcast.workspace import Workspace
from tests.support import run, small_workspace


@pytest.fixture(scope="session")
def finished(prefect, tmp_path_factory):
    """A workspace after one undisturbed run. Tests only read it."""
    workspace = small_workspace(tmp_path_factory.mktemp("finished"))
    run(workspace)
    return workspace


@pytest.fixture
def copy(finished, tmp_path):
    return Workspace(shutil.copytree(finished.root, tmp_path / "copy"))

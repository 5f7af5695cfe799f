"""A small workspace of each released format, with the rows that it held, must open whole."""

import json
import tarfile
from pathlib import Path

import pytest

from foldcast.store.migrations import migrations
from foldcast.workspace import Workspace
from tests.support import END, query, run

ARCHIVES = sorted((Path(__file__).parents[1] / "formats").glob("*.tar.xz"))


def test_the_current_format_has_an_archive():
    assert f"{max(migrations())}.tar.xz" in [archive.name for archive in ARCHIVES]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_a_stored_workspace_opens_whole_and_runs_on(prefect, tmp_path, archive):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path)
    with workspace.writer():
        pass
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert {sql: query(workspace, sql).item() for sql in expected} == pytest.approx(expected)
    served = query(workspace, "FROM served_revisions")
    run(workspace, END, stages=["ingest", "train", "forecast", "label", "stack", "report"])
    assert query(workspace, "SELECT max(origin_ts) FROM served_forecasts").item() == END
    assert served.join(
        query(workspace, "FROM served_revisions"), ["symbol", "horizon", "origin_ts", "p50"], "anti"
    ).is_empty()

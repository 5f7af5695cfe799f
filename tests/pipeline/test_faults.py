"""The real command, killed, crowded and starved."""

import os
import random
import resource
import shutil
import subprocess
import time
from contextlib import suppress

import pytest

from foldcast.cache import DAY, is_sound, prune
from foldcast.keys import file_digest
from foldcast.store.database import Store
from foldcast.workspace import Workspace
from tests.processes import without_server
from tests.support import COMMAND, END, assert_same, computed, findings, foldcast, member, query, small_workspace


def launch(workspace, **options):
    command = [*COMMAND, "run", "-w", workspace.root, "--as-of", END.isoformat()]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def finish(process, code=0):
    _, errors = process.communicate(timeout=900)
    assert process.returncode == code and "Traceback" not in errors, errors
    return errors


def finished_inference(workspace):
    files = workspace.cache.glob("forecast_batch/[!.]*/forecasts.parquet")
    return {file: file.stat().st_mtime_ns for file in files}


@pytest.fixture(scope="module")
def duration(prefect, tmp_path_factory):
    start = time.monotonic()
    finish(launch(small_workspace(tmp_path_factory.mktemp("timed"))))
    return time.monotonic() - start


@pytest.mark.parametrize("point", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 30))])
def test_a_killed_run_recovers_without_repeating_inference(finished, duration, tmp_path, point):
    workspace = small_workspace(tmp_path)
    process = launch(workspace)
    with suppress(subprocess.TimeoutExpired):
        process.wait(duration * random.Random(point).uniform(0.15, 0.95))
    process.kill()
    process.communicate()
    done = finished_inference(workspace)
    finish(launch(workspace))
    assert done.items() <= finished_inference(workspace).items()
    assert_same(findings(workspace), findings(finished))
    assert query(workspace, "SELECT max(revision) FROM prediction_revisions").item() == 1


def test_two_runs_with_no_server_finish_while_a_notebook_holds_the_snapshot(finished, tmp_path):
    workspace = small_workspace(tmp_path)
    with workspace.writer():
        pass
    with workspace.reader() as notebook:
        for process in [launch(workspace, env=without_server()) for _ in range(2)]:
            finish(process)
        assert notebook.scalar("SELECT count(*) FROM bars") == 0
    assert query(workspace, "SELECT outcome FROM runs")["outcome"].to_list() == ["ok", "ok"]
    assert_same(findings(workspace), findings(finished))


@pytest.mark.parametrize(("fault", "cause"), [("raise", "the weights fell off"), ("nan", "NaN")])
def test_a_broken_member_fails_the_run_but_not_the_others_and_the_next_run_recovers(prefect, tmp_path, fault, cause):
    custom = {"drift": member("Drift"), "fragile": member("Fragile", pull=0)}
    workspace = small_workspace(tmp_path, custom=custom)
    (tmp_path / "fault").write_text(fault)
    errors = finish(launch(workspace), code=1)
    assert "fragile" in errors and cause in errors
    served = query(workspace, "FROM served_forecasts").height
    assert served and query(workspace, "FROM ml_predictions WHERE model_name = 'fragile'").is_empty()
    (tmp_path / "fault").unlink()
    finish(launch(workspace))
    assert query(workspace, "FROM ml_predictions WHERE model_name = 'fragile'").height == served
    assert query(workspace, "FROM notices WHERE level = 'failed'").is_empty()


def test_a_damaged_model_is_named_and_rebuilt(finished, copy):
    shutil.rmtree(copy.cache)
    min(copy.models.glob("fitted/*/sigma.txt")).write_text("junk")
    alone = foldcast("run", "-w", copy.root, "--as-of", END, "--stage", "forecast", "--force", "forecast")
    assert alone.returncode == 1 and "is damaged" in alone.stderr
    assert "was damaged" in finish(launch(copy))
    assert file_digest(copy.models / "fitted") == file_digest(finished.models / "fitted")
    assert_same(findings(copy), findings(finished))


def test_a_damaged_cache_entry_is_a_miss(finished, copy):
    copy.snapshot.unlink()
    copy.database.unlink()
    min(finished_inference(copy)).write_bytes(b"junk")
    finish(launch(copy))
    assert computed(copy)["forecast"] == 1
    assert_same(findings(copy), findings(finished))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
def test_a_full_disk_is_named_and_the_next_run_recovers(finished, tmp_path):
    workspace = small_workspace(tmp_path)
    limit = 300_000  # writes past this size fail, as they do on a full disk
    starved = launch(workspace)
    resource.prlimit(starved.pid, resource.RLIMIT_FSIZE, (limit, limit))
    assert "disk" in finish(starved, code=1)
    finish(launch(workspace))
    assert_same(findings(workspace), findings(finished))


def test_a_workspace_from_a_newer_release_is_refused_untouched(copy):
    for file in (copy.snapshot, copy.database):
        with Store(file) as store:
            store.execute("UPDATE format SET version = 999")
    before = file_digest(copy.root)
    assert "upgrade foldcast" in finish(launch(copy), code=1)
    assert file_digest(copy.root) == before


def test_pruning_takes_old_outputs_and_nothing_that_a_replay_needs(finished, copy):
    old, *recent = sorted(copy.cache.glob("forecast_batch/*"))
    os.utime(old, (0, time.time() - 50 * DAY))
    prune(copy.cache, 45)
    assert not old.exists() and all(map(is_sound, recent))
    prune(copy.cache, 0)
    assert foldcast("run", "-w", copy.root, "--as-of", END, "--force", "forecast").returncode == 0
    assert computed(copy)["train"] == 0
    assert_same(findings(Workspace(copy.root)), findings(finished))

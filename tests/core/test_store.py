import shutil

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast import keys
from foldcast.errors import ConfigError, DataError, WorkspaceError
from foldcast.files import replacing, safe_name
from foldcast.store import migrations
from foldcast.store.revisions import append_revisions
from foldcast.workspace import Workspace
from tests.support import at, query

LABEL = {"symbol": "X", "horizon": "1h", "origin_ts": at("2024-01-01"), "target_ts": at("2024-01-02")}


def add_label(store, value):
    row = {**LABEL, "realized_return": value, "tradable_return": value, "known_at": LABEL["target_ts"]}
    append_revisions(store, "label_revisions", tuple(LABEL), pl.DataFrame([row]))


def test_work_as_of_an_earlier_time_sees_what_was_known_then(tmp_path):
    workspace = Workspace(tmp_path)
    for as_of, value in (("2024-01-10", 0.1), ("2024-01-20", 0.2)):
        with workspace.writer(at(as_of)) as store:
            add_label(store, value)
    seen = [
        query(workspace, "FROM labels", at(day))["realized_return"]
        for day in ("2024-01-01", "2024-01-05", "2024-01-20")
    ]
    assert [values.to_list() for values in seen] == [[], [0.1], [0.2]]


def test_an_inner_block_cannot_see_past_an_outer_one(tmp_path):
    with Workspace(tmp_path).writer(at("2024-01-01")) as store, store.as_of(at("2030-01-01")):
        assert store.scalar("SELECT as_of()") == at("2024-01-01")


def test_a_failed_transaction_leaves_nothing_and_earlier_commits_are_published(tmp_path):
    workspace = Workspace(tmp_path)
    with pytest.raises(DataError, match="nonsense"), workspace.writer() as store:
        add_label(store, 0.1)
        with store.transaction():
            add_label(store, 0.2)
            store.execute("SELECT nonsense")
    assert query(workspace, "FROM label_revisions")["realized_return"].to_list() == [0.1]


def test_a_migration_is_atomic(tmp_path, monkeypatch):
    workspace, steps = Workspace(tmp_path), migrations.migrations()
    with workspace.writer() as store:
        add_label(store, 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "migrations", lambda: steps | {900: "DROP TABLE label_revisions", 901: "SELECT oops"})
        with pytest.raises(DataError, match="oops"), workspace.writer():
            pass
    with workspace.writer() as store:
        assert store.scalar("SELECT version FROM format") == max(steps)
        assert store.scalar("SELECT count(*) FROM labels") == 1


def test_the_snapshot_alone_restores_the_database(tmp_path):
    workspace = Workspace(tmp_path)
    with workspace.writer() as store:
        add_label(store, 0.1)
    shutil.rmtree(workspace.state)
    with workspace.writer() as store:
        assert store.scalar("SELECT count(*) FROM labels") == 1


def test_a_wait_for_the_lock_is_bounded_and_names_the_holder(tmp_path):
    (tmp_path / "foldcast.toml").write_text("[forecast]\nstart = 2024-01-01\n[run]\nlock_wait_hours = 1e-5")
    with Workspace(tmp_path).writer(), pytest.raises(WorkspaceError, match=r"process \d+ has held"):
        Workspace(tmp_path).writer().__enter__()


def test_an_unknown_setting_is_named(tmp_path):
    (tmp_path / "foldcast.toml").write_text("[forecast]\nstart = 2024-01-01\nspacing = 3")
    with pytest.raises(ConfigError, match=r"unknown key 'forecast\.spacing'"):
        _ = Workspace(tmp_path).settings


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    (target := tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(target) as draft:
        draft.write_text("half")
        _ = 1 / 0
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


@given(st.text(min_size=1), st.text(min_size=1))
def test_safe_names_are_distinct_and_stay_in_their_folder(first, second):
    assert not set(safe_name(first)) & set("/\\.\0")
    assert (safe_name(first) == safe_name(second)) == (first == second)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=20), st.data())
def test_a_key_follows_content_and_not_chunks(values, data):
    frame, cut = pl.DataFrame({"x": values}), data.draw(st.integers(1, len(values) - 1))
    assert keys.digest(frame) == keys.digest(pl.concat([frame[:cut], frame[cut:]], rechunk=False))
    assert keys.digest(frame) != keys.digest(frame[:cut])

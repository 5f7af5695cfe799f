import json
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import polars as pl
import pytest

from foldcast.errors import ModelError
from foldcast.flows import sweep as sweep_flow
from foldcast.flows.sweep import sweep
from foldcast.workspace import Workspace
from tests.docs import examples
from tests.processes import eventually, running
from tests.support import COMMAND, at, foldcast, market, query, run, small_workspace

pytestmark = pytest.mark.usefixtures("prefect")
TREES = {"model": {"value": "lightgbm"}, "rounds_per_epoch": {"value": 5}, "learning_rate": {"min": 0.01, "max": 0.3}}


def configure(folder, parameters=TREES, **keys):
    (folder / "sweep.yaml").write_text(json.dumps({"method": "random", "parameters": parameters} | keys))


def ended(folder):
    return sum(path.read_text().count('"record"') for path in folder.glob("studies/sweeps/*/*/journal.log"))


def wait_for_trials(folder, count):
    eventually(lambda: ended(folder) >= count)


def worker(folder, eras_file):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a child of a background job would ignore it
    command = [*COMMAND, "sweep", "sweep.yaml", "--data", eras_file]
    return running(command, folder / "worker.log", cwd=folder)


def test_the_manual_from_an_empty_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for code in examples("sweeps.md", "python"):
        exec(code, {})
    assert min(map(float, capsys.readouterr().out.split())) > 0.1
    Path("sweep.yaml").write_text(examples("sweeps.md", "yaml")[0])
    done = foldcast(*shlex.split(examples("sweeps.md", "sh")[0])[1:])
    assert done.returncode == 0, done.stderr

    trials = query(Workspace(tmp_path), "SELECT study, state, objective FROM trials")
    assert trials.select("study", "state").rows() == [("sweep/sweep", "complete")] * 10
    (found,) = json.loads(Path("reports/latest.json").read_text())["sweeps"]
    assert found["leaders"][0]["selected_sharpe"] == trials["objective"].max()
    assert found["leaders"][0]["holdout_corr"] > 0.1
    assert {row["parameter"] for row in found["importance"]["network"]} == {
        "epochs",
        "wd",
        "learning_rate",
        "batch_size",
    }
    page = Path("reports/latest.html").read_text()
    assert all(text in page for text in ("untouched", "Parallel coordinates", "Loss curves", "Correlation by era"))
    assert pl.read_csv("predictions/sweep.csv").shape == (200, 2)


def test_bad_input_leaves_nothing_behind(tmp_path):
    configure(tmp_path)
    done = foldcast("sweep", "sweep.yaml", "--data", "no.parquet", cwd=tmp_path)
    assert (done.returncode, "is not a file" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.yaml"]


def test_new_live_rows_are_predicted_without_a_new_trial(tmp_path, eras_file):
    configure(tmp_path, name="../<b>night</b>")
    sweep(str(tmp_path), data=[str(eras_file)], count=2)
    pl.read_parquet(eras_file).head(-50).write_parquet(tmp_path / "next.parquet")
    sweep(str(tmp_path), data=["next.parquet"], count=0)
    assert query(Workspace(tmp_path), "SELECT revision, number FROM trials ORDER BY 2").rows() == [(1, 0), (1, 1)]
    assert [pl.read_csv(path, glob=False).height for path in (tmp_path / "predictions").iterdir()] == [10]
    assert "<b>night" not in (tmp_path / "reports/latest.html").read_text()


def test_a_sweep_of_nothing_but_failures_records_them_and_says_why(tmp_path, eras_file, monkeypatch):
    monkeypatch.setattr(sweep_flow, "HOPELESS_TRIALS", 3)
    configure(tmp_path, {"epochs": {"min": 1.1, "max": 1.9}})
    with pytest.raises(ModelError, match=r"no trial has succeeded.*epochs"):
        sweep(str(tmp_path), data=[str(eras_file)])
    assert query(Workspace(tmp_path), "SELECT state FROM trials").rows() == [("failed",)] * 3


def test_trials_go_on_while_another_writer_holds_the_lock(tmp_path, eras_file, monkeypatch):
    monkeypatch.setattr(sweep_flow, "PUBLISH_SECONDS", 0)
    configure(tmp_path)
    with ThreadPoolExecutor(1) as thread:
        with Workspace(tmp_path).writer():
            sweeping = thread.submit(copy_context().run, sweep, str(tmp_path), data=[str(eras_file)], count=3)
            wait_for_trials(tmp_path, 3)
        sweeping.result()
    assert query(Workspace(tmp_path), "FROM trials").height == 3


def test_a_sweep_on_the_workspaces_bars_stays_out_of_the_reserve(tmp_path):
    symbols, end = ["SIM-COIN1", "SIM-COIN2", "SIM-STOCK1"], at("2023-08-20")
    workspace = small_workspace(tmp_path, market(symbols, end))
    run(workspace, end, stages=["ingest"])
    configure(tmp_path)
    sweep(str(tmp_path), count=2)
    rows = query(workspace, "FROM trials JOIN folds USING (study, outer_fold)")
    assert (rows["data_through"] < rows["test_start"]).to_list() == [True, True]
    assert at("2023-04-24") < rows["test_end"].max() <= at("2023-05-01")  # the reserve starts on 22 May
    assert pl.read_csv(tmp_path / "predictions/sweep.csv")["id"].to_list() == symbols


def test_a_nightly_run_finishes_during_an_endless_sweep(tmp_path, eras_file):
    workspace = small_workspace(tmp_path, start=at("2023-05-01"))
    configure(tmp_path, TREES | {"rounds_per_epoch": {"value": 300}})
    with worker(tmp_path, eras_file) as endless:
        wait_for_trials(tmp_path, 1)
        run(workspace)
        wait_for_trials(tmp_path, ended(tmp_path) + 2)
        endless.send_signal(signal.SIGINT)
        assert endless.wait(300) == 0
    assert query(workspace, "SELECT outcome FROM runs").rows() == [("ok",)]
    assert query(workspace, "FROM served_forecasts").height > 0
    assert query(workspace, "FROM trials WHERE study = 'sweep/sweep'").height >= 2


def test_workers_share_a_sweep_and_a_killed_one_loses_no_trial(tmp_path, eras_file):
    configure(tmp_path)
    with worker(tmp_path, eras_file):
        wait_for_trials(tmp_path, 1)
        sweep(str(tmp_path), data=[str(eras_file)], count=3)
    cap = ended(tmp_path) + 3
    configure(tmp_path, run_cap=cap)
    sweep(str(tmp_path), data=[str(eras_file)])
    assert query(Workspace(tmp_path), "SELECT number, state FROM trials ORDER BY 1").rows() == [
        (n, "complete") for n in range(cap)
    ]


def test_trials_are_mirrored_to_wandb_offline(tmp_path, eras_file, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    configure(tmp_path, project="my-eras")
    sweep(str(tmp_path), data=[str(eras_file)], count=2, wandb=True)
    pytest.importorskip("wandb").teardown()
    logs = [path.read_bytes() for path in tmp_path.glob("wandb/offline-run-*/*.wandb")]
    assert sorted(b"lightgbm-1" in log for log in logs) == [False, True]
    assert all(word in log for log in logs for word in (b"my-eras", b"learning_rate", b"val_sharpe"))

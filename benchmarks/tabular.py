"""Era models beside fastai, and era metrics beside pandas and SciPy.

The case `tournament`, which trains on 2.4 million rows and needs 1 GB of disk, runs only when it is named.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Result, best_of, peer_environment
from foldcast.tabular.metrics import spearman

RECIPE = {"epochs": 2, "batch_size": 2056, "learning_rate": 0.005, "wd": 0.05}
HERE = Path(__file__).parent


def run(peer: Path | None, cases: list[str]) -> Iterable[Result]:
    for case in cases or ["train", "metrics"]:
        with tempfile.TemporaryDirectory() as folder:
            yield {"train": train, "metrics": metrics, "tournament": tournament}[case](Path(folder))


def train(folder: Path) -> Result:
    """Whole processes, imports included, taking turns. The quicker of two runs counts."""
    torch = metadata.version("torch").partition("+")[0]
    fastai = peer_environment("fastai", "fastai==2.8.12", f"torch=={torch}", "pyarrow")
    data = planted(folder, eras=100, rows=2000)
    rounds = [
        (measure(sys.executable, "foldcast", data, RECIPE), measure(fastai, "fastai", data, RECIPE)) for _ in range(2)
    ]
    ours, theirs = (min(runs, key=lambda figures: figures["seconds"]) for runs in zip(*rounds, strict=True))
    seconds, baseline_seconds = ours.pop("seconds"), theirs.pop("seconds")
    details = ours | {f"baseline_{name}": value for name, value in theirs.items()}
    return Result("train", seconds, "fastai 2.8.12", baseline_seconds, details)


def tournament(folder: Path) -> Result:
    data = planted(folder, eras=600, rows=4000)
    network = measure(sys.executable, "foldcast", data, RECIPE | {"epochs": 1})
    trees = measure(sys.executable, "foldcast", data, {"model": "lightgbm", "epochs": 1, "rounds_per_epoch": 20})
    details = network | {f"lightgbm_{name}": value for name, value in trees.items()}
    return Result("tournament", details.pop("seconds"), "none", None, details)


def planted(folder: Path, eras: int, rows: int) -> Path:
    """Written by another process: a child's peak memory starts from its parent's."""
    call = f"write_planted('eras.parquet', eras={eras}, rows={rows}, features=1050, signal=0.15, live=False)"
    code = f"from foldcast.tabular.planted import write_planted; {call}"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    return folder / "eras.parquet"


def measure(python: Path | str, program: str, data: Path, parameters: dict) -> dict[str, float]:
    output, start = data.with_name("predictions.npy"), time.perf_counter()
    command = [python, HERE / f"_tabular_{program}.py", data, output, json.dumps(parameters)]
    with subprocess.Popen(command, cwd=data.parent, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{program} failed")
    rows = pl.read_parquet(data, columns=["era", "data_type", "target"]).filter(data_type="validation")
    return {
        "seconds": seconds,
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        "val_corr": round(spearman(rows.with_columns(prediction=np.load(output))).mean, 4),
    }


def metrics(folder: Path) -> Result:
    """Each side starts from its own kind of frame, and gives the mean and the Sharpe ratio."""
    from scipy.stats import spearmanr

    generator = np.random.default_rng(0)
    target = (generator.binomial(4, 0.5, 2_000_000) / 4).astype(np.float32)
    prediction = (target + 10 * generator.standard_normal(len(target))).astype(np.float32)
    era = pl.Series(np.arange(len(target)) // 4000).cast(pl.String).str.zfill(4)
    rows = pl.DataFrame({"era": era, "prediction": prediction, "target": target})
    frame = rows.to_pandas()

    def ours() -> tuple[float, float]:
        scores = spearman(rows)
        return scores.mean, scores.sharpe

    def by_era():
        return frame.groupby("era").apply(lambda group: spearmanr(group["prediction"], group["target"]).statistic)

    def theirs() -> tuple[float, float]:
        """A function for each figure, so two passes."""
        mean, second = by_era().mean(), by_era()
        return mean, second.mean() / second.std()

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
    details = {"baseline_one_pass_seconds": round(best_of(by_era), 3)}
    return Result("metrics", best_of(ours, 7), "pandas and SciPy", best_of(theirs), details)

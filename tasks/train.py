"""Training."""

import json
from dataclasses import asdict
from pathlib import Path

from foldcast.forecasters.protocol import TrainedMember, Training, Unavailable
from foldcast.keys import file_digest
from foldcast.tasks.base import compute_task


@compute_task
def train_version(folder: Path, member: TrainedMember, training: Training) -> None:
    """Train one version of one member."""
    (weights := folder / "weights").mkdir()
    try:
        result = {"fit": asdict(member.fit(training, weights)), "checksum": file_digest(weights)}
    except Unavailable as reason:
        result = {"unavailable": str(reason)}
    (folder / "result.json").write_text(json.dumps(result, default=str), encoding="utf-8")

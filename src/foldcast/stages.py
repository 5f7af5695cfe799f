"""The stages, in the order that they run."""

from typing import Literal, get_args

Stage = Literal["ingest", "train", "forecast", "label", "stack", "pools", "evaluate", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)

"""Inputs of the forecaster benchmarks: simulated windows, and random weights in the published shapes."""

import json
from datetime import UTC, datetime
from pathlib import Path

import torch

from foldcast.config.forecast import ForecastSettings
from foldcast.forecasters.kronos.checkpoint import save
from foldcast.forecasters.kronos.layers import initialise
from foldcast.forecasters.kronos.predictor import Predictor
from foldcast.forecasters.kronos.shapes import PredictorShape, TokenizerShape
from foldcast.forecasters.kronos.tokenizer import Tokenizer
from foldcast.forecasters.plan import SymbolPlan
from foldcast.forecasters.protocol import Window
from foldcast.market.simulated import simulate

SHAPES = Path(__file__).parents[1] / "tests" / "vectors" / "kronos" / "published_shapes.json"
SYMBOL = "SIM-COIN1"


def windows(count: int, context: int) -> list[Window]:
    january, march, december = (datetime(2023, month, 1, tzinfo=UTC) for month in (1, 3, 12))
    market = simulate(start=january, end=december, symbols=[SYMBOL])
    plan = SymbolPlan(market.history(), SYMBOL, ForecastSettings(start=march))
    return list(plan.batch("benchmark", plan.origins.head(count)).windows(context))


def write_random_weights(folder: Path, *names: str, **changes: int) -> None:
    """Checkpoints such as Kronos-base, in their published shapes but for `changes`."""
    published = json.loads(SHAPES.read_text())
    for name in names:
        config = published[name]["config"] | changes
        model = Tokenizer(TokenizerShape(**config)) if "d_in" in config else Predictor(PredictorShape(**config))
        initialise(model, torch.Generator().manual_seed(0))
        save(model, folder / name)
        (folder / name / "config.json").write_text(json.dumps(config))

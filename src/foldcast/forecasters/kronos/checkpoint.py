"""Models as folders of config.json and model.safetensors, as they are published."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from foldcast.config.base import validate
from foldcast.errors import ModelError
from foldcast.forecasters.dense import best_device
from foldcast.forecasters.kronos.predictor import Predictor
from foldcast.forecasters.kronos.shapes import PredictorShape, TokenizerShape
from foldcast.forecasters.kronos.tokenizer import Tokenizer


@dataclass(frozen=True)
class Kronos:
    tokenizer: Tokenizer
    predictor: Predictor

    @classmethod
    def load(cls, tokenizer: Path, predictor: Path) -> "Kronos":
        model = cls(_load(Tokenizer, TokenizerShape, tokenizer), _load(Predictor, PredictorShape, predictor))
        if len({(part.shape.s1_bits, part.shape.s2_bits) for part in (model.tokenizer, model.predictor)}) > 1:
            raise ModelError(f"{tokenizer} and {predictor} have ids of different sizes: use a pair trained together")
        return model

    @classmethod
    def open(cls, folder: Path) -> "Kronos":
        return cls.load(folder / "tokenizer", folder / "predictor")

    def save(self, folder: Path) -> None:
        save(self.tokenizer, folder / "tokenizer")
        save(self.predictor, folder / "predictor")


def save(model: Tokenizer | Predictor, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(model.shape.model_dump_json(indent=2))
    save_file(model.state_dict(), folder / "model.safetensors")


def read_tensors(file: Path, expected: dict[str, Tensor]) -> dict[str, Tensor]:
    """The file's tensors, which must be exactly those expected, in their sizes."""
    try:
        found = load_file(file)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"cannot read {file} ({error}): restore or download it again") from error
    shared = sorted(found.keys() & expected.keys())
    faults = {
        "missing": sorted(expected.keys() - found.keys()),
        "unexpected": sorted(found.keys() - expected.keys()),
        "wrongly sized": [name for name in shared if found[name].shape != expected[name].shape],
    }
    if listed := [f"{len(names)} {fault} ({', '.join(names[:3])})" for fault, names in faults.items() if names]:
        raise ModelError(f"the tensors of {file} do not match its configuration: {'; '.join(listed)}")
    return found


def _load(kind: type, shape: type, folder: Path) -> nn.Module:
    config = folder / "config.json"
    try:
        model = kind(validate(shape, json.loads(config.read_bytes()), config.name))
    except (OSError, ValueError) as error:
        raise ModelError(f"{folder} is not a Kronos {kind.__name__.lower()}: {error}") from error
    model.load_state_dict(read_tensors(folder / "model.safetensors", model.state_dict()))
    return model.to(best_device())

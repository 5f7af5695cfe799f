"""Chronos-2 from its own library, rearranged to give the same output sooner."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from chronos import Chronos2Pipeline
from chronos.chronos2.layers import AttentionOutput
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.utils.logging import disable_progress_bar

from foldcast.errors import ModelError
from foldcast.forecasters.dense import Dense, best_device, freeze


class LoneAttention(nn.Module):
    """Attention across a group of one series. It can only attend to itself, so four matrices reduce to one."""

    def __init__(self, group: nn.Module) -> None:
        super().__init__()
        self.norm = group.layer_norm
        self.mix = Dense.holding(group.self_attention.o.weight @ group.self_attention.v.weight)

    def forward(self, hidden: Tensor, **_: Any) -> AttentionOutput:
        return AttentionOutput(hidden_states=hidden + self.mix(self.norm(hidden)))


def library_pipeline(folder: Path) -> Chronos2Pipeline:
    disable_progress_bar()
    try:
        pipeline = Chronos2Pipeline.from_pretrained(folder)
    except (OSError, ValueError, RuntimeError, AssertionError, AttributeError, SafetensorError) as error:
        raise ModelError(f"{folder} is not a Chronos-2 checkpoint ({error}): download it again") from error
    pipeline.model.requires_grad_(False).to(best_device())
    return pipeline


@lru_cache(maxsize=1)
def fast_pipeline(folder: Path, single_series: bool, _content: str) -> Chronos2Pipeline:
    pipeline = library_pipeline(folder)
    if single_series:
        for block in pipeline.model.encoder.block:
            block.layer[1] = LoneAttention(block.layer[1])
    for name, layer in list(pipeline.model.named_modules()):
        if type(layer) is nn.Linear:
            pipeline.model.set_submodule(name, Dense.holding(layer.weight, layer.bias))
    freeze(pipeline.model)
    return pipeline

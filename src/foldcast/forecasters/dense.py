"""The linear layer of both foundation models, and the device they run on."""

import platform

import torch
from torch import Tensor, nn

ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Dense(nn.Linear):
    """A linear layer that infers through oneDNN on an x86 CPU.

    PyTorch's default, MKL, runs at half the speed on AMD's AVX-512 cores, and rounds a row differently
    according to how many rows come with it. Weights are left empty, to be loaded or drawn from a seeded generator.
    """

    packed: Tensor | None = None

    def reset_parameters(self) -> None:
        pass

    @classmethod
    def holding(cls, weight: Tensor, bias: Tensor | None = None) -> "Dense":
        layer = cls(weight.shape[1], weight.shape[0], bias=bias is not None)
        layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}), assign=True)
        return layer

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not (ONEDNN and x.is_cpu):
            return super().forward(x)
        weight = self.weight if self.packed is None else self.packed
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, self.bias, "none", [], "")


def freeze(model: nn.Module) -> None:
    """Ready a model for inference alone, with its matrices laid out once in the order that oneDNN reads them."""
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, Dense) and ONEDNN and layer.weight.is_cpu:
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 512)

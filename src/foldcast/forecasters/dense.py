"""The linear layer of both foundation models, and the device they run on."""

import platform
from typing import Any

import torch
from torch import Tensor, nn

ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    """oneDNN's product, which has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed, rows = ctx.saved_tensors, ctx.needs_input_grad, grad.flatten(0, -2)
        return (
            _product(grad, weight.T) if needed[0] else None,
            _product(rows.T, x.flatten(0, -2).T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )


class Dense(nn.Linear):
    """A linear layer that runs through oneDNN on an x86 CPU.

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
        if not (ONEDNN and x.is_cpu):
            return super().forward(x)
        if torch.is_grad_enabled():
            return _Product.apply(x, self.weight, self.bias)
        return _product(x, self.weight if self.packed is None else self.packed, self.bias)


def freeze(model: nn.Module) -> None:
    """Ready a model for inference alone, with its matrices laid out once in the order that oneDNN reads them."""
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, Dense) and ONEDNN and layer.weight.is_cpu:
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 512)

import pytest
import torch
from torch.nn.functional import linear

from foldcast.forecasters.dense import Dense


@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize("shape", [(7, 5), (2, 7, 5), (1, 1, 5)])
def test_outputs_and_gradients_are_those_of_pytorchs_linear_layer(shape, biased):
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(size, generator=generator) for size in (shape, (3, 5), (3,)))
    layer = Dense.holding(weight, bias if biased else None)
    leaves = [x.requires_grad_(), *layer.parameters()]
    ours, theirs = layer(x), linear(*leaves)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (ours, theirs)))

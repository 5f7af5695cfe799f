"""A multilayer perceptron with the layers and training recipe of fastai's default tabular model."""

import math
from itertools import pairwise

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional
from torch.optim.adamw import adamw

from foldcast.config.sweep import NetworkParameters
from foldcast.tabular.table import CHUNK_ROWS, EraTable

MOMENT_ROWS = 50_000


class Network(nn.Module):
    """Normalised inputs, then linear, ReLU and batch normalisation for each layer, then one output."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(sizes[0]))
        self.register_buffer("deviation", torch.ones(sizes[0]))
        self.register_buffer("target_moments", torch.tensor([0.0, 1.0]))
        self.gain, self.shift = nn.Parameter(torch.ones(sizes[0])), nn.Parameter(torch.zeros(sizes[0]))
        self.weights = nn.ParameterList(torch.zeros(outputs, inputs) for inputs, outputs in pairwise([*sizes, 1]))
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in sizes[1:])
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, x: torch.Tensor, dropout: float = 0, generator: torch.Generator | None = None) -> torch.Tensor:
        """`x` holds raw features, in the float type of the first product, and is overwritten."""
        # Scaling the first weights, not the batch, spares the inputs' whole gradient.
        scale, centre = self.gain / self.deviation, self.mean.round()
        product = functional.linear(x.sub_(centre.to(x.dtype)), (self.weights[0] * scale).to(x.dtype))
        x = product + self.weights[0] @ (self.shift - (self.mean - centre) * scale)
        for index, norm in enumerate(self.norms, start=1):
            x = norm(x.relu_())
            if dropout:
                x = x * torch.empty_like(x).bernoulli_(1 - dropout, generator=generator) / (1 - dropout)
            x = functional.linear(x, self.weights[index])
        return (x[:, 0] + self.bias) * self.target_moments[1] + self.target_moments[0]


class _AdamW:
    """Holds the state for torch's functional AdamW. Its optimizer class loads the compiler, which costs a second."""

    def __init__(self, values: list[nn.Parameter], decay: float) -> None:
        self.values, self.decay = values, decay
        self.means, self.squares = ([torch.zeros_like(value) for value in values] for _ in range(2))
        self.steps = [torch.zeros(()) for _ in values]

    @torch.no_grad()
    def step(self, rate: float, momentum: float) -> None:
        gradients = [value.grad for value in self.values]
        settings = {"lr": rate, "beta1": momentum, "beta2": 0.99, "eps": 1e-5, "weight_decay": self.decay}
        plain = {"fused": True, "amsgrad": False, "maximize": False}
        adamw(self.values, gradients, self.means, self.squares, [], self.steps, **settings, **plain)


class Learner:
    """AdamW on squared error under a one-cycle schedule. The only randomness is its own generator."""

    def __init__(self, table: EraTable, parameters: NetworkParameters) -> None:
        self.table, self.parameters = table, parameters
        self.generator = torch.Generator().manual_seed(parameters.seed)
        self.network = _initial_network(table, parameters.layers, self.generator)
        self.batch_size = min(parameters.batch_size, len(table.split.train))
        self.batches = len(table.split.train) // self.batch_size
        self.steps = 0
        undecayed = [value for name, value in self.network.named_parameters() if not name.startswith("weights")]
        self.optimizers = _AdamW(list(self.network.weights), parameters.wd), _AdamW(undecayed, 0.0)

    def train_epoch(self) -> float:
        """One shuffled pass, less the last partial batch. Returns its mean squared error."""
        train = self.table.split.train
        order = train[torch.randperm(len(train), generator=self.generator).numpy()]
        batches = order[: self.batches * self.batch_size].reshape(self.batches, -1)
        inputs = torch.empty(self.batch_size, len(self.table.names), dtype=_training_type())
        self.network.train()
        return sum(self._step(rows, inputs) for rows in batches) / self.batches

    def predict_validation(self) -> np.ndarray:
        return _predict(self.network, self.table, self.table.split.validation)

    def save(self) -> bytes:
        return safetensors.torch.save(self.network.state_dict())

    def _step(self, rows: np.ndarray, inputs: torch.Tensor) -> float:
        inputs.copy_(torch.from_numpy(self.table.features[rows]))
        prediction = self.network(inputs, self.parameters.dropout, self.generator)
        loss = functional.mse_loss(prediction, torch.from_numpy(self.table.target[rows]))
        self.network.zero_grad()
        (loss / self.network.target_moments[1] ** 2).backward()
        rate, momentum = one_cycle(self.steps / (self.batches * self.parameters.epochs))
        for optimizer in self.optimizers:
            optimizer.step(rate * self.parameters.learning_rate, momentum)
        self.steps += 1
        return loss.item()


def predict(saved: bytes, table: EraTable, rows: np.ndarray) -> np.ndarray:
    state = safetensors.torch.load(saved)
    layers = sum(name.startswith("weights") for name in state)
    network = Network([state[f"weights.{index}"].shape[1] for index in range(layers)])
    network.load_state_dict(state)
    return _predict(network, table, rows)


def one_cycle(done: float) -> tuple[float, float]:
    """The share of the peak learning rate, and the momentum, once `done` of the steps are taken."""
    rising = done < 0.25
    height = (1 - math.cos(math.pi * (done / 0.25 if rising else (1 - done) / 0.75))) / 2
    floor = 1 / 25 if rising else 1e-5
    return floor + (1 - floor) * height, 0.95 - 0.1 * height


def _training_type() -> torch.dtype:
    """Bfloat16 holds centred int8 exactly, and multiplies several times as fast where the processor has it."""
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


@torch.no_grad()
def _initial_network(table: EraTable, layers: list[int], generator: torch.Generator) -> Network:
    """The output weights start at zero, so the first prediction is the mean target and not noise."""
    network, train = Network([len(table.names), *layers]), table.split.train
    for weight in list(network.weights)[:-1]:
        nn.init.kaiming_uniform_(weight, a=math.sqrt(5), generator=generator)
    mean, deviation = _moments(table, train[:: len(train) // MOMENT_ROWS + 1])
    network.mean.copy_(mean)
    network.deviation.copy_(deviation.where(deviation > 0, math.inf))  # a constant feature is switched off
    target = table.target[train]
    network.target_moments.copy_(torch.tensor([target.mean(), target.std() or 1.0]))
    return network


def _moments(table: EraTable, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Each feature's mean and deviation, from exact integer sums."""
    sums = np.zeros((2, len(table.names)))
    for chunk in table.chunks(rows):
        sums += chunk.sum(axis=0, dtype=np.int32), np.square(chunk, dtype=np.int16).sum(axis=0, dtype=np.int32)
    mean, square = torch.from_numpy(sums / len(rows))
    return mean, (square - mean**2).sqrt()


@torch.inference_mode()
def _predict(network: Network, table: EraTable, rows: np.ndarray) -> np.ndarray:
    """Reuses its buffers: small results kept between large temporaries fragment the heap."""
    network.eval()
    prediction, inputs = torch.empty(len(rows)), torch.empty(CHUNK_ROWS, len(table.names))
    for part, chunk in zip(prediction.split(CHUNK_ROWS), table.chunks(rows), strict=True):
        part.copy_(network(inputs[: len(chunk)].copy_(torch.from_numpy(chunk))))
    return prediction.numpy()

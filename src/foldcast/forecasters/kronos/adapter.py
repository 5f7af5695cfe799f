"""Event conditioning: a linear event layer and LoRA (Hu et al., arXiv:2106.09685) over a frozen Kronos."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from foldcast.config.members import AdapterSettings
from foldcast.forecasters.dense import Dense
from foldcast.forecasters.events import CHANNELS, FLAGS
from foldcast.forecasters.kronos.checkpoint import Kronos, read_tensors
from foldcast.forecasters.kronos.inputs import Inputs
from foldcast.forecasters.kronos.samples import Samples
from foldcast.forecasters.kronos.training import judge, next_bar_losses, optimise
from foldcast.forecasters.protocol import Fit, Training, Unavailable
from foldcast.forecasters.weights import LOADING
from foldcast.periods import refit_times

FILE, SPLIT = "adapter.safetensors", "fitted_through.txt"
TARGETS = r"transformer\.\d+\.self_attn\.[qv]_proj"  # not the fine head's attention, whose names end alike
FLAG_GAIN, OTHER_GAIN = 4.0, 0.1
MAX_EPOCHS = 20
URGENT_DAYS, URGENT_HOLDOUT_DAYS = 10, 3


class EventLayer(Dense):
    """Starts at zero. Flags are rare and matter much, the rest are always on and matter little: gains even that out."""

    def __init__(self, width: int) -> None:
        super().__init__(len(CHANNELS), width)
        self.register_buffer("gain", torch.from_numpy(np.where(FLAGS, FLAG_GAIN, OTHER_GAIN)).float())
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, events: Tensor) -> Tensor:
        return super().forward(events * self.gain)


def attach(model: Kronos, settings: AdapterSettings, seed: int = 0) -> Kronos:
    """Freeze `model` and give it an adapter that changes nothing yet."""
    with LOADING:
        from peft import LoraConfig, inject_adapter_in_model

    predictor, generator = model.predictor, torch.Generator().manual_seed(seed)
    inject_adapter_in_model(LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=TARGETS), predictor)
    predictor.event_layer = EventLayer(predictor.shape.d_model).to(predictor.norm.weight.device)
    for name, tensor in trainable(model).items():
        if "lora_A" in name:  # drawn again: peft draws from the global generator, which threads share
            tensor.copy_(torch.randn(tensor.shape, generator=generator) * tensor.shape[1] ** -0.5)
    return model


def trainable(model: Kronos) -> dict[str, Tensor]:
    return {name: value.detach() for name, value in model.predictor.named_parameters() if value.requires_grad}


def restore(model: Kronos, folder: Path) -> Kronos:
    """Set the attached adapter to the one saved in `folder`."""
    model.predictor.load_state_dict(read_tensors(folder / FILE, trainable(model)), strict=False)
    return model


def merge(model: Kronos) -> Kronos:
    """Fold LoRA into the base's matrices, so that it costs nothing at inference."""
    for name, layer in list(model.predictor.named_modules()):
        if hasattr(layer, "base_layer"):
            layer.merge()
            model.predictor.set_submodule(name, layer.base_layer)
    return model


def fit_adapter(
    base: Kronos,
    incumbent: Callable[[Path], Kronos],
    inputs: Inputs,
    settings: AdapterSettings,
    training: Training,
    folder: Path,
) -> Fit:
    """Fine-tune one class's adapter on its recent bars, starting from the adapter in force."""
    samples, random = _samples(training, inputs, settings), np.random.default_rng(training.seed)
    model, steps, rate = attach(base, settings, training.seed), settings.steps, settings.learning_rate
    if training.incumbent is not None:
        model, steps, rate = restore(model, training.incumbent), settings.refit_steps, rate / 3
    scored = samples.context if inputs.causal else 1
    steps = min(steps, 1 + MAX_EPOCHS * len(samples.training) // (settings.batch * scored))
    optimise(
        model.predictor,
        lambda _: next_bar_losses(model, samples, samples.draw(random, settings.batch), mirror=True),
        steps,
        rate,
    )
    folder.mkdir(parents=True, exist_ok=True)
    save_file(trainable(model), folder / FILE)
    (folder / SPLIT).write_text(str(samples.split), encoding="utf-8")
    rival = None if training.incumbent is None else incumbent(training.incumbent)
    return judge(merge(model), rival, samples, settings.holdout_windows)


def _unseen_days(training: Training) -> int:
    """Days since the last bar that the version in force was fitted to: earlier ones would flatter it."""
    if training.incumbent is None:
        return timedelta.max.days
    fitted = datetime.fromisoformat((training.incumbent / SPLIT).read_text(encoding="utf-8")).replace(tzinfo=UTC)
    return max((training.history.as_of - fitted).days - 1, 1)


def _samples(training: Training, inputs: Inputs, settings: AdapterSettings) -> Samples:
    """A refit between scheduled ones answers a change of the last few days, which the usual holdout would hide."""
    history = training.history
    if history.releases.is_empty():
        raise Unavailable("there is no release calendar: set data.calendar in foldcast.toml")
    symbols = history.symbols(training.asset_class)
    scheduled = refit_times(history.as_of - timedelta(days=1), history.as_of, settings.refit)
    urgent = training.incumbent is not None and history.as_of not in scheduled[1:]
    holdout_days = min(URGENT_HOLDOUT_DAYS if urgent else settings.holdout_days, _unseen_days(training))
    samples = Samples(history, symbols, inputs, holdout_days, settings.train_days, settings.event_weight)
    if urgent:
        samples.favour_recent(URGENT_DAYS)
    if not samples.has_releases:
        raise Unavailable("the calendar has no FOMC, CPI, NFP, GDP, PCE or earnings release among the training bars")
    return samples

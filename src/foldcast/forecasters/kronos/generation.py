"""Sampled paths. All paths of a window share one pass over its context, and each step reads caches."""

from dataclasses import dataclass

import torch
from torch import Tensor

from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.layers import Memory
from foldcast.forecasters.kronos.sampling import Filter, draw


@dataclass(frozen=True)
class Paths:
    ids: Tensor  # [window, path, step, 2]
    bars: Tensor  # [window, path, step, column], normalised as the input was
    anchor: Tensor  # [window, path or 1, column]: the last bar of the context, as the tokenizer gives it back


class Sampler:
    """`close` is the input column by which coarse ids are ordered for stratified draws."""

    def __init__(self, model: Kronos, close: int, limit: int, keep: Filter | None = None) -> None:
        self.tokenizer, self.predictor = model.tokenizer, model.predictor
        self.limit, self.keep = limit, keep or Filter()
        self.device = self.tokenizer.head.weight.device
        with torch.inference_mode():
            every = torch.arange(2**self.tokenizer.shape.s1_bits, device=self.device)
            self.order = self.tokenizer.decode_coarse(every[:, None])[:, 0, close].argsort(stable=True)

    @torch.inference_mode()
    def generate(self, bars: Tensor, stamps: Tensor, uniforms: Tensor, events: Tensor | None = None) -> Paths:
        """`bars` is [window, position, column] and `uniforms` [window, path, step, 2].

        `stamps` and `events` have a row for each bar of the context and for each step but the last.
        """
        ids = self.tokenizer.encode(bars)
        conditions = self.predictor.conditions(stamps, events)
        fits = bars.shape[1] + uniforms.shape[2] <= self.limit
        return (self._cached if fits else self._sliding)(ids, conditions, uniforms)

    def _cached(self, context: Tensor, conditions: Tensor, uniforms: Tensor) -> Paths:
        length, memory = context.shape[1], Memory(uniforms.shape[2])
        anchor = self.tokenizer.decode(context, memory)[:, -1:]
        ids = [self._next(context, conditions[:, :length], uniforms[:, :, 0], memory)]
        for step in range(1, uniforms.shape[2]):
            ids.append(self._next(ids[-1], conditions[:, length + step - 1, None], uniforms[:, :, step], memory))
        bars = [self.tokenizer.decode(pair, memory) for pair in ids]
        return Paths(torch.stack(ids, 2), torch.stack(bars, 2), anchor)

    def _sliding(self, context: Tensor, conditions: Tensor, uniforms: Tensor) -> Paths:
        """Once the oldest bar drops out every state changes, so each path takes a full pass at each step."""
        windows, paths, steps, _ = uniforms.shape
        ids, conditions = context.repeat_interleave(paths, 0), conditions.repeat_interleave(paths, 0)
        for chances in uniforms.flatten(0, 1).split(1, dim=1):
            seen = slice(max(0, ids.shape[1] - self.limit), ids.shape[1])
            ids = torch.cat([ids, self._next(ids[:, seen], conditions[:, seen], chances, Memory(0))], 1)
        bars = self.tokenizer.decode(ids[:, -max(self.limit, steps + 1) :]).unflatten(0, (windows, paths))
        return Paths(ids[:, -steps:].unflatten(0, (windows, paths)), bars[:, :, -steps:], bars[:, :, -steps - 1])

    def _next(self, ids: Tensor, conditions: Tensor, uniforms: Tensor, memory: Memory) -> Tensor:
        """[window, path, 2]: the ids that follow a context, or that follow each path's last ids."""
        started = self.predictor.dep_layer.cross_attn in memory
        hidden = self.predictor(ids, conditions, memory)
        logits = self.predictor.coarse_logits(hidden if started else hidden[:, -1:])
        coarse = self.order[draw(self.keep.probabilities(logits[..., self.order]), uniforms[..., 0])]
        fine = draw(self.keep.probabilities(self.predictor.next_fine_logits(hidden, coarse, memory)), uniforms[..., 1])
        return torch.stack([coarse, fine], -1)

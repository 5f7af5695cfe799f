"""The distribution of the next bar's coarse id, then of its fine id given the coarse one."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from foldcast.forecasters.dense import Dense
from foldcast.forecasters.kronos.layers import Attention, Memory, blocks, norm, table, through
from foldcast.forecasters.kronos.shapes import PredictorShape

TIME_ROWS = {"minute": 60, "hour": 24, "weekday": 7, "day": 32, "month": 13}
FINE_HEADS = 4


class Predictor(nn.Module):
    def __init__(self, shape: PredictorShape) -> None:
        super().__init__()
        self.shape = shape
        width, coarse, fine = shape.d_model, 2**shape.s1_bits, 2**shape.s2_bits
        self.embedding = nn.ModuleDict(
            {"emb_s1": table(coarse, width), "emb_s2": table(fine, width), "fusion_proj": Dense(2 * width, width)}
        )
        self.time_emb = nn.ModuleDict({f"{unit}_embed": self._time_table(rows) for unit, rows in TIME_ROWS.items()})
        self.transformer = blocks(shape.n_layers, width, shape.n_heads, shape.ff_dim)
        self.norm = norm(width)
        self.dep_layer = nn.ModuleDict({"cross_attn": Attention(width, FINE_HEADS), "norm": norm(width)})
        self.head = nn.ModuleDict({"proj_s1": Dense(width, coarse), "proj_s2": Dense(width, fine)})
        self.event_layer: nn.Module | None = None

    def conditions(self, stamps: Tensor, events: Tensor | None = None) -> Tensor:
        """What each position adds to its ids' embedding: its five time rows and, with an adapter, its events."""
        rows = sum(embed(stamps[..., column]) for column, embed in enumerate(self.time_emb.values()))
        return rows if events is None or self.event_layer is None else rows + self.event_layer(events)

    def forward(self, ids: Tensor, conditions: Tensor, memory: Memory | None = None) -> Tensor:
        """The hidden state of each position."""
        pair = torch.cat([self.embedding.emb_s1(ids[..., 0]), self.embedding.emb_s2(ids[..., 1])], -1)
        x = self.embedding.fusion_proj(pair * self.shape.d_model**0.5) + conditions
        return self.norm(through(self.transformer, x, memory))

    def coarse_logits(self, hidden: Tensor) -> Tensor:
        return self.head.proj_s1(hidden)

    def fine_logits(self, hidden: Tensor, coarse: Tensor, rotary: bool = False) -> Tensor:
        """At every position, causally in any mode. The authors train with `rotary`, but generate without."""
        attention = self.dep_layer.cross_attn
        queries, keys, values = attention.project(self.embedding.emb_s1(coarse), hidden)
        if rotary:
            positions = torch.arange(hidden.shape[1], device=hidden.device)
            queries, keys = attention.rotary(queries, positions), attention.rotary(keys, positions)
        return self._fine(hidden, scaled_dot_product_attention(queries, keys, values, is_causal=True))

    def next_fine_logits(self, hidden: Tensor, coarse: Tensor, memory: Memory) -> Tensor:
        """For each path's coarse id, given the hidden states that `memory` has not yet seen."""
        attention = self.dep_layer.cross_attn
        newest = hidden if attention in memory else hidden[:, -1:]
        queries, keys, values = attention.project(self.embedding.emb_s1(coarse), hidden)
        attention.remember(keys, values, memory)
        return self._fine(newest, memory[attention].attend(queries))

    def losses(self, ids: Tensor, conditions: Tensor, rotary: bool = False) -> Tensor:
        """[window, position]: the cross-entropy of each id pair but the first."""
        hidden, (coarse, fine) = self(ids[:, :-1], conditions), ids[:, 1:].unbind(-1)
        pairs = (self.coarse_logits(hidden), coarse), (self.fine_logits(hidden, coarse, rotary), fine)
        both = sum(cross_entropy(logits.flatten(0, 1), true.flatten(), reduction="none") for logits, true in pairs)
        return torch.reshape(both / 2, coarse.shape)

    def _fine(self, hidden: Tensor, heads: Tensor) -> Tensor:
        return self.head.proj_s2(self.dep_layer.norm(hidden + self.dep_layer.cross_attn.join(heads)))

    def _time_table(self, rows: int) -> nn.Module:
        """Fixed sinusoids are stored like learned rows, one level down."""
        rows_of = table(rows, self.shape.d_model)
        return rows_of if self.shape.learn_te else nn.Sequential(OrderedDict(emb=rows_of.requires_grad_(False)))

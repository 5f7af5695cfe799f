"""What the tokenizer and the predictor share. Attribute names are those of the published tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from foldcast.forecasters.dense import Dense


def norm(width: int) -> nn.Module:
    return nn.RMSNorm(width, eps=1e-5)


def table(rows: int, width: int) -> nn.Module:
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


def initialise(model: nn.Module, generator: torch.Generator) -> None:
    """Fresh weights that depend on `generator` alone."""
    for layer in model.modules():
        if isinstance(layer, nn.Embedding):
            nn.init.normal_(layer.weight, std=layer.embedding_dim**-0.5, generator=generator)
        elif isinstance(layer, Dense):
            nn.init.xavier_normal_(layer.weight, generator=generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class Rotary(nn.Module):
    """Rotates component i of each head with component i + size / 2."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("inv_freq", 1 / 10000 ** (torch.arange(0, size, 2) / size))

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        angles = positions[:, None] * self.inv_freq
        cos, sin = angles.cos(), angles.sin()
        return x * torch.cat([cos, cos], -1) + x.roll(len(self.inv_freq), -1) * torch.cat([-sin, sin], -1)


class Cache:
    """Keys and values of one attention: the context's, held once for all paths, then each path's own."""

    def __init__(self, keys: Tensor, values: Tensor, room: int) -> None:
        self.keys, self.values = keys.contiguous(), values.contiguous()  # [window, head, position, size]
        self.room, self.steps = room, 0

    def __len__(self) -> int:
        return self.keys.shape[2] + self.steps

    def append(self, keys: Tensor, values: Tensor) -> None:
        """Add one position to each path, from [window, head, path, size]."""
        if not self.steps:
            self.own = keys.new_empty(2, self.room, *keys.mT.shape)  # paths last: products vectorise across them
        self.own[0, self.steps], self.own[1, self.steps] = keys.mT, values.mT
        self.steps += 1

    def attend(self, queries: Tensor) -> Tensor:
        """One query for each path, [window, head, path, size], over the context and that path's own past."""
        if not self.steps:
            return scaled_dot_product_attention(queries, self.keys, self.values)
        queries = queries.mT.contiguous() * queries.shape[-1] ** -0.5
        keys, values = self.own[:, : self.steps]
        own_scores = (keys * queries).sum(-2).permute(1, 2, 0, 3)
        weights = torch.cat([self.keys @ queries, own_scores], 2).softmax(2)  # [window, head, position, path]
        mixed = self.values.mT @ weights[:, :, : -self.steps]
        for step, value in enumerate(values, self.keys.shape[2]):
            mixed.addcmul_(value, weights[:, :, step, None])
        return mixed.mT


class Memory(dict[nn.Module, Cache]):
    """The caches of one generation, which keeps the model itself free of state.

    The first pass with a memory reads [window, position, width]; later ones read [window, path, width].
    """

    def __init__(self, room: int) -> None:
        super().__init__()
        self.room = room


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (Dense(width, width) for _ in range(4))
        self.rotary = Rotary(width // heads)

    def forward(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        """Causal, rotary self-attention."""
        cache = None if memory is None else memory.get(self)
        first, count = (0, x.shape[1]) if cache is None else (len(cache), 1)
        positions = torch.arange(first, first + count, device=x.device)
        queries, keys, values = self.project(x, x)
        queries, keys = self.rotary(queries, positions), self.rotary(keys, positions)
        if memory is not None:
            self.remember(keys, values, memory)
        if cache is None:
            return self.join(scaled_dot_product_attention(queries, keys, values, is_causal=True))
        return self.join(cache.attend(queries))

    def project(self, asking: Tensor, source: Tensor) -> list[Tensor]:
        """Queries, keys and values, each [window, head, position, size]."""
        parts = self.q_proj(asking), self.k_proj(source), self.v_proj(source)
        return [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]

    def remember(self, keys: Tensor, values: Tensor, memory: Memory) -> None:
        if self in memory:
            memory[self].append(keys, values)
        else:
            memory[self] = Cache(keys, values, memory.room)

    def join(self, heads: Tensor) -> Tensor:
        return self.out_proj(heads.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.w1, self.w3 = Dense(width, inner, bias=False), Dense(width, inner, bias=False)
        self.w2 = Dense(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.w2(silu(self.w1(x)) * self.w3(x))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.norm1, self.self_attn = norm(width), Attention(width, heads)
        self.norm2, self.ffn = norm(width), FeedForward(width, inner)

    def forward(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        x = x + self.self_attn(self.norm1(x), memory)
        return x + self.ffn(self.norm2(x))


def blocks(count: int, width: int, heads: int, inner: int) -> nn.ModuleList:
    return nn.ModuleList(Block(width, heads, inner) for _ in range(count))


def through(stack: Iterable[Block], x: Tensor, memory: Memory | None = None) -> Tensor:
    for block in stack:
        x = block(x, memory)
    return x

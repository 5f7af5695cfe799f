"""Bars to a coarse and a fine id each, and back, by binary spherical quantisation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize

from foldcast.forecasters.dense import Dense
from foldcast.forecasters.kronos.layers import Memory, blocks, through
from foldcast.forecasters.kronos.shapes import TokenizerShape


class Tokenizer(nn.Module):
    def __init__(self, shape: TokenizerShape) -> None:
        super().__init__()
        self.shape, self.bits = shape, shape.s1_bits + shape.s2_bits
        width = shape.d_model
        self.embed, self.head = Dense(shape.d_in, width), Dense(width, shape.d_in)
        self.encoder = blocks(shape.n_enc_layers - 1, width, shape.n_heads, shape.ff_dim)
        self.decoder = blocks(shape.n_dec_layers - 1, width, shape.n_heads, shape.ff_dim)
        self.quant_embed = Dense(width, self.bits)
        self.post_quant_embed_pre, self.post_quant_embed = Dense(shape.s1_bits, width), Dense(self.bits, width)
        self.tokenizer = nn.ModuleDict({"bsq": nn.Module()})  # two buffers that checkpoints hold and nothing reads
        for name, count in (("basis", self.bits), ("group_basis", shape.group_size)):
            self.tokenizer.bsq.register_buffer(name, 2 ** torch.arange(count).flip(0))

    def latent(self, bars: Tensor) -> Tensor:
        return normalize(self.quant_embed(through(self.encoder, self.embed(bars))), dim=-1)

    def encode(self, bars: Tensor) -> Tensor:
        """[..., 2]: coarse and fine ids. The latent's first component is the least significant bit."""
        halves = (self.latent(bars) > 0).split([self.shape.s1_bits, self.shape.s2_bits], -1)
        return torch.stack([(bits << torch.arange(bits.shape[-1], device=bits.device)).sum(-1) for bits in halves], -1)

    def decode(self, ids: Tensor, memory: Memory | None = None) -> Tensor:
        halves = self._code(ids[..., 0], self.shape.s1_bits), self._code(ids[..., 1], self.shape.s2_bits)
        return self._bars(self.post_quant_embed(torch.cat(halves, -1)), memory)

    def decode_coarse(self, coarse: Tensor) -> Tensor:
        return self._bars(self.post_quant_embed_pre(self._code(coarse, self.shape.s1_bits)))

    def loss(self, bars: Tensor) -> Tensor:
        latent = self.latent(bars)
        code = (latent + (torch.where(latent > 0, 1.0, -1.0) - latent).detach()) * self.bits**-0.5
        coarse = self._bars(self.post_quant_embed_pre(code[..., : self.shape.s1_bits]))
        full = self._bars(self.post_quant_embed(code))
        return (mse_loss(coarse, bars) + mse_loss(full, bars) + self.quantiser_loss(latent)) / 2

    def quantiser_loss(self, latent: Tensor) -> Tensor:
        """Commit to the nearest code, be sure of each bar's bits, and use all codes."""
        latent, scale, shape = latent.flatten(0, -2), self.bits**-0.5, self.shape
        commitment = (torch.where(latent > 0, scale, -scale) - latent).square().sum(-1).mean()
        chances = torch.sigmoid(-4 * scale * latent)
        entropy = shape.gamma0 * _entropy(chances).mean() - shape.gamma * _entropy(chances.mean(0))
        return shape.beta * commitment + shape.zeta * entropy

    def _code(self, ids: Tensor, bits: int) -> Tensor:
        return ((ids[..., None] >> torch.arange(bits, device=ids.device) & 1) * 2 - 1) * self.bits**-0.5

    def _bars(self, embedded: Tensor, memory: Memory | None = None) -> Tensor:
        return self.head(through(self.decoder, embedded, memory))


def _entropy(p: Tensor) -> Tensor:
    return -(p * (p + 1e-8).log() + (1 - p) * (1 - p + 1e-8).log()).sum(-1)

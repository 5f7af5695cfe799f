"""From logits and seeds to ids, and from paths to quantiles."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foldcast.errors import ConfigError
from foldcast.forecasters.protocol import LEVELS

MIN_PATHS = 10


@dataclass(frozen=True)
class Filter:
    """The defaults leave the distribution whole, as quantiles need. `top_k` overrides `top_p`; 1 is greedy."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def probabilities(self, logits: Tensor) -> Tensor:
        logits = logits / self.temperature
        if self.top_k:
            least = logits.topk(min(self.top_k, logits.shape[-1])).values[..., -1:]
            logits = logits.masked_fill(logits < least, -torch.inf)
        elif self.top_p < 1:
            falling, order = logits.softmax(-1).sort(descending=True)
            beyond = falling.cumsum(-1) - falling > self.top_p
            logits = logits.masked_fill(beyond.scatter(-1, order, beyond), -torch.inf)
        return logits.softmax(-1)


def draw(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Invert the distributions [window, path or 1, id] at `uniforms` [window, path], which lie in (0, 1]."""
    mass = probabilities.cumsum(-1).expand(*uniforms.shape, -1).contiguous()
    return torch.searchsorted(mass, uniforms[..., None] * mass[..., -1:])[..., 0].clamp(max=mass.shape[-1] - 1)


def stratified_uniforms(seed: int, paths: int, steps: int) -> np.ndarray:
    """[path, step, 2], for the coarse and the fine id.

    Along a path they are as good as independent. Across paths, each step and the sum of all steps are spread
    evenly. With coarse ids ordered by their close, few paths then give quantiles as steady as many would.
    """
    random = np.random.default_rng(seed)
    scores = random.standard_normal((paths, steps, 2))
    evenly = torch.special.ndtri(torch.from_numpy((np.arange(paths) + random.uniform(1e-9, 1, paths)) / paths))
    scores[..., 0] += evenly.numpy()[:, None] / steps**0.5 - scores[..., 0].mean(1, keepdims=True)
    ranks = scores.argsort(0).argsort(0)
    return ((ranks + 1 - random.random(scores.shape)) / paths).astype(np.float32)


def path_quantiles(outcomes: np.ndarray, even: bool = False) -> np.ndarray:
    """[..., 3] from [path, ...], at the ranks that leave a new draw an 80% chance to fall in the band.

    Those are q (paths + 1) for independent paths, and q paths + 1/2 for ones that are spread evenly.
    """
    if len(outcomes) < MIN_PATHS:
        raise ConfigError(f"p10 and p90 need at least {MIN_PATHS} paths, not {len(outcomes)}")
    return np.moveaxis(np.quantile(outcomes, LEVELS, axis=0, method="hazen" if even else "weibull"), 0, -1)

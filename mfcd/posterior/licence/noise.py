"""Seeded random tensors on one device."""

import numpy as np
import torch
from torch import Tensor


class Noise:
    """A stream of its own for each seed and purpose; torch's global one is left alone."""

    def __init__(self, seed: int, purpose: int = 0, device: str | torch.device = "cpu") -> None:
        self.device = device
        word = np.random.SeedSequence([seed, purpose]).generate_state(1)[0]
        self._generator = torch.Generator(device).manual_seed(int(word))

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def logistic(self, *shape: int) -> Tensor:
        return torch.logit(self.uniform(*shape), eps=1e-7)

    def below(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self._generator, device=self.device)

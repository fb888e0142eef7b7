"""The Gaussian chain φ_1 → … → φ_M over the fidelities' parameters: prior, posterior and KL.

The paper writes q forwards, q(φ_m | φ_{m−1}) = N(c φ_{m−1} + d, σ²). The same family is held here
backwards, from the real system down:

    φ_M ~ N(μ_M, s_M²),    φ_m | φ_{m+1} ~ N(μ_m + g_m (φ_{m+1} − μ_{m+1}), s_m²).

Acquisition needs exactly these conditionals, and the real system, which has most of the data, gets
parameters of its own. Everything is elementwise over the D entries of φ.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Prior(NamedTuple):
    """The Gaussian part of the prior, backwards. Its means are zero."""

    gain: Tensor  # (M, D); zero at the top
    std: Tensor  # (M, D)

    @staticmethod
    def from_links(slope: float, link_std: Tensor) -> "Prior":
        """Reverse φ_1 ~ N(0, I), φ_{m+1} ~ N(slope · φ_m, link_std[m]²); `link_std` is (M−1, D)."""
        variance = link_std.new_ones(link_std.shape[1])
        gains, stds = [], []
        for link in link_std:
            above = slope**2 * variance + link**2
            gains.append(slope * variance / above)
            stds.append(link * (variance / above).sqrt())
            variance = above
        return Prior(
            torch.stack([*gains, torch.zeros_like(variance)]), torch.stack([*stds, variance.sqrt()])
        )


class Chain:
    """q, from its parameters Ψ (..., 3, M, D), which say how it departs from the prior: a shift of
    each conditional's mean, the logarithm of its relative width, and an addition to its gain."""

    def __init__(self, prior: Prior, psi: Tensor) -> None:
        self.prior = prior
        self.shift, self.log_width, self.extra_gain = psi.unbind(-3)
        self.std = prior.std * self.log_width.exp()
        self.gain = prior.gain + self.extra_gain

    def draw(self, noise: Tensor) -> Tensor:
        """φ (..., M, D) from standard normal `noise`. Draws that share the top level's noise share
        φ_M, and their other levels then follow q(φ_m | φ_M)."""
        return _descend(self.shift, self.prior.gain) + _descend(self.std * noise, self.gain)

    def kl(self) -> Tensor:
        """KL(q ‖ prior) (...), as the sum of each conditional's expected divergence."""
        variance = _descend(self.std.square(), self.gain.square())
        above = torch.nn.functional.pad(variance[..., 1:, :], (0, 0, 0, 1))
        error = self.std.square() + self.shift.square() + self.extra_gain.square() * above
        return (0.5 * error / self.prior.std.square() - self.log_width - 0.5).sum((-2, -1))


def _descend(own: Tensor, gain: Tensor) -> Tensor:
    """x_M = own_M, x_m = own_m + gain_m · x_{m+1}, along the axis before the last."""
    levels, gains = list(own.unbind(-2)), gain.unbind(-2)
    for m in reversed(range(len(levels) - 1)):
        levels[m] = torch.addcmul(levels[m], gains[m], levels[m + 1])
    return torch.stack(levels, -2)

"""The readable backend, in float64 torch. It defines what the native ones compute.

Shapes: P particles, d variables, N outcomes, K parents and H units (both padded).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mfcd.kernels import noise
from mfcd.kernels.layout import RELU, UNMEASURED_STD, Designs, Layout

_CHUNK = 1 << 22  # numbers in one intermediate array


class Mechanisms:
    """One level's families, padded with zeros to a common size and laid out (P, d, ...)."""

    def __init__(self, layout: Layout, level: int) -> None:
        family = layout.families[layout.index[level]]
        k, hidden = family["parent_count"][..., None], family["unit_count"][..., None]
        inputs, units = np.arange(1 + k.max()), np.arange(hidden.max())
        has_input, has_unit = inputs <= k, units < hidden

        def read(source: np.ndarray, field: str, at: np.ndarray, used: np.ndarray) -> Tensor:
            first = family[field].reshape(family.shape + (1,) * (used.ndim - 2))
            used = used & (first >= 0)
            padded = np.zeros(used.shape)
            padded[used] = source[np.broadcast_to(first + at, used.shape)[used]]
            return torch.from_numpy(padded)

        self.parents = read(layout.parents, "parents", inputs[:-1], has_input[..., 1:]).long()
        self.units = read(  # (P, d, H, 1 + K)
            layout.numbers,
            "units",
            units[:, None] * (1 + k[..., None]) + inputs,
            has_unit[..., None] & has_input[..., None, :],
        )
        feature = np.concatenate([inputs + 0 * k, 1 + k + units], axis=2)  # (P, d, 1 + K + H)
        used = np.concatenate([has_input, has_unit], axis=2)
        self.coefficients = read(layout.numbers, "coefficients", feature, used)
        self.spread = None
        if (family["spread"] >= 0).any():
            at = feature[..., None] * (1 + k + hidden)[..., None] + feature[..., None, :]
            self.spread = read(layout.numbers, "spread", at, used[..., None] & used[..., None, :])
            self.spread.tril_()
        self.relu = torch.from_numpy(family["activation"] == RELU)[:, None, :, None]
        self.noise_var = torch.from_numpy(family["noise_std"].astype(np.float64))[:, None] ** 2

    def _inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[1, parents] (P, N, d, 1 + K) and units' inputs (P, N, d, H), for x (P or 1, N, d)."""
        parents = torch.take_along_dim(x[:, :, None], self.parents[:, None], dim=3)
        inputs = torch.nn.functional.pad(parents, (1, 0), value=1.0)
        return inputs, torch.einsum("pnjk,pjhk->pnjh", inputs, self.units)

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each variable's mean and variance given its parents' values in x, both (P, N, d)."""
        inputs, z = self._inputs(x)
        units = torch.where(self.relu, z.relu(), (z + (z * z + 1).sqrt()) / 2)
        features = torch.cat([inputs, units], dim=3)
        mean = torch.einsum("pnjf,pjf->pnj", features, self.coefficients)
        if self.spread is None:
            return mean, self.noise_var.expand_as(mean)
        doubt = torch.einsum("pnjf,pjgf->pnjg", features, self.spread)
        return mean, self.noise_var + doubt.square().sum(3)

    def jacobian(self, x: Tensor) -> Tensor:
        """(P, effect, cause) the means' derivatives, averaged over the outcomes in x."""
        inputs, z = self._inputs(x)
        gain = torch.where(self.relu, z > 0, (1 + z / (z * z + 1).sqrt()) / 2).mean(1)
        direct, outer = self.coefficients.tensor_split([inputs.shape[3]], dim=2)
        slopes = (direct + torch.einsum("pjh,pjhk->pjk", gain * outer, self.units))[..., 1:]
        count, d, _ = slopes.shape
        return slopes.new_zeros(count, d, d).scatter_add(2, self.parents, slopes)

    def chunks(self, outcomes: int) -> Iterator[slice]:
        size = max(1, _CHUNK // self.coefficients.numel())
        return (slice(first, first + size) for first in range(0, outcomes, size))


@dataclass(frozen=True)
class Experiment:
    """One design, as all particles see it."""

    mechanisms: Mechanisms
    free: Tensor  # (d,) false where the variable is set
    values: Tensor  # (d,) of the set variables
    reading_std: Tensor  # (d,) zero for the set variables
    noisy: bool  # whether the level has any reading noise

    def simulate(self, structural: Tensor) -> Tensor:
        """(P, N, d) outcomes. Each sweep settles one more generation of every graph."""
        x = torch.zeros_like(structural)
        for _ in range(len(self.free)):
            mean, variance = self.mechanisms.moments(x)
            x, previous = (
                torch.where(self.free, mean + variance.sqrt() * structural, self.values),
                x,
            )
            if torch.equal(x, previous):
                break
        return x

    def read(self, x: Tensor, reading: Tensor) -> Tensor:
        """What the instrument shows. A variable that it does not measure reads zero."""
        return torch.where(self.reading_std.isinf(), 0.0, x + self.reading_std * reading)

    def linearise(self, probes: Tensor) -> tuple[Tensor, Tensor]:
        """The mean (P, 1, d) and Cholesky factor (P, d, d) of the residuals y − f(y) of readings.

        With errors e = y − x, a residual is structural noise + (I − J) e − remainder, where the
        remainder f(y) − f(x) − J e is zero for linear mechanisms. J, the structural variance and
        the remainder's moments are averages over the particle's own outcomes at fixed `probes`.
        """
        count, d, _ = self.mechanisms.parents.shape
        structural, reading = probes.mT[:, None].expand(2, count, -1, d)
        x = self.simulate(structural)
        y = self.read(x, reading)
        mean, variance = self.mechanisms.moments(x)
        jacobian = self.mechanisms.jacobian(y) * self.free[:, None]
        remainder = (self.mechanisms.moments(y)[0] - mean - (y - x) @ jacobian.mT) * self.free
        diagonal = torch.where(self.free, variance.mean(1) + remainder.var(1, correction=0), 1.0)
        std = self.reading_std.nan_to_num(posinf=UNMEASURED_STD)
        mixing = (torch.eye(d) - jacobian) * std
        covariance = torch.diag_embed(diagonal) + mixing @ mixing.mT
        return -remainder.mean(1, keepdim=True), torch.linalg.cholesky_ex(covariance).L

    def log_density(self, y: Tensor, linearised: tuple[Tensor, Tensor] | None) -> Tensor:
        """(P, N) for readings y (N, d), up to a constant that all particles share."""
        if linearised is None:
            return _exact_log_density(self.mechanisms, y, self.free)
        center, factor = linearised
        residual = (y - self.mechanisms.moments(y[None])[0] - center) * self.free
        white = torch.linalg.solve_triangular(factor, residual.mT, upper=False)
        return -white.square().sum(1) / 2 - factor.diagonal(dim1=1, dim2=2).log().sum(1)[:, None]


def log_likelihood(layout: Layout, x: np.ndarray, intervened: np.ndarray) -> np.ndarray:
    mechanisms = Mechanisms(layout, -1)
    rows, free = torch.from_numpy(x.astype(np.float64)), torch.from_numpy(~intervened)
    result = np.empty((layout.index.shape[1], len(x)), np.float32)
    for chunk in mechanisms.chunks(len(x)):
        result[:, chunk] = _exact_log_density(mechanisms, rows[chunk], free[chunk]).numpy()
    return result


def simulate(layout: Layout, designs: Designs, samples: int, seed: int) -> np.ndarray:
    """(C, P, samples, d) outcomes, without reading noise."""
    _, count, d = layout.index.shape
    structural = torch.from_numpy(noise.normals(seed, (count, samples, d))[0])
    outcomes = [each.simulate(structural).numpy() for each in _experiments(layout, designs)]
    return np.reshape(outcomes, (len(designs), count, samples, d))


def information(
    layout: Layout, designs: Designs, given: Designs, samples: int, seed: int, repeats: int
) -> np.ndarray:
    earlier = list(_experiments(layout, given))
    return np.array(
        [
            _joint_information(layout, [*earlier, candidate], samples, seed, repeats)
            for candidate in _experiments(layout, designs)
        ]
    )


def _joint_information(
    layout: Layout, batch: list[Experiment], samples: int, seed: int, repeats: int
) -> float:
    """E[log p(readings | own group) − log p(readings)], over `samples` draws from each particle."""
    _, count, d = layout.index.shape
    probes = torch.from_numpy(layout.probes.astype(np.float64))
    readings = []
    for slot, experiment in enumerate(batch):
        linearised = experiment.linearise(probes) if experiment.noisy else None
        for repeat in range(repeats):
            draws = torch.from_numpy(noise.normals(seed, (count, samples, d), slot, repeat))
            y = experiment.read(experiment.simulate(draws[0]), draws[1])
            readings.append((experiment, y.reshape(-1, d), linearised))

    weights = torch.from_numpy(layout.weights)
    group_weights = weights.reshape(-1, layout.group_size).sum(1)
    owner = torch.arange(count).repeat_interleave(samples)
    total = 0.0
    for chunk in batch[-1].mechanisms.chunks(count * samples):
        joint = weights.log()[:, None] + sum(  # (P, N)
            experiment.log_density(y[chunk], linearised) for experiment, y, linearised in readings
        )
        by_group = joint.reshape(len(group_weights), layout.group_size, -1).logsumexp(1)
        group = owner[chunk] // layout.group_size
        own = by_group.gather(0, group[None])[0] - group_weights[group].log()
        total += float(weights[owner[chunk]] @ (own - by_group.logsumexp(0)))
    return total / samples


def _exact_log_density(mechanisms: Mechanisms, x: Tensor, free: Tensor) -> Tensor:
    mean, variance = mechanisms.moments(x[None])
    terms = -((x - mean).square() / variance + (2 * math.pi * variance).log()) / 2
    return torch.where(free, terms, 0.0).sum(2)


def _experiments(layout: Layout, designs: Designs) -> Iterator[Experiment]:
    levels = {level: Mechanisms(layout, level) for level in set(designs.level)}
    d = layout.index.shape[2]
    for targets, settings, level in zip(
        designs.targets, designs.values, designs.level, strict=True
    ):
        free, values = np.ones(d, bool), np.zeros(d)
        free[targets[targets >= 0]] = False
        values[targets[targets >= 0]] = settings[targets >= 0]
        reading_std = np.where(free, layout.reading_std[level].astype(np.float64), 0.0)
        yield Experiment(
            levels[level],
            torch.from_numpy(free),
            torch.from_numpy(values),
            torch.from_numpy(reading_std),
            noisy=bool(layout.reading_std[level].any()),
        )

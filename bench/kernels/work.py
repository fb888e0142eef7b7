"""The problems that every contestant is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import mfcd
from mfcd.kernels import Designs, Particles, cpu, noise
from mfcd.kernels.layout import checked_designs

HIDDEN = 5
SEED = 0


@dataclass(frozen=True)
class Work:
    """MLP particles that share nothing, as `Particles.mlp` takes them, and candidates."""

    arrays: dict[str, np.ndarray]
    order: np.ndarray  # (P, d) parents before children
    targets: np.ndarray
    values: np.ndarray
    samples: int

    def noise(self) -> np.ndarray:
        """(P, S, d) the draws that mfcd makes, so that a peer can give the very same estimate."""
        count, d = self.order.shape
        return noise.normals(SEED, (count, self.samples, d))[0].astype(np.float32)

    def particles(self) -> Particles:
        return Particles.mlp(**self.arrays)

    def estimator(self, backend: str = "cpu") -> Callable[[], np.ndarray]:
        """The public call, with its checks, on particles that are already made."""
        arguments = self.particles(), self.targets, self.values, self.samples, SEED, backend
        return lambda: mfcd.mutual_information(*arguments).numpy()

    def multiply_adds(self) -> int:
        """Those that the CPU backend does, which leaves out the ones that it avoids."""
        return counted(self.particles(), self.targets, self.values, self.samples)[1]


def counted(
    particles: Particles, targets: np.ndarray, values: np.ndarray, samples: int, share: bool = True
) -> tuple[np.ndarray, int]:
    """The CPU backend's estimate, and its multiply-adds."""
    layout = particles._layout
    scaled = particles._scaling.to_model(values, targets)
    designs = checked_designs(Designs(targets[:, None], scaled[:, None], 0 * targets), layout)
    return cpu.counted_information(layout, designs, designs[:0], samples, SEED, 1, share)


def mlp_work(
    d: int, candidates: int, count: int = 64, samples: int = 16, close: bool = True
) -> Work:
    """Each particle has its own random graph, of 2 edges per variable.

    With N(0, 1) weights, particles lie so far apart that a few variables rule most of them out, and
    mfcd stops there. `close` shrinks the mechanisms until that never happens: its hardest case.
    """
    random = np.random.default_rng(d)
    order = random.permuted(np.tile(np.arange(d), (count, 1)), axis=1)
    rank = np.argsort(order, axis=1)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal((count, d, *shape), np.float32)

    edges = random.random((count, d, d), np.float32) < 4 / (d - 1)
    strength = np.float32(0.25 / np.sqrt(d) if close else 1)
    arrays = {
        "adjacency": edges & (rank[:, :, None] < rank[:, None]),
        "w1": normal(d, HIDDEN),
        "b1": normal(HIDDEN),
        "w2": normal(HIDDEN) * strength,
        "b2": normal() * strength,
        "noise_std": np.ones((count, d), np.float32),
    }
    values = random.uniform(-2, 2, candidates).astype(np.float32)
    return Work(arrays, order, np.arange(candidates) % d, values, samples)

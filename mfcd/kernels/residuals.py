"""How plainly an experiment shows that a mechanism is wrong: see csrc/cpu/residuals.h."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mfcd import _native
from mfcd.core.threads import thread_count
from mfcd.kernels.layout import Designs, Layout, checked_designs
from mfcd.kernels.noise import PROBES
from mfcd.profiling import stage


class Tests(NamedTuple):
    """Each pits a variable's mechanism in a rival particle against a true particle's outcomes."""

    truth: np.ndarray  # (N,) particles, ascending
    variable: np.ndarray  # (N,)
    rival: np.ndarray  # (N,) particles


class _Arrays(NamedTuple):
    truths: np.ndarray
    first: np.ndarray
    variable: np.ndarray
    rival: np.ndarray
    noise: np.ndarray
    certainty: np.ndarray


class ResidualTests:
    """Runs on the CPU, since a design touches only the few mechanisms downstream of its targets."""

    def __init__(self, layout: Layout, tests: Tests, probability: np.ndarray, seed: int, backend: str) -> None:
        """`probability` (d, d) is that of each edge. The surer it is, the more the child's reading
        counts as a second reading of its parent."""
        truths, first = np.unique(tests.truth, return_index=True)
        shape = len(truths), layout.index.shape[2], PROBES
        noise = np.random.default_rng(seed).standard_normal(shape)
        noise = (noise - noise.mean(2, keepdims=True)) / noise.std(2, keepdims=True)
        arrays = _Arrays(
            truths.astype(np.int32),
            np.append(first, len(tests.truth)).astype(np.int64),
            tests.variable.astype(np.int32),
            tests.rival.astype(np.int32),
            noise.astype(np.float32),
            np.ascontiguousarray((2 * probability - 1).clip(0), np.float32),
        )
        self._layout, self._count = layout, len(tests.truth)
        self._native = _native.cpu.ResidualTests(layout, arrays, thread_count())

    def distances(self, designs: Designs, repeats: int) -> csr_array:
        """(C, N) Bhattacharyya distances, for experiments of `repeats` samples."""
        designs = checked_designs(designs, self._layout)
        with stage("kernel"):
            arrays = self._native.distances(designs, repeats, thread_count())
        return csr_array(arrays, shape=(len(designs), self._count))

"""How plainly an experiment shows that a mechanism is wrong: see csrc/cpu/residuals.h."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, get_index_dtype

from mfcd import _native
from mfcd.core.threads import thread_count
from mfcd.kernels import backends, residual_reference
from mfcd.kernels.layout import Designs, Layout, checked_designs
from mfcd.kernels.noise import PROBES
from mfcd.profiling import stage


class Tests(NamedTuple):
    """Each pits a variable's mechanism in a rival particle against a true particle's outcomes."""

    truth: np.ndarray  # (N,) particles, ascending
    variable: np.ndarray  # (N,)
    rival: np.ndarray  # (N,) particles


class ResidualTests:
    """A design touches only the few mechanisms downstream of its targets, so this runs on the CPU
    with every backend. That of the readable references, "torch", takes its twin."""

    def __init__(
        self, layout: Layout, tests: Tests, probability: np.ndarray, seed: int, backend: str
    ) -> None:
        """`probability` (d, d) is that of each edge. The surer it is, the more the child's reading
        counts as a second reading of its parent."""
        truths, first = np.unique(tests.truth, return_index=True)
        self._list = residual_reference.TestList(
            truths.astype(np.int32),
            np.append(first, len(tests.truth)).astype(np.int64),
            tests.variable.astype(np.int32),
            tests.rival.astype(np.int32),
            _balanced_noise(len(truths), layout.index.shape[2], seed),
            (2 * probability - 1).clip(0).astype(np.float32, order="C"),
        )
        self._layout, self._native = layout, None
        backends.check(backend)
        if backend != "torch":
            with stage("kernel"):
                self._native = _native.cpu.ResidualTests(layout, self._list, thread_count())

    def distances(self, designs: Designs, repeats: int, shared: int = 0) -> csr_array:
        """(C, N) Bhattacharyya distances, for experiments of `repeats` samples.

        If all designs begin with the same `shared` targets and values, the result is what their
        other targets change in the distances of those. Far fewer tests have to be run for that.
        """
        layout, designs = self._layout, checked_designs(designs, self._layout)
        with stage("kernel") as work:
            if not self._native:
                return csr_array(
                    residual_reference.distances(layout, self._list, designs, shared, repeats)
                )
            found = self._native.distances(designs, shared, repeats, thread_count())
            distance, test, first, work.operations = found
        first = first.astype(get_index_dtype(maxval=len(test)))  # or `test` would be widened too
        return csr_array((distance, test, first), (len(designs), len(self._list.variable)))


def _balanced_noise(count: int, d: int, seed: int) -> np.ndarray:
    """(count, d, PROBES) of mean 0 and variance 1, and uncorrelated within blocks of variables.

    A linear system's means are then exact, and so are its variances if one block holds it all.
    """
    blocks = -(-d // (PROBES - 1))
    draws = np.random.default_rng(seed).standard_normal((count, blocks, PROBES, PROBES))
    draws[..., 0] = 1
    basis, triangle = np.linalg.qr(draws)
    basis *= np.sign(np.diagonal(triangle, axis1=2, axis2=3))[:, :, None] * np.sqrt(PROBES)
    noise = basis[..., 1:].swapaxes(2, 3).reshape(count, blocks * (PROBES - 1), PROBES)
    return np.ascontiguousarray(noise[:, :d], np.float32)

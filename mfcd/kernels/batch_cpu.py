"""The information of batches on the CPU."""

import numpy as np

from mfcd import _native
from mfcd.core.threads import thread_count
from mfcd.kernels import cpu
from mfcd.kernels.layout import Layout


def information(
    layout: Layout,
    mask: np.ndarray,
    values: np.ndarray,
    samples: int,
    seed: int,
    differentiate: bool,
) -> tuple[np.ndarray, np.ndarray]:
    (level,) = cpu._levels(layout, np.array([len(layout.index) - 1])).values()
    results = np.zeros(len(mask)), np.zeros((2 * differentiate, *mask.shape))
    job = level, layout.weights, mask, values, samples, seed
    _native.gradient.batch_information(cpu.instruction_set(), thread_count(), *job, *results)
    return results

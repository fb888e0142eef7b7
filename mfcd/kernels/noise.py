"""The counter-based noise that all backends share. csrc/common/philox.h is the twin."""

from functools import lru_cache

import numpy as np

PROBES = 16
MAX_REPEATS = MAX_SLOTS = 1 << 16  # they share one word of the counter
_WORD = 0xFFFFFFFF


def philox(counter: list[np.ndarray], key: int) -> list[np.ndarray]:
    """Philox4x32-10 (Salmon et al., 2011) of four arrays of 32-bit words."""
    words: list[np.ndarray] = [np.array(word, np.uint64, ndmin=1) for word in counter]
    c0, c1, c2, c3 = words
    key0, key1 = key & _WORD, key >> 32
    for _ in range(10):
        a, b = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (b >> 32) ^ c1 ^ key0, b & _WORD, (a >> 32) ^ c3 ^ key1, a & _WORD
        key0, key1 = (key0 + 0x9E3779B9) & _WORD, (key1 + 0xBB67AE85) & _WORD
    return [c0, c1, c2, c3]


def normals(seed: int, shape: tuple[int, int, int], slot: int = 0, repeat: int = 0) -> np.ndarray:
    """Structural and reading noise, (2, P, S, d), for one outcome of a batch's `slot`-th design."""
    particle, sample, variable = np.indices(shape, sparse=True)
    words = philox([sample, particle, variable, np.array(slot << 16 | repeat)], seed)
    first, second = (((word >> 9) + 0.5) * 2.0**-23 for word in words[:2])
    radius, angle = np.sqrt(-2 * np.log(first)), 2 * np.pi * second
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)])


@lru_cache(maxsize=8)
def probes(variables: int) -> np.ndarray:
    """(2, d, PROBES) fixed noise of mean 0 and variance 1, at which particles are linearised.

    It is the same for every particle, so that equal particles get equal likelihoods.
    """
    noise = normals(0, (1, PROBES, variables), slot=MAX_SLOTS - 1)[:, 0].transpose(0, 2, 1)
    noise = (noise - noise.mean(2, keepdims=True)) / noise.std(2, keepdims=True)
    return np.ascontiguousarray(noise, np.float32)

"""How noisy the readings of each set are, as a level on a fixed grid of standard deviations."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from mfcd.cbo.problem import Names

LEVELS = np.geomspace(1e-3, 3.0, 21)  # in units of the target's scale

# Most sets have too few results to tell noise from signal, so they borrow from the others. A set is
# usually within a level of the common noise, but setting a variable also removes its variance.
_steps = np.subtract.outer(np.arange(len(LEVELS)), np.arange(len(LEVELS)))
_GIVEN_COMMON = 0.95 * softmax(-0.5 * _steps**2, axis=1) + 0.05 / len(LEVELS)


def likely_levels(log_evidence: Mapping[Names, np.ndarray]) -> dict[Names, int]:
    """Each set's median level. The mode would not do, since results that lie far apart only bound
    the noise from above."""
    own = softmax(np.array(list(log_evidence.values())), axis=1)
    messages = np.log(own @ _GIVEN_COMMON.T)
    posterior = own * (softmax(messages.sum(0) - messages, axis=1) @ _GIVEN_COMMON)
    below = posterior.cumsum(1) < 0.5 * posterior.sum(1, keepdims=True)
    return dict(zip(log_evidence, below.sum(1).tolist(), strict=True))


def nearest_level(std: float) -> int:
    return int(np.abs(LEVELS - std).argmin())

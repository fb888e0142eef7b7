"""When to observe the system rather than intervene on it."""

import numpy as np
from scipy.optimize import nnls
from scipy.stats import qmc

ROWS = 20  # asked for at a time
_PROBES = 256


def observing_probability(unit: np.ndarray, limit: int) -> float:
    """ε, from the observed values (N, k) of the variables that can be set, with their ranges mapped
    to the unit cube, and the most observations that may be collected.

    Observing pays where the system reaches much of the cube by itself, and less as rows accumulate:
    ε = share of the cube within the convex hull × limit / N, as in the code of Aglietti et al.
    """
    count, width = unit.shape
    if count >= limit or count == 0:
        return float(count < limit)
    # A probe is inside if it is a convex combination of the rows. Unlike listing the hull's facets,
    # this works in any dimension, and for rows that lie in a plane.
    rows = np.column_stack([unit, np.ones(count)])[~np.isnan(unit).any(axis=1)].T
    if not rows.size:
        return 0.0
    probes = np.column_stack([qmc.Sobol(width, seed=0).random(_PROBES), np.ones(_PROBES)])
    share = np.mean([nnls(rows, probe)[1] < 1e-9 for probe in probes])
    return min(float(share) * limit / count, 1.0)

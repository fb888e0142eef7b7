"""Checking the data, and the scale on which it is modelled."""

from dataclasses import replace

import numpy as np

from mfcd.dataset import Dataset
from mfcd.errors import InputError
from mfcd.fidelity import declared_noise
from mfcd.posterior.knowledge import Knowledge
from mfcd.scaling import Scaling

MOST_VARIABLES = 200  # the start takes time d⁴ and memory d³
FEWEST_ROWS = 3


def constant(data: Dataset) -> np.ndarray:
    return np.nanmin(data.values, axis=0) == np.nanmax(data.values, axis=0)


def check(data: Dataset) -> list[str]:
    """Refuse what cannot be fitted, and return warnings about the rest."""
    if len(data.variables) > MOST_VARIABLES:
        raise InputError(
            f"method 'licence' takes at most {MOST_VARIABLES} variables, not {len(data.variables)}"
        )
    blank = np.isnan(data.values)
    for j in np.flatnonzero((~blank).sum(axis=0) < FEWEST_ROWS):
        raise InputError(f"{data.variables[j]!r} needs at least {FEWEST_ROWS} measured rows")
    notes = [
        f"{data.variables[j]!r} is constant, so it is given no edges"
        for j in np.flatnonzero(constant(data))
    ]
    return notes


def isolate(knowledge: Knowledge, data: Dataset) -> Knowledge:
    """Forbid the edges of constant variables, unless they are required."""
    flat = constant(data)
    idle = (flat[:, None] | flat) & ~knowledge.required
    return replace(knowledge, forbidden=knowledge.forbidden | idle)


def standardise(data: Dataset) -> Scaling:
    """Each variable's mean and standard deviation where it was not set, if those rows vary."""
    values = np.log(data.values, out=data.values.copy(), where=data.log)
    natural = np.ma.masked_array(values, np.isnan(values) | data.hard)
    varies = (natural.max(axis=0) > natural.min(axis=0)).filled(False)
    used = np.ma.masked_array(values, np.isnan(values) | data.hard & varies)
    center = used.mean(axis=0).data
    scale = np.where(constant(data), 1e-6 * np.maximum(abs(center), 1), used.std(axis=0).data)
    return Scaling.affine(center, scale, data.log)


def reading_std(data: Dataset, scaling: Scaling) -> np.ndarray:
    """(M, d) in model scale, at each variable's centre: 0 if undeclared, inf if unmeasured."""
    declared = np.array([declared_noise(each, data.variables) for each in data.fidelities])
    slope = scaling.slope(scaling.to_user(np.zeros(len(data.variables))))
    return np.where(np.isnan(declared), 0, declared) * slope

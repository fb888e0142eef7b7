"""An instrument: what it costs and how exactly it reads."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass
from numbers import Real

from mfcd.core.errors import InputError, position

LARGEST_COST = 1e100  # sums and ratios of costs must stay finite


@dataclass(frozen=True)
class Fidelity:
    """One way to run an experiment. List them lowest first; the last one is the real system.

    `noise_std` is the standard deviation of the reading's error, in each variable's own units: one
    number, or one per variable name. Where it is omitted it is learned; the real system's
    readings count as exact until the data show otherwise. `measures` lists the variables that the
    instrument reads, if not all.
    """

    name: str
    cost: float = 1.0
    noise_std: float | Mapping[str, float] | None = None
    _: KW_ONLY
    measures: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a fidelity's name must be non-empty text, not {self.name!r}")
        if not _is_finite(self.cost) or self.cost <= 0:
            raise InputError(
                f"cost of fidelity {self.name!r} must be a positive number, not {self.cost!r}"
            )
        if not 1 / LARGEST_COST <= self.cost <= LARGEST_COST:
            raise InputError(
                f"cost of fidelity {self.name!r} must lie between {1 / LARGEST_COST:g} and "
                f"{LARGEST_COST:g}, not {self.cost!r}; use another unit"
            )
        noise = self.noise_std
        for std in noise.values() if isinstance(noise, Mapping) else [noise]:
            if std is not None and (not _is_finite(std) or std < 0):
                raise InputError(
                    f"noise_std of fidelity {self.name!r} must be zero or more, not {std!r}"
                )
        if self.measures is not None and (
            isinstance(self.measures, str)
            or not isinstance(self.measures, Sized)
            or not len(self.measures)
        ):
            raise InputError(f"measures of fidelity {self.name!r} must be a list of variables")


def _is_finite(number: object) -> bool:
    return isinstance(number, Real) and not isinstance(number, bool) and math.isfinite(number)


def declared_noise(fidelity: Fidelity, variables: Sequence[str]) -> list[float]:
    """Reading noise per variable: NaN where undeclared, infinite where not measured."""
    noise = [math.nan] * len(variables)
    if isinstance(fidelity.noise_std, Mapping):
        for name, std in fidelity.noise_std.items():
            noise[position("variable in noise_std", name, variables)] = float(std)
    elif fidelity.noise_std is not None:
        noise = [float(fidelity.noise_std)] * len(variables)
    if fidelity.measures is None:
        return noise
    measured = {position("variable in measures", name, variables) for name in fidelity.measures}
    return [std if index in measured else math.inf for index, std in enumerate(noise)]


DEFAULT_FIDELITIES = (Fidelity("real", cost=1.0),)

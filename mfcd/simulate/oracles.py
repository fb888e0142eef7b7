"""What answers experiments in a simulation, and the paper's instruments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from mfcd.errors import InputError, position
from mfcd.fidelity import Fidelity, declared_noise
from mfcd.simulate.checks import finite, whole

# Table 5 of Zhang et al. (2023): costs, then reading noise. It lists setting 1 again as setting 4.
_PAPER_SETTINGS = {
    1: ((2, 8, 32), (0.04, 0.02, 0.0)),
    2: ((2, 8, 16), (0.04, 0.02, 0.0)),
    3: ((2, 4, 32), (0.04, 0.02, 0.0)),
    4: ((2, 8, 32), (0.04, 0.02, 0.0)),
    5: ((2, 8, 32), (0.08, 0.02, 0.0)),
    6: ((2, 8, 32), (0.04, 0.03, 0.0)),
}


def paper_fidelities(setting: int = 1) -> list[Fidelity]:
    """The three instruments of one of the paper's six oracle settings, lowest first."""
    if whole("the oracle setting", setting, 1) not in _PAPER_SETTINGS:
        raise InputError(f"the paper's oracle settings are 1 to 6, not {setting}")
    rows = zip(("low", "medium", "high"), *_PAPER_SETTINGS[setting], strict=True)
    return [Fidelity(name, cost, noise_std) for name, cost, noise_std in rows]


class Oracle(Protocol):
    """Anything that answers experiments with n rows and a column per variable."""

    def sample(
        self, n: int, *, intervention: Mapping[str, float], fidelity: Fidelity, seed: int
    ) -> pd.DataFrame: ...


class System(ABC):
    """A simulated system with a known graph, read as in the paper: the truth plus reading noise."""

    def __init__(self, variables: list[str], adjacency: np.ndarray) -> None:
        self.variables = variables
        self.adjacency = adjacency  # (d, d) bool; [i, j] is i → j

    @abstractmethod
    def _draw(self, n: int, settings: dict[int, float], random: np.random.Generator) -> np.ndarray:
        """(n, d) true values, with the variables in `settings` (by index) intervened on."""

    def sample(
        self,
        n: int,
        intervention: Mapping[str, float | str] | None = None,
        *,
        fidelity: Fidelity | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """n samples with some variables set, read exactly or with `fidelity`'s declared noise."""
        settings = self._settings(intervention)
        random = np.random.default_rng(whole("seed", seed, 0))
        values = self._draw(whole("the number of samples", n, 1), settings, random)
        if fidelity is not None:
            std = np.array(declared_noise(fidelity, self.variables))
            std[list(settings)] = 0  # the experimenter knows what was set
            values += np.nan_to_num(std, posinf=np.nan) * random.standard_normal(values.shape)
        return pd.DataFrame(values, columns=self.variables)

    def _settings(self, intervention: Mapping[str, float | str] | None) -> dict[int, float]:
        located = {
            position("variable", k, self.variables): v for k, v in (intervention or {}).items()
        }
        return {index: self._setting(index, value) for index, value in located.items()}

    def _setting(self, index: int, value: float | str) -> float:
        return finite(f"the value of {self.variables[index]!r}", value)

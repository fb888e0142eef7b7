"""What answers experiments in a simulation, and the paper's instruments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.core.fidelity import DEFAULT_FIDELITIES, Fidelity, declared_noise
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


def instruments(oracles: Any) -> list[Fidelity]:
    """The fidelities that the option `oracles` of a command or a sweep file stands for."""
    if oracles == "exact":
        return list(DEFAULT_FIDELITIES)
    if isinstance(oracles, int):
        return paper_fidelities(oracles)
    match oracles:
        case {"cost": [*cost], "noise_std": [*noise], **rest} if (
            len(cost) == len(noise) > 0 and not rest
        ):
            pairs = enumerate(zip(cost, noise, strict=True), 1)
            return [Fidelity(f"level {level}", *pair) for level, pair in pairs]
    raise InputError(
        "oracles must be 1 to 6, 'exact', or two lists of one length such as "
        f"{{cost = [1, 10], noise_std = [0.1, 0]}}, not {oracles!r}"
    )


class Oracle(Protocol):
    """Anything that answers experiments with n rows and a column per variable.

    It may also have `adjacency` (the true graph), `doses` (per variable, the only values that it
    can be set to) and `is_soft(variable, value)`.
    """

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
            for name, value in (intervention or {}).items():
                if not self.is_soft(name, value):
                    std[self.variables.index(name)] = 0  # the experimenter knows what was set
            values += np.nan_to_num(std, posinf=np.nan) * random.standard_normal(values.shape)
        return pd.DataFrame(values, columns=self.variables)

    def is_soft(self, variable: str, value: float | str) -> bool:
        """Whether the variable keeps its parents under this intervention."""
        return False

    def _settings(self, intervention: Mapping[str, float | str] | None) -> dict[int, float]:
        located = {
            position("variable", k, self.variables): v for k, v in (intervention or {}).items()
        }
        return {index: self._setting(index, value) for index, value in located.items()}

    def _setting(self, index: int, value: float | str) -> float:
        return finite(f"the value of {self.variables[index]!r}", value)


def true_graph(oracle: Oracle, names: pd.Index) -> pd.DataFrame | None:
    """The oracle's `adjacency` with labels, if it has one."""
    adjacency = getattr(oracle, "adjacency", None)
    if adjacency is None:
        return None
    if isinstance(adjacency, pd.DataFrame):
        return adjacency.rename(index=str, columns=str) != 0
    if np.shape(adjacency) != (len(names), len(names)):
        raise InputError(
            f"the oracle's adjacency has shape {np.shape(adjacency)}, but there are "
            f"{len(names)} variables"
        )
    return pd.DataFrame(adjacency, names, names) != 0


def ask_oracle(
    oracle: Oracle, n: int, intervention: Mapping[str, Any], fidelity: Fidelity, *stream: int
) -> pd.DataFrame:
    """The oracle's checked answer. Each `stream` of whole numbers has noise of its own."""
    seed = int(np.random.SeedSequence(stream).generate_state(1)[0])
    rows = oracle.sample(n, intervention=dict(intervention), fidelity=fidelity, seed=seed)
    if not isinstance(rows, pd.DataFrame) or len(rows) != n:
        found = f"{len(rows)} rows" if isinstance(rows, pd.DataFrame) else type(rows).__name__
        raise InputError(f"the oracle's sample() must return a DataFrame of {n} rows, not {found}")
    rows = rows.rename(columns=str)
    return rows.assign(**{name: value for name, value in intervention.items() if name not in rows})

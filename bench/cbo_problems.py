"""The benchmarks of Aglietti et al. (2020). The healthcare equations are those of MCBO."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from scipy.stats import qmc

Equations = Callable[[Mapping[str, float], np.ndarray], dict]


@dataclass(frozen=True)
class Benchmark:
    equations: Equations  # (intervention, 9 rows of standard normal noise) → the variables
    graph: nx.DiGraph
    confounded: list[tuple[str, str]]
    target: str
    domains: dict[str, tuple[float, float]]
    optimum: float
    tolerance: float
    budget: float

    def observations(self, rows: int, seed: int) -> pd.DataFrame:
        return pd.DataFrame(self.equations({}, np.random.default_rng(seed).normal(size=(9, rows))))

    def mean(self, intervention: Mapping[str, float]) -> float:
        """The target's mean, by quasi-Monte Carlo."""
        return float(np.mean(self.equations(intervention, _EVEN_NOISE)[self.target]))


_EVEN_NOISE = np.ascontiguousarray(ndtri(qmc.Sobol(9, seed=0).random(2**14)).T)


def _toy(do: Mapping[str, float], e: np.ndarray) -> dict:
    x = do.get("X", e[0])
    z = do.get("Z", np.exp(-x) + e[1])
    return {"X": x, "Z": z, "Y": np.cos(z) - np.exp(-z / 20) + e[2]}


def _synthetic(do: Mapping[str, float], noise: np.ndarray) -> dict:
    u1, u2, f, *e = noise
    a = f**2 + u1 + e[0]
    b = do.get("B", u2 + e[1])
    c = np.exp(-b) + e[2]
    d = do.get("D", np.exp(-c) / 10 + e[3])
    x = do.get("E", np.cos(a) + c / 10 + e[4])
    y = np.cos(d) - d / 5 + np.sin(x) - x / 4 + u1 + np.exp(-u2) + e[5]
    return {"A": a, "B": b, "C": c, "D": d, "E": x, "F": f, "Y": y}


def _healthcare(do: Mapping[str, float], e: np.ndarray) -> dict:
    age = 55 + 20 * ndtr(e[0])
    bmi = 27 - 0.01 * age + 0.7 * e[1]
    aspirin = do.get("aspirin", expit(-8 + 0.1 * age + 0.03 * bmi))
    statin = do.get("statin", expit(-13 + 0.1 * age + 0.2 * bmi))
    cancer = expit(2.2 - 0.05 * age + 0.01 * bmi - 0.04 * statin + 0.02 * aspirin)
    psa = 6.8 + 0.04 * age - 0.15 * bmi - 0.6 * statin + 0.55 * aspirin + cancer + 0.4 * e[2]
    return dict(age=age, bmi=bmi, aspirin=aspirin, statin=statin, cancer=cancer, psa=psa)


BENCHMARKS = {
    "toy": Benchmark(
        _toy,
        nx.DiGraph([("X", "Z"), ("Z", "Y")]),
        confounded=[],
        target="Y",
        domains={"X": (-5, 5), "Z": (-5, 20)},
        optimum=-2.172,
        tolerance=0.05,
        budget=25,
    ),
    "synthetic": Benchmark(
        _synthetic,
        nx.DiGraph(map(tuple, ["FA", "AE", "BC", "CD", "CE", "DY", "EY"])),
        confounded=[("A", "Y"), ("B", "Y")],
        target="Y",
        domains={"B": (-5, 4), "D": (-5, 5), "E": (-6, 3)},
        optimum=-3.483,
        tolerance=0.1,
        budget=100,
    ),
    "healthcare": Benchmark(
        _healthcare,
        nx.DiGraph(
            {
                "age": ["bmi", "aspirin", "statin", "cancer", "psa"],
                "bmi": ["aspirin", "statin", "cancer", "psa"],
                "aspirin": ["cancer", "psa"],
                "statin": ["cancer", "psa"],
                "cancer": ["psa"],
            }
        ),
        confounded=[],
        target="psa",
        domains={"aspirin": (0, 1), "statin": (0, 1)},
        optimum=5.155,
        tolerance=0.02,
        budget=20,
    ),
}

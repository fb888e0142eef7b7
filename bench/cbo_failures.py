"""How near the optimiser comes to an optimum that lies beside settings where experiments fail.

    python bench/cbo_failures.py [--runs 20] [--problems disc ...]

Each problem is run with its limit undeclared, so that experiments beyond it return NaN, and then
declared as a constraint. There are no observations, and readings have no noise.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np

from mfcd import MfcdWarning, cbo


@dataclass(frozen=True)
class Case:
    """Maximise `mean` over the unit cube of `names`, where `works`."""

    names: str
    mean: Callable[..., float]
    works: Callable[..., bool]
    constraint: str | None
    optimum: float
    chance: float = 0.0  # of failing anyway


def _slope(A: float, B: float) -> float:
    return 2 * A + B - A**2


def _hill(A: float, B: float) -> float:
    return 1 - 2 * (A - 0.6) ** 2 - 2 * (B - 0.55) ** 2


CASES = {
    "half-plane": Case("AB", _slope, lambda A, B: A + B <= 1, "A + B <= 1", 1.25),
    "disc": Case(
        "AB",
        _hill,
        lambda A, B: math.hypot(A - 0.5, B - 0.55) >= 0.3,
        "(A - 0.5)**2 + (B - 0.55)**2 >= 0.09",
        0.92,
    ),
    "all-but-a-disc": Case(
        "AB",
        lambda A, B: A + B,
        lambda A, B: math.hypot(A - 0.4, B - 0.4) <= 0.35,
        "(A - 0.4)**2 + (B - 0.4)**2 <= 0.1225",
        0.8 + 0.35 * 2**0.5,
    ),
    "half-space": Case(
        "ABC",
        lambda A, B, C: 2 - (A - 1) ** 2 - (B - 0.8) ** 2 - (C - 0.6) ** 2,
        lambda A, B, C: A + B + C <= 1.5,
        "A + B + C <= 1.5",
        1.73,
    ),
    "threshold": Case(
        "AB", lambda A, B: A + 1 - 2 * (B - 0.3) ** 2, lambda A, B: A <= 0.65, "A <= 0.65", 1.65
    ),
    "no-failures": Case("AB", _hill, lambda A, B: True, None, 1.0),
    "chance": Case("AB", _hill, lambda A, B: True, None, 1.0, chance=0.3),
    "chance-at-a-corner": Case("AB", _slope, lambda A, B: True, None, 2.0, chance=0.3),
    "half-plane-and-chance": Case("AB", _slope, lambda A, B: A + B <= 1, None, 1.25, chance=0.2),
}


def run(case: Case, experiments: int, declared: bool, seed: int) -> tuple[float, int]:
    """The shortfall from the optimum, and the number of failures."""
    random = np.random.default_rng([seed, 7])

    def experiment(setting: dict[str, float]) -> float:
        works = random.random() >= case.chance and case.works(**setting)
        return case.mean(**setting) if works else math.nan

    graph = nx.DiGraph((name, "Y") for name in case.names)
    domains = dict.fromkeys(case.names, (0, 1))
    constraints = case.constraint if declared else None
    optimizer = cbo.Optimizer(
        graph, "Y", domains, maximize=True, seed=seed, constraints=constraints
    )
    try:
        result = optimizer.run(experiment, experiments * len(case.names))
    except ValueError:  # nothing worked
        return math.inf, len(optimizer.result.history)
    failures = sum(result.history["state"] == "failed")
    return case.optimum - case.mean(**result.intervention), failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--experiments", type=int, default=20)
    parser.add_argument("--problems", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--limits", nargs="+", default=["undeclared", "declared"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", MfcdWarning)
    seeds = range(options.first_seed, options.first_seed + options.runs)
    print("| problem | limit | shortfall: median | 90th percentile | worst | median failures |")
    for name in options.problems:
        for limit in options.limits:
            case, declared = CASES[name], limit == "declared"
            if declared and case.constraint is None:
                continue
            gaps, failures = np.transpose(
                [run(case, options.experiments, declared, seed) for seed in seeds]
            )
            quantiles = np.quantile(gaps, [0.5, 0.9, 1], method="higher")
            figures = " | ".join(f"{each:.4f}" for each in quantiles)
            print(f"| {name} | {limit} | {figures} | {np.median(failures):g} |", flush=True)


if __name__ == "__main__":
    main()

"""Causal Bayesian Optimization beside a zero-mean prior and ordinary Bayesian optimisation.

    python bench/cbo.py known [--noise 0.1]                  the three problems with a known graph
    python bench/cbo.py learned [--mechanism mlp]            a 20-variable study, graph unknown
    python bench/cbo.py time                                 one suggestion, on one core

A run is judged by the true mean of the intervention that it reports as best, never by a reading.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Mapping

import networkx as nx
import numpy as np
import pandas as pd
import torch
from cbo_problems import BENCHMARKS, Benchmark
from scipy.optimize import minimize

from mfcd import MfcdWarning, cbo, fit
from mfcd.simulate import random_model

Mean = Callable[[Mapping[str, float]], float]
METHODS = ("causal prior", "zero-mean prior", "ordinary BO")


def ordinary(domains: Mapping, target: str, observations: pd.DataFrame, seed: int) -> cbo.Optimizer:
    """The same Gaussian process and acquisition, setting every variable every time."""
    star = nx.DiGraph((name, target) for name in domains)
    return cbo.Optimizer(
        star, target, domains, observations, seed=seed, kind="pomis", causal_prior=False
    )


def regrets(
    optimizer: cbo.Optimizer, mean: Mean, optimum: float, noise: float, budget: float, seed: int
) -> pd.Series:
    """How far the reported best truly is from the optimum, by cost."""
    random = np.random.default_rng([seed, 7])
    history = optimizer.run(lambda x: mean(x) + noise * random.normal(), budget).history
    return pd.Series([mean(x) - optimum for x in history["best_intervention"]], history["spent"])


def cost_to_stay_within(regret: pd.Series, tolerance: float) -> float:
    stays = (regret <= tolerance)[::-1].cummin()[::-1]
    return float(stays.index[stays][0]) if stays.any() else np.inf


def known_optimizer(problem: Benchmark, method: str, seed: int) -> cbo.Optimizer:
    observations = problem.observations(100, seed)
    if method == "ordinary BO":
        return ordinary(problem.domains, problem.target, observations, seed)
    arguments = problem.graph, problem.target, problem.domains, observations, problem.confounded
    return cbo.Optimizer(*arguments, seed=seed, causal_prior=method == "causal prior")


def known(options: argparse.Namespace) -> None:
    print("| problem | method | runs within tolerance | median cost to get there | final value |")
    for name in options.problems:
        problem = BENCHMARKS[name]
        noise = options.noise * problem.observations(10_000, 0)[problem.target].std()
        for method in options.methods:
            runs = [
                regrets(
                    known_optimizer(problem, method, seed),
                    problem.mean,
                    problem.optimum,
                    noise,
                    problem.budget,
                    seed,
                )
                for seed in options.seeds
            ]
            costs = np.array([cost_to_stay_within(run, problem.tolerance) for run in runs])
            final = problem.optimum + np.median([run.iloc[-1] for run in runs])
            print(
                f"| {name} | {method} | {np.isfinite(costs).sum()} of {len(costs)} "
                f"| {np.median(costs):g} | {final:.3f} |  {costs}",
                flush=True,
            )


def learned(options: argparse.Namespace) -> None:
    """Near the optimum is 90% of the way from the untouched mean to the best setting of all the
    variables, which is the most that ordinary Bayesian optimisation can reach."""
    rows = []
    for seed in options.seeds:
        model = random_model(20, mechanism=options.mechanism, noise_std=0.3, seed=seed)
        graph = nx.from_numpy_array(
            model.adjacency, create_using=nx.DiGraph, nodelist=model.variables
        )
        target = max(graph, key=lambda name: len(nx.ancestors(graph, name)))
        table = model.sample(1000, seed=seed)
        spans = pd.DataFrame([table.mean() - 3 * table.std(), table.mean() + 3 * table.std()])
        domains = {name: tuple(spans[name]) for name in graph if name != target}

        def mean(setting: Mapping[str, float], model=model, target=target) -> float:
            return model.sample(2048, setting, seed=1)[target].mean()

        optimum = lowest(mean, {name: domains[name] for name in graph.pred[target]})
        gap, noise = mean({}) - optimum, options.noise * table[target].std()
        posterior = fit(table, seed=seed)
        for method in options.methods:
            if method == "ordinary BO":
                optimizer, budget = ordinary(domains, target, table, seed), 30 * len(domains)
            else:
                causal = method == "causal prior"
                optimizer = cbo.Optimizer(
                    posterior, target, domains, seed=seed, causal_prior=causal
                )
                budget = 100
            regret = regrets(optimizer, mean, optimum, noise, budget, seed) / gap
            cost = cost_to_stay_within(regret, 0.1)
            experiments = np.sum(regret.index <= cost) if np.isfinite(cost) else np.inf
            rows.append((method, cost, experiments, 1 - regret.iloc[-1]))
            print(seed, len(optimizer.sets), *rows[-1], file=sys.stderr)
    runs = pd.DataFrame(rows, columns=["method", "cost", "experiments", "share of the gap closed"])
    by_method = runs.groupby("method", sort=False)
    near = by_method["cost"].agg(lambda costs: np.isfinite(costs).sum())
    print(by_method.median().assign(near=near).round(2).to_string())


def lowest(mean: Mean, domains: Mapping[str, tuple[float, float]]) -> float:
    """The minimum of a true mean, by local search from the best of many corners and points."""
    low, high = np.array(list(domains.values())).T
    unit = np.random.default_rng(0).uniform(-0.5, 1.5, (200, len(domains))).clip(0, 1)

    def at(x: np.ndarray) -> float:
        return mean(dict(zip(domains, low + x * (high - low), strict=True)))

    starts = sorted(unit, key=at)[:3]
    return min(minimize(at, x, bounds=[(0, 1)] * len(domains)).fun for x in starts)


def timing(options: argparse.Namespace) -> None:
    problem, stamps = BENCHMARKS["synthetic"], []

    def experiment(setting: Mapping[str, float]) -> float:
        stamps.append(time.perf_counter())
        value = problem.mean(setting)
        stamps.append(time.perf_counter())
        return value

    known_optimizer(problem, "zero-mean prior", 0).ask()  # loads BoTorch
    stamps.append(time.perf_counter())
    known_optimizer(problem, "causal prior", options.first_seed).run(experiment, problem.budget)
    first, *rest = np.diff(stamps)[::2]
    print(f"first suggestion, with the sets and their priors: {first:.3f} s")
    print(f"later ones, with the refit: median {np.median(rest):.3f} s, slowest {max(rest):.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["known", "learned", "time"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--noise", type=float, default=0.0, help="as a share of the target's sd")
    parser.add_argument("--problems", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--mechanism", choices=["linear", "mlp"], default="linear")
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.runs)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", MfcdWarning)
    {"known": known, "learned": learned, "time": timing}[options.part](options)


if __name__ == "__main__":
    main()

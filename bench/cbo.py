"""Causal Bayesian Optimization beside a zero-mean prior and ordinary Bayesian optimisation.

    python bench/cbo.py known [--noise 0.1]                  the three problems with a known graph
    python bench/cbo.py learned [--mechanism mlp]            a 20-variable study, graph unknown
    python bench/cbo.py time                                 the CPU time of one suggestion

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
from threadpoolctl import threadpool_limits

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


def run(
    optimizer: cbo.Optimizer, mean: Mean, noise: float, budget: float, seed: int
) -> pd.DataFrame:
    """The history by cost, with the `true` mean of each intervention that was reported as best."""
    random = np.random.default_rng([seed, 7])
    history = optimizer.run(lambda x: mean(x) + noise * random.normal(), budget).history
    return history.assign(true=history["best_intervention"].map(mean)).set_index("spent")


def cost_to_stay_below(history: pd.DataFrame, bar: float) -> float:
    stays = (history["true"] <= bar)[::-1].cummin()[::-1]
    return float(stays.index[stays][0]) if stays.any() else np.inf


def summary(costs: list[float]) -> str:
    reached = f"{np.isfinite(costs).sum()} of {len(costs)}"
    return f"{reached} | {np.median(costs):g} | {max(costs):g}"


def known_optimizer(problem: Benchmark, method: str, seed: int) -> cbo.Optimizer:
    observations = problem.observations(100, seed)
    if method == "ordinary BO":
        return ordinary(problem.domains, problem.target, observations, seed)
    arguments = problem.graph, problem.target, problem.domains, observations, problem.confounded
    return cbo.Optimizer(*arguments, seed=seed, causal_prior=method == "causal prior")


def known(options: argparse.Namespace) -> None:
    print("| problem | method | runs within tolerance | median cost | highest cost | final value |")
    for name in options.problems:
        problem = BENCHMARKS[name]
        noise = options.noise * problem.observations(10_000, 0)[problem.target].std()
        for method in options.methods:
            runs = [
                run(known_optimizer(problem, method, s), problem.mean, noise, problem.budget, s)
                for s in options.seeds
            ]
            costs = [cost_to_stay_below(each, problem.optimum + problem.tolerance) for each in runs]
            final = np.median([each["true"].iloc[-1] for each in runs])
            print(f"| {name} | {method} | {summary(costs)} | {final:.3f} |", flush=True)
            print(costs, file=sys.stderr)


def learned(options: argparse.Namespace) -> None:
    """Near an optimum is 90% of the way to it from the untouched mean. There are two: the best with
    every variable set, which is all that ordinary Bayesian optimisation can reach, and the best of
    any set."""
    runs = pd.concat([learned_runs(seed, options) for seed in options.seeds])
    print("| method | all set: near | median cost | highest | any set: near | median | highest |")
    for method, each in runs.groupby("method", sort=False):
        print(f"| {method} | {summary(each['all set'])} | {summary(each['any set'])} |")
    print(runs.groupby("method", sort=False)[["experiments", "share closed"]].median().round(2))


def learned_runs(seed: int, options: argparse.Namespace) -> pd.DataFrame:
    model = random_model(20, mechanism=options.mechanism, noise_std=0.3, seed=seed)
    graph = nx.from_numpy_array(model.adjacency, create_using=nx.DiGraph, nodelist=model.variables)
    target = max(graph, key=lambda name: len(nx.ancestors(graph, name)))
    table = model.sample(1000, seed=seed)
    spans = pd.DataFrame([table.mean() - 3 * table.std(), table.mean() + 3 * table.std()])
    domains = {name: tuple(spans[name]) for name in graph if name != target}

    def mean(setting: Mapping[str, float]) -> float:
        return model.sample(512, setting, seed=1)[target].mean()

    posterior, noise, runs = fit(table, seed=seed), options.noise * table[target].std(), {}
    for method in options.methods:
        if method == "ordinary BO":
            optimizer, budget = ordinary(domains, target, table, seed), 30 * len(domains)
        else:
            causal = method == "causal prior"
            optimizer = cbo.Optimizer(posterior, target, domains, seed=seed, causal_prior=causal)
            budget = 100
        runs[method] = run(optimizer, mean, noise, budget, seed)

    found = [each["best_intervention"].iloc[-1] for each in runs.values()]
    parents = {name: domains[name] for name in graph.pred[target]}
    causes = nx.ancestors(graph, target)
    ordered = {name: domains[name] for name in nx.topological_sort(graph) if name in causes}
    middle = {name: np.mean(span) for name, span in parents.items()}
    all_set = min(descend(mean, middle | start, parents, may_free=False) for start in found)
    any_set = min(all_set, *(descend(mean, start, ordered) for start in [{}, min(found, key=mean)]))
    rows, untouched = [], mean({})
    for method, history in runs.items():
        costs = [cost_to_stay_below(history, 0.9 * x + 0.1 * untouched) for x in (all_set, any_set)]
        experiments = np.sum(history.index <= costs[0]) if np.isfinite(costs[0]) else np.inf
        closed = (untouched - history["true"].iloc[-1]) / (untouched - any_set)
        rows.append((method, *costs, experiments, closed))
        print(seed, *rows[-1], file=sys.stderr)
    columns = ["method", "all set", "any set", "experiments", "share closed"]
    return pd.DataFrame(rows, columns=columns)


def descend(mean: Mean, setting: dict, domains: Mapping, may_free: bool = True) -> float:
    """A local minimum of a true mean, by setting or freeing one variable at a time."""
    lowest, before = mean(setting), np.inf
    while lowest < before - 1e-9:
        before = lowest
        for name, span in domains.items():
            moves = [setting | {name: value} for value in np.linspace(*span, 7)]
            if may_free:
                moves.insert(0, {other: x for other, x in setting.items() if other != name})
            means = list(map(mean, moves))
            if min(means) <= lowest:
                lowest, setting = min(means), moves[np.argmin(means)]
    return lowest


def timing(options: argparse.Namespace) -> None:
    problem, stamps = BENCHMARKS["synthetic"], []

    def experiment(setting: Mapping[str, float]) -> float:
        stamps.append(time.process_time())
        value = problem.mean(setting)
        stamps.append(time.process_time())
        return value

    known_optimizer(problem, "zero-mean prior", 0).run(problem.mean, 6)  # warms the caches
    stamps.append(time.process_time())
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
    threadpool_limits(1)
    warnings.simplefilter("ignore", MfcdWarning)
    {"known": known, "learned": learned, "time": timing}[options.part](options)


if __name__ == "__main__":
    main()

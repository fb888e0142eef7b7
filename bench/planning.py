"""Does planning beat the rules of a good experimenter, at equal cost?

python bench/planning.py [CASE ...] [--seeds 10] [--first-seed 0] [--results planning.jsonl]
python bench/planning.py speed

The contenders of a seed share the system, its observations, the first fit and the experiments'
noise. Each result is appended to the file, and a run that is already there is not made again.
"""

import argparse
import json
import resource
import time
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import mfcd
from mfcd.design import Space, plan
from mfcd.simulate import ordinary_system, paper_fidelities, random_model
from mfcd.simulate.loop import EXPERIMENTS, OBSERVATIONS, REACH
from mfcd.simulate.metrics import expected_shd
from mfcd.simulate.oracles import ask_oracle

RULES = {name: {"strategy": name} for name in ("most-doubted", "round-robin")}
SETS = {
    "planned": {"max_targets": 5},
    "planned singly": {},
    "random sets": {"max_targets": 5, "strategy": "random"},
    "most-doubted sets": {"max_targets": 5, "strategy": "most-doubted"},
}
AIMS = {
    "planned": {"aimed": True},
    "unaimed": {},
    "most-doubted, aimed": {"aimed": True, "strategy": "most-doubted"},
}


@dataclass(frozen=True)
class Case:
    kind: str
    variables: int
    rows: int
    batches: tuple[float, ...] = (4, 4)  # the budget of each
    samples: int = 5
    error: str = "expected SHD"
    contenders: dict = field(default_factory=lambda: {"planned": {}} | RULES)


CASES = {
    "linear-50": Case("linear", 50, 200),
    "linear-100": Case("linear", 100, 200),
    "saturating": Case("saturating", 20, 100),
    "counts": Case("counts", 20, 100),
    "readme": Case("paper", 10, 1000, (40,), samples=1),
    "targets": Case("linear", 50, 500, (3,), error="reversed edges", contenders=SETS),
    "question": Case("linear", 50, 500, (2,), error="wrong causes", contenders=AIMS),
}


class Trial:
    """One system of a case, with what its observations say."""

    def __init__(self, case, seed):
        self.case, self.seed = case, seed
        if case.kind == "paper":
            self.system = random_model(case.variables, seed=seed)
            self.fidelities = paper_fidelities()
        else:
            self.system = ordinary_system(case.kind, case.variables, seed)
            self.fidelities = [mfcd.Fidelity("real")]
        self.table = ask_oracle(self.system, case.rows, {}, self.fidelities[-1], seed, OBSERVATIONS)

    @cached_property
    def first(self):
        return mfcd.fit(self.table, self.fidelities, seed=self.seed)

    @cached_property
    def space(self):
        """As `simulate.run` has it: the system's doses, or else ±3 standard deviations."""
        low, high = (self.table.mean() + reach * self.table.std() for reach in (-REACH, REACH))
        doses = {name: np.array(own) for name, own in getattr(self.system, "doses", {}).items()}
        for name, own in doses.items():
            low[name], high[name] = own[[0, -1]]
        cost = np.tile([each.cost for each in self.fidelities], (len(low), 1))
        allowed = tuple(map(doses.get, self.system.variables))
        return Space(
            tuple(range(len(low))), low.values, high.values, allowed, cost, self.case.samples
        )

    @cached_property
    def in_doubt(self):
        """A random one of the variables that have a cause with a probability of 0.25 to 0.75."""
        p = self.first.edge_probabilities().to_numpy()
        return np.random.default_rng(self.seed).choice(
            (np.abs(p - 0.5) <= 0.25).any(0).nonzero()[0]
        )

    def errors(self, posterior):
        p, true = posterior.edge_probabilities().to_numpy(), self.system.adjacency
        errors = {
            "expected SHD": expected_shd(p, true),
            "reversed edges": p.T[true].sum(),
            "missed edges": (1 - p - p.T)[true].sum(),
            "extra edges": p[~true & ~true.T].sum(),
        }
        if self.case.error == "wrong causes":
            errors["wrong causes"] = np.abs(p - true)[:, self.in_doubt].sum()
        return errors

    def run(self, aimed=False, **options):
        """The posterior after the case's batches."""
        names, posterior = self.system.variables, self.first
        if aimed:
            options["about"] = {"causes_of": names[self.in_doubt]}
        blocks = [self.table.assign(intervention="", fidelity=self.fidelities[-1].name)]
        for budget in self.case.batches:
            for pick in plan(posterior, self.space, budget=budget, seed=self.seed, **options).picks:
                settings = {names[v]: x for v, x in zip(pick.variables, pick.values, strict=True)}
                fidelity, stream = (
                    self.fidelities[pick.level],
                    (self.seed, EXPERIMENTS, len(blocks)),
                )
                rows = ask_oracle(self.system, self.case.samples, settings, fidelity, *stream)
                blocks.append(rows.assign(intervention=";".join(settings), fidelity=fidelity.name))
            posterior = mfcd.fit(pd.concat(blocks), self.fidelities, seed=self.seed)
        return posterior


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def complete(name, seed, path):
    """Make the runs of one case and seed that the file lacks."""
    done = {row["contender"] for row in read(path) if (row["case"], row["seed"]) == (name, seed)}
    trial = Trial(CASES[name], seed)
    for contender, options in ({"no experiments": None} | CASES[name].contenders).items():
        if contender not in done:
            errors = trial.errors(trial.first if options is None else trial.run(**options))
            with path.open("a") as file:
                row = {"case": name, "seed": seed, "contender": contender} | errors
                print(json.dumps(row), file=file)


def summary(name, seeds, path):
    """Means with standard errors. That of a ratio is by the delta method, from the pairs."""
    case, runs = CASES[name], pd.DataFrame(read(path))
    runs = runs[(runs["case"] == name) & runs["seed"].isin(seeds)]
    errors = runs.pivot(index="seed", columns="contender", values=case.error).dropna()
    table = runs.groupby("contender")[["reversed edges", "missed edges", "extra edges"]].mean()
    ratio = errors["planned"].mean() / errors.mean()
    ratio_error = (errors * ratio).sub(errors["planned"], axis=0).sem() / errors.mean()
    table.insert(
        0, "planned / this", ratio.map("{:.2f} ± ".format) + ratio_error.map("{:.2f}".format)
    )
    table.insert(
        0, "error", errors.mean().map("{:.2f} ± ".format) + errors.sem().map("{:.2f}".format)
    )
    rows = table.loc[["no experiments", *case.contenders]].round(2).rename_axis(None)
    return f"{name}: {case.error}, {len(errors)} seeds\n{rows.to_string()}\n"


def speed(variables, seed):
    """Processor seconds of a plan, summed over its threads, once the posterior is fitted."""
    trial = Trial(Case("linear", variables, 2 * variables), seed)
    posterior, space = trial.first, trial.space
    for n, max_targets in [(1, 1), (1, 5), (96, 1), (96, 5)]:
        started = time.process_time()
        picks = plan(posterior, space, budget=np.inf, n=n, max_targets=max_targets).picks
        seconds, nats = time.process_time() - started, [pick.information for pick in picks]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{n} × {max_targets} targets: {seconds:.1f} s, {peak:.0f} MB so far; "
            f"{nats[0]:.2f} nats from the first, {nats[-1]:.2f} from the last"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*CASES, "speed"]))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("planning.jsonl"))
    parser.add_argument("--variables", type=int, default=100, help="for speed")
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    if args.cases == ["speed"]:
        return speed(args.variables, args.first_seed)
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")

    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for seed in seeds:
        for name in args.cases or CASES:
            complete(name, seed, args.results)
    for name in args.cases or CASES:
        print(summary(name, seeds, args.results))


if __name__ == "__main__":
    main()

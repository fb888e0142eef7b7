"""What a continued fit saves, and how well it agrees with fresh ones.

python bench/refit.py speed [--variables 100] [--rounds 12] [--seeds 1]
python bench/refit.py agreement [--cases CASE ...] [--rounds 6] [--seeds 3]

`speed` times the first fit and `ask`, and then rounds of one `tell` and an `ask`: on a study in
memory, and on a file that is opened anew for each. Times are CPU seconds, without the imports.

`agreement` tells results that bear on one part of the model each. After every round it compares
the study's edge probabilities with those of a fresh fit, and those with a second fresh fit's.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import mfcd
from mfcd.simulate import random_model

NAMES = list("ABCDEFGH")
EDGES = {"AB": 0.9, "BC": -0.8, "BD": 0.7, "ED": 1.0, "DF": 0.6, "GH": 0.8}


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def distances(posterior, table, options, truth):
    """The summed and the largest difference in edge probability: from a fresh fit, and between
    two of those. And the expected number of wrong pairs."""
    own = posterior.edge_probabilities()
    one, other = (mfcd.fit(table, seed=seed, **options).edge_probabilities() for seed in (1, 2))
    gaps = {"from fresh": (own - one).abs(), "fresh from fresh": (other - one).abs()}
    fits = {"errors": own, "errors of fresh": (one + other) / 2}
    wrong = {name: expected_errors(each.to_numpy(), truth) for name, each in fits.items()}
    return wrong | {
        f"{size} {name}": getattr(gap.to_numpy(), size)()
        for size in ("sum", "max")
        for name, gap in gaps.items()
    }


def expected_errors(probabilities, truth):
    return (1 - probabilities[truth]).sum() + probabilities[~truth & ~truth.T].sum()


def speed(variables, rounds, seed, path):
    system = random_model(variables, noise_std=1, seed=seed)
    table = system.sample(1000, seed=seed)
    study, fitting = timed(lambda: mfcd.Study(table, path=path))
    opened = (lambda: mfcd.load(path)) if path else (lambda: study)
    plan, asking = timed(lambda: opened().ask())
    for number in range(rounds):
        id, target, value = plan.loc[0, ["id", "intervention", "value"]]
        rows = system.sample(1, {target: value}, seed=1000 * seed + number + 1).assign(id=id)
        _, telling = timed(lambda: opened().tell(rows))  # noqa: B023
        with mfcd.profile() as profile:
            plan, again = timed(lambda: opened().ask())
        yield {
            "study": "between commands" if path else "in memory",
            "first fit": fitting,
            "first ask": asking,
            "tell": telling,
            "refit and ask": again,
            "ratio": (telling + again) / (fitting + asking),
            "continued": "first guess" not in profile.steps,
        }


@dataclass
class Laboratory:
    """Eight variables with straight mechanisms and unit noise, unless a case says otherwise."""

    random: np.random.Generator
    edges: dict = field(default_factory=EDGES.copy)
    bends: dict = field(default_factory=dict)  # edge: a function of the cause
    confounded: str = ""

    def rows(self, count, noise_std=0, **setting):
        values = dict(zip(NAMES, self.random.normal(size=(8, count)), strict=True))
        hidden = self.random.normal(size=count)
        for v in "AEGBCDFH":
            for edge in (each for each in self.edges if each[1] == v):
                values[v] += self.edges[edge] * self.bends.get(edge, np.asarray)(values[edge[0]])
            values[v] += 1.2 * hidden * (v in self.confounded)
            values[v][:] = setting.get(v, values[v])
        errors = noise_std * self.random.normal(size=(count, 8)) * ~np.isin(NAMES, list(setting))
        return (pd.DataFrame(values) + errors).assign(intervention=";".join(setting))

    def experiment(self, number, targets="GBAHEC", count=1, size=3, **keywords):
        setting = {targets[number % len(targets)]: size * self.random.choice([-1.0, 1.0])}
        return self.rows(count, **keywords, **setting)


# Each case gives the first table, the results of a round, and the options.
def open_edges(lab):
    return lab.rows(400), lab.experiment, {}


def overturned_edge(lab):
    priors = {("H", "G"): 0.99, ("B", "A"): 0.99}
    return lab.rows(400), lambda k: lab.experiment(k, "GA", size=2), {"edge_priors": priors}


def weak_edge(lab):
    lab.edges["AH"] = 0.1
    return lab.rows(400), lambda k: lab.experiment(k, "A", 3, size=8), {}


def more_observations(lab):
    return lab.rows(400), lambda k: lab.rows(30), {}


def curve(lab):
    lab.bends["BC"] = lambda x: 5 * np.tanh(x / 5)
    return lab.rows(400), lambda k: lab.experiment(k, "B", 2, size=3 + 1.5 * k), {}


def curved_already(lab):
    lab.bends = {"AB": np.square, "DF": lambda x: 3 * np.tanh(x)}
    return lab.rows(400), lambda k: lab.experiment(k, size=2), {}


def wild_reading(lab):
    def results(k):
        rows = lab.rows(5)
        rows.loc[0, "D"] += 40 * (k == 2)
        return rows

    return lab.rows(400), results, {}


def missing_cells(lab):
    def holed(rows):
        blank = (lab.random.random((len(rows), 8)) < 0.1) & (rows[NAMES].abs() != 3)
        return rows.assign(**rows[NAMES].mask(blank))

    return holed(lab.rows(400)), lambda k: holed(lab.experiment(k, count=2)), {}


def new_batch(lab):
    def results(k):
        rows = pd.concat([lab.rows(5), lab.experiment(k, count=3)], ignore_index=True)
        drift = lab.random.normal(size=8) * (rows[NAMES].abs() != 3) * np.isin(NAMES, list("CFH"))
        return rows.assign(**rows[NAMES] + drift, day=f"day {k}")

    return lab.rows(400).assign(day="first"), results, {"batch": "day"}


def new_fidelity(lab):
    fidelities = [mfcd.Fidelity("screen", 1), mfcd.Fidelity("real", 5)]

    def results(k):
        return lab.experiment(k, count=2 if k else 20, noise_std=0.3).assign(fidelity="screen")

    return lab.rows(400).assign(fidelity="real"), results, {"fidelities": fidelities}


def flawed_fidelity(lab):
    """A simulator whose one wrong slope shows only in experiments."""
    twin = Laboratory(lab.random, lab.edges | {"GH": 0.5})
    first = [lab.rows(400).assign(fidelity="real"), twin.rows(60).assign(fidelity="twin")]
    fidelities = [mfcd.Fidelity("twin", 1), mfcd.Fidelity("real", 5)]

    def results(k):
        return twin.experiment(k, "G", 2, size=3 + 2 * k).assign(fidelity="twin")

    return pd.concat(first, ignore_index=True), results, {"fidelities": fidelities}


def hidden_cause(lab):
    del lab.edges["GH"]
    lab.confounded = "GH"
    return lab.rows(400), lambda k: lab.experiment(k, "GH", 3, size=5), {}


def hidden_already(lab):
    lab.confounded = "ACFGE"
    return lab.rows(400), lab.experiment, {}


CASES = {
    case.__name__: case
    for case in (
        *(open_edges, overturned_edge, weak_edge, more_observations, curve, curved_already),
        *(wild_reading, missing_cells, new_batch, new_fidelity, flawed_fidelity),
        *(hidden_cause, hidden_already),
    )
}


def agreement(case, rounds, seed):
    lab = Laboratory(np.random.default_rng(seed))
    table, results, options = CASES[case](lab)
    truth = np.array([[u + v in lab.edges for v in NAMES] for u in NAMES])
    study = mfcd.Study(table, strategy="random", **options)
    for number in range(rounds):
        study.cancel(study.ask()["id"])  # a fit goes on from that of the last plan
        table = pd.concat([table, rows := results(number)], ignore_index=True)
        study.tell(rows)
        figures = study.posterior.diagnostics.figures
        yield {"case": case, "continued": figures.get("continued", 0)} | (
            distances(study.posterior, table, options, truth) if "continued" in figures else {}
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "agreement"])
    parser.add_argument("--variables", type=int, default=100)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)

    rows = []
    if given.what == "speed":
        with tempfile.TemporaryDirectory() as folder:
            list(speed(5, 1, 0, f"{folder}/imports"))
            for seed in range(given.first_seed, given.first_seed + (given.seeds or 1)):
                for path in (None, f"{folder}/{seed}"):
                    rows += speed(given.variables, given.rounds or 12, seed, path)
        table = pd.DataFrame(rows).groupby("study", sort=False)
        print(table.mean().assign(**{"median ratio": table["ratio"].median()}).round(3).to_string())
        return
    for case in given.cases:
        for seed in range(given.first_seed, given.first_seed + (given.seeds or 3)):
            rows += agreement(case, given.rounds or 6, seed)
    table = pd.DataFrame(rows).groupby("case", sort=False)
    means = table.mean().filter(regex="^continued|^sum|^errors")
    print("The share of rounds that continued; and of those, mean sums and the largest maximum")
    print(means.join(table.max().filter(like="max")).round(2).to_string())


if __name__ == "__main__":
    main()

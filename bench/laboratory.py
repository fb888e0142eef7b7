"""Whole studies as laboratories run them: gene networks, drifting batches, and forecasts.

python bench/laboratory.py [CASE ...] [--seeds 10] [--first-seed 0] [--results laboratory.jsonl]

The contenders of a seed share the system and its observations. Each result is appended to the file,
and a run that is already there is not made again. The DREAM cases read ../shared/data/dream.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from planning import read

import mfcd
from mfcd.simulate import (
    expected_shd,
    load_network,
    ordinary_system,
    paper_fidelities,
    random_model,
)
from mfcd.simulate.loop import REACH
from mfcd.simulate.oracles import ask_oracle

DREAM = Path(__file__).resolve().parents[2] / "shared" / "data" / "dream"
REAL = [mfcd.Fidelity("real")]


def started(system, rows, seed, fidelities=REAL, labels=(), **options):
    table = ask_oracle(system, rows, {}, fidelities[-1], seed)
    if not options.keys() & {"knockouts", "knockdowns"}:
        options["doses"] = getattr(system, "doses", {})
        free = table.drop(columns=list(options["doses"]))
        options["bounds"] = {
            name: (x.mean() - REACH * x.std(), x.mean() + REACH * x.std())
            for name, x in free.items()
        }
    return mfcd.Study(table.assign(**dict(labels)), fidelities, seed=seed, **options)


def one_round(study, system, budget, seed, setting=lambda value: value, edit=lambda rows: rows):
    """Ask, run the experiments with each value passed through `setting`, and tell."""
    fidelities, parts = {each.name: each for each in study.posterior.data.fidelities}, []
    for asked in study.ask(budget).to_dict("records"):
        names = asked["intervention"].split(";") if asked["intervention"] else []
        values = {name: setting(asked[name if names[1:] else "value"]) for name in names}
        fidelity, samples = fidelities[asked["fidelity"]], study.options["samples"]
        parts.append(
            ask_oracle(system, samples, values, fidelity, seed, asked["id"]).assign(id=asked["id"])
        )
    if parts:
        study.tell(edit(pd.concat(parts, ignore_index=True)))


def error(study, system):
    return expected_shd(study.posterior.edge_probabilities().to_numpy(), system.adjacency)


def dream(network, seed, kind="knockout", **options):
    """100 wild-type samples, then three batches of 20 experiments of one sample."""
    system = load_network(DREAM / f"InSilicoSize10-{network}" / "network.xml")
    study = started(system, 100, seed, **{f"{kind}s": True}, **options)
    for _ in range(3):
        one_round(study, system, 20, seed, lambda value: kind)
    return {"expected SHD": error(study, system), "empty graph": int(system.adjacency.sum())}


def drift(seed, budget, **options):
    """Two batches on 15 linear variables. Each shifts every reading by about one deviation."""
    system, random = ordinary_system("linear", 15, seed), np.random.default_rng(seed)
    study = started(system, 200, seed, labels={"day": "0"}, batch="day", samples=5, **options)
    for day in "12":
        shift = study.data[system.variables][:200].std() * random.normal(size=15)

        def drifted(rows, day=day, shift=shift):
            was_set = rows.groupby("id").transform("std") == 0
            return rows.assign(**rows[system.variables] + shift * ~was_set, day=day)

        one_round(study, system, budget, seed, edit=drifted)
    return {"expected SHD": error(study, system)}


def forecast(kind, variables, rows, budget, seed, samples=5):
    """The default forecast, and then its four rounds on the true system."""
    if kind == "paper":
        system, fidelities = random_model(variables, seed=seed), paper_fidelities()
    else:
        system, fidelities = ordinary_system(kind, variables, seed), REAL
    study = started(system, rows, seed, fidelities, samples=samples)
    expected, before = (
        study.forecast(budget)["uncertainty"].iloc[-1],
        study.history["uncertainty"][0],
    )
    for step in range(1, 5):
        one_round(study, system, budget * step / 4 - study.spent, seed)
    after = study.history["uncertainty"].iloc[-1]
    off = {
        "forecast off by": abs(expected / after - 1),
        "'no change' off by": abs(before / after - 1),
    }
    return {"before": before, "forecast": expected, "after": after} | off


def on_dream(network):
    sets = partial(dream, network, max_targets=3)
    return {
        "planned": sets,
        "planned singly": partial(dream, network),
        "most-doubted": partial(sets, strategy="most-doubted"),
        "round-robin": partial(sets, strategy="round-robin"),
    }


CASES = {
    "ecoli": on_dream("Ecoli1"),
    "yeast": on_dream("Yeast1"),
    "knockdowns": {
        "planned": partial(dream, "Yeast1", kind="knockdown", max_targets=3),
        "most-doubted": partial(
            dream, "Yeast1", kind="knockdown", max_targets=3, strategy="most-doubted"
        ),
    },
    "drift": {
        f"batches of {budget}, {words}": partial(drift, budget=budget, untreated=untreated)
        for budget in (2, 6)
        for words, untreated in (("controls", True), ("none", False))
    },
    "forecast": {
        "linear": partial(forecast, "linear", 20, 200, 12),
        "saturating": partial(forecast, "saturating", 12, 100, 12),
        "three fidelities": partial(forecast, "paper", 10, 1000, 40, samples=1),
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("laboratory.jsonl"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    seeds, cases = range(args.first_seed, args.first_seed + args.seeds), args.cases or list(CASES)
    done = {(row["case"], row["contender"], row["seed"]) for row in read(args.results)}
    for seed in seeds:
        for case in cases:
            for contender, run in CASES[case].items():
                if (case, contender, seed) not in done:
                    row = {"case": case, "contender": contender, "seed": seed} | run(seed=seed)
                    with args.results.open("a") as file:
                        print(json.dumps(row), file=file)
    runs = pd.DataFrame(read(args.results)).query("seed in @seeds")
    for case in cases:
        groups = (
            runs[runs["case"] == case]
            .dropna(axis=1)
            .drop(columns=["case", "seed"])
            .groupby("contender", sort=False)
        )
        table = groups.mean().map("{:.2f} ± ".format) + groups.sem().map("{:.2f}".format)
        print(f"{case}, {len(seeds)} seeds\n{table.rename_axis(None).to_string()}\n")


if __name__ == "__main__":
    main()

"""Each contender of a finished sweep against another one, paired by seed.

python bench/paired.py FOLDER [--metric expected_shd] [--against STRATEGY]

The difference is from the run with that strategy and the same method, problem, budget and seed,
whatever the options. Pairing removes the variance between systems, which is most of it.
"""

import argparse
from pathlib import Path

import pandas as pd

from mfcd.simulate.sweep.results import CELL, mean_and_interval, varying
from mfcd.simulate.sweep.spec import PROBLEM


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--metric", default="expected_shd")
    parser.add_argument("--against", default="information-per-cost")
    args = parser.parse_args()

    runs = pd.read_csv(args.folder / "results.csv")
    pair = [*PROBLEM, "method", "budget", "seed"]
    # The first one listed in the sweep file, where several differ in their options.
    others = runs[runs["strategy"] == args.against].drop_duplicates(pair)
    runs = runs.merge(others[[*pair, args.metric]], on=pair, suffixes=("", "_other"))
    runs["difference"] = runs[args.metric] - runs[f"{args.metric}_other"]
    table = mean_and_interval(runs, CELL, [args.metric, "difference"])
    shown = [*varying(table, [*PROBLEM, "budget"]), "label", *table.columns[-4:]]
    print(table[shown].round(2).to_string(index=False))


if __name__ == "__main__":
    main()

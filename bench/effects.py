"""How often the intervals of `effects` cover the true effects that are not zero.

python bench/effects.py [KIND ...] [--seeds 10] [--level 0.9] [--data screen] [--rows FILE.csv]

Each kind of `ordinary_system` is fitted from observations, and with a screen. A true effect is the
difference between the means of two large samples of the system, which share their seed.

`covered %` pools the seeds, and `± se` is its standard error between seeds, since the effects in
one system go wrong together. `no path %` is the share of true effects whose interval is the point
0, because the posterior doubts that there is a path. `width` and `error` are medians, in the
effect's standard deviations. `false %` is the share of zero effects whose interval excludes 0.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from posterior_cases import NINE, ordinary

import mfcd
from mfcd.core.graphs import reachable
from mfcd.simulate import ordinary_system

KINDS = [*NINE, "hidden-factors"]
TRUE_ROWS = 100_000  # a hundred times the fit's, so that a truth's error is a tenth of the fit's


def compared(kind, screen, seed, level):
    """The rows of `effects`, with the truth beside them."""
    system, case = ordinary_system(kind, seed=seed), ordinary(seed, kind, screen)
    with warnings.catch_warnings(action="ignore", category=mfcd.MfcdWarning):
        posterior = mfcd.fit(case.table, seed=seed)
    start = time.process_time()
    table = posterior.effects(level=level)
    seconds = time.process_time() - start
    paths = pd.DataFrame(reachable(system.adjacency), system.variables, system.variables)
    table["path"] = [paths.at[pair] for pair in zip(table["cause"], table["effect"], strict=True)]
    table["truth"] = 0.0
    for (cause, *values), rows in table[table["path"]].groupby(["cause", "baseline", "value"]):
        before, after = (system.sample(TRUE_ROWS, {cause: x}, seed=seed).mean() for x in values)
        table.loc[rows.index, "truth"] = rows["effect"].map(after - before)
    std = table["effect"].map(system.sample(TRUE_ROWS).std())
    return table.assign(
        kind=kind, data="screen" if screen else "observed", seed=seed, std=std, seconds=seconds
    )


def summary(rows):
    rows = rows.assign(covered=rows["truth"].between(rows["lower"], rows["upper"]))
    real, zero = rows[rows["path"]], rows[~rows["path"]]
    return pd.Series(
        {
            "effects": len(real),
            "covered %": 100 * real["covered"].mean(),
            "± se": 100 * real.groupby("seed")["covered"].mean().sem(),
            "no path %": 100 * ((real["lower"] == 0) & (real["upper"] == 0)).mean(),
            "width": ((real["upper"] - real["lower"]) / real["std"]).median(),
            "error": ((real["mean"] - real["truth"]).abs() / real["std"]).median(),
            "false %": 100 * (1 - zero["covered"].mean()),
            "CPU seconds": rows["seconds"].mean(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", default=KINDS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--level", type=float, default=0.9)
    parser.add_argument("--data", choices=["observed", "screen"], help="only one of the two")
    parser.add_argument("--rows", metavar="FILE.csv", help="also write every comparison")
    given = parser.parse_args()
    screens = [given.data == "screen"] if given.data else [True, False]
    rows = pd.concat(
        compared(kind, screen, seed, given.level)
        for screen in screens
        for kind in given.kinds
        for seed in range(given.seeds)
    )
    if given.rows:
        rows.to_csv(given.rows, index=False)
    pooled = pd.concat([rows, rows.assign(kind="all")], ignore_index=True)
    groups = pooled.groupby(["data", "kind"], sort=False)
    table = pd.DataFrame({key: summary(group) for key, group in groups}).T
    print(table.astype({"effects": int}).to_string(float_format=lambda x: f"{np.round(x, 3):.3g}"))


if __name__ == "__main__":
    main()

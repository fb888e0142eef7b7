"""The default model on two real screens, which have no true graph.

python bench/real_screens.py [dixit] [hepg2] [--seeds 3]

dixit: the effects of guides on other genes whose probability is over 0.95, beside the five that a
regression on guide and depth finds; then the same with the guides shuffled, which leaves none.
hepg2: the errors on held-out conditions, beside ridge regression.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from posterior_cases import DATA

import mfcd
from mfcd.validation import validate

SURE = 0.95
KNOWN = {("Nfkb1", "Ets2", 1), ("Stat2", "Cebpb", 1)}
KNOWN |= {("Stat2", gene, -1) for gene in ("Atf3", "Irf2", "Stat1")}
TREATMENTS = 14  # the first columns of hepg2


def sure_effects(table, seed):
    rows = mfcd.fit(table, treatments=["guide"], seed=seed).effects("guide")
    rows = rows[(rows["probability"] > SURE) & (rows["value"] != rows["effect"])]
    return set(zip(rows["value"], rows["effect"], np.sign(rows["mean"]).astype(int), strict=True))


def dixit(seed):
    table = pd.read_csv(DATA / "dixit" / "counts.csv")
    found = sure_effects(table, seed)
    guides = np.random.default_rng(seed).permutation(table["guide"].to_numpy())
    shuffled = sure_effects(table.assign(guide=guides), seed)
    return (
        f"{len(found & KNOWN)} of {len(KNOWN)} known effects, missing {sorted(KNOWN - found)}; "
        f"{len(found - KNOWN)} others {sorted(found - KNOWN)}; {len(shuffled)} once shuffled"
    )


def hepg2(seed):
    table = pd.read_csv(DATA / "hepg2" / "data.csv")
    treatments, readings = list(table)[:TREATMENTS], list(table)[TREATMENTS:]
    table[readings] = table[readings].replace(0, np.nan)  # one reading has no logarithm
    return f"\n{validate(table, treatments=treatments, log=True, seed=seed).summary.round(3)}"


def main():
    screens = {"dixit": dixit, "hepg2": hepg2}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("screens", nargs="*", metavar="SCREEN", default=list(screens))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    for name in options.screens:
        for seed in range(options.seeds):
            print(f"{name}, seed {seed}: {screens[name](seed)}", flush=True)


if __name__ == "__main__":
    main()

"""The first suggestion's information per cost, as a share of the best on a dense grid.

python bench/value_search.py [--seeds 10]

Eight variables, 150 rows, the paper's three fidelities, and 101 values within ±3 sd.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import mfcd
from mfcd.design import Space, plan, read_question
from mfcd.design.local import LocalGain
from mfcd.simulate import paper_fidelities, random_model

NODES, ROWS, VALUES = 8, 150, 101
NOISE_STD = {"linear": 0.01, "mlp": 0.3}


def compare(mechanism, seed):
    model = random_model(NODES, mechanism=mechanism, noise_std=NOISE_STD[mechanism], seed=seed)
    table, fidelities = model.sample(ROWS, seed=seed), paper_fidelities()
    posterior = mfcd.fit(table, fidelities, seed=seed)
    low, high = ((table.mean() + reach * table.std()).to_numpy() for reach in (-3, 3))
    costs = np.tile([each.cost for each in fidelities], (NODES, 1))
    space = Space(tuple(range(NODES)), low, high, (None,) * NODES, costs)
    rows, levels, columns = np.indices((*costs.shape, VALUES)).reshape(3, -1)
    values = np.linspace(low, high, VALUES)[columns, rows]
    for about in ("graph", "model"):
        result = plan(posterior, space, budget=costs.max(), n=1, about=about, seed=seed)
        question = read_question(about, posterior.variables)
        dense = LocalGain(posterior, question, 1, seed, "auto")(rows, values, levels)
        (pick,) = result.picks
        yield {
            "mechanism": mechanism,
            "about": about,
            "share": pick.information / pick.cost / (dense / costs[rows, levels]).max(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    rows = [row for kind in NOISE_STD for seed in range(args.seeds) for row in compare(kind, seed)]
    summary = pd.DataFrame(rows).groupby(["mechanism", "about"])
    print(summary.agg({"share": ["mean", "min"]}).round(3).to_string())


if __name__ == "__main__":
    main()

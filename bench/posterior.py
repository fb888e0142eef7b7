"""How close the default posterior comes to known graphs, beside the empty graph, PC and GIES.

python bench/posterior.py [CASE ...] [--seeds 10] [--peer-seeds 3] [--plot FILE.png]

The peers need `pip install causal-learn gies`. Each fit runs in a process of its own, so that its
peak memory can be read.
"""

import argparse
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
from posterior_cases import CASES

import mfcd
from mfcd.simulate import expected_shd

SURE = 0.95
MOST_PEER_VARIABLES = 50  # the peers take minutes a fit beyond this
BINS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1]


def ours(name, seed):
    case = CASES[name](seed)
    warnings.simplefilter("ignore")
    start, cpu = time.perf_counter(), time.process_time()
    posterior = mfcd.fit(case.table, seed=seed, **case.options)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    p = posterior.edge_probabilities().to_numpy()
    row = {
        "expected SHD": expected_shd(p, case.truth),
        "SHD": expected_shd(nx.to_numpy_array(posterior.graph()), case.truth),
        "empty": case.truth.sum(),
        "sure": (p > SURE).sum(),
        "sure and false": (p > SURE)[~case.truth].sum(),
        "warned": bool(posterior.diagnostics.warnings),
        "seconds": seconds,
        "CPU seconds": cpu,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    pairs = ~np.eye(len(p), dtype=bool)
    return row, pd.DataFrame({"case": name, "p": p[pairs], "true": case.truth[pairs]})


def peers(case):
    """The SHD of PC, on the observational rows, and of GIES, on all rows pooled. An edge that they
    leave undirected is either way with probability one half."""
    import gies
    from causallearn.search.ConstraintBased.PC import pc

    names = case.variables
    targets = case.table.get("intervention", pd.Series("", case.table.index)).fillna("")
    groups = {target: rows[names].to_numpy() for target, rows in case.table.groupby(targets)}
    marks = pc(groups[""], alpha=0.01, show_progress=False).G.graph
    sets = [[names.index(name) for name in target.split(";") if name] for target in groups]
    found = {"PC": (marks != 0) & ~((marks == 1) & (marks.T == -1))}
    found["GIES"] = gies.fit_bic(list(groups.values()), sets)[0] != 0
    return {name: expected_shd(g / (1 + g.T), case.truth) for name, g in found.items()}


def reliability(pairs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for name, own in pairs.groupby("case", sort=False):
        bins = own.groupby(pd.cut(own["p"], BINS, include_lowest=True), observed=True)
        p, share, count = bins["p"].mean(), bins["true"].mean(), bins.size()
        error = np.sqrt(share * (1 - share) / count)
        axes.errorbar(p, share, error, marker="o", markersize=4, linewidth=1, label=name)
    axes.set(xlabel="probability given to an edge", ylabel="share of those edges that are true")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--peer-seeds", type=int, default=3, help="GIES is slow")
    parser.add_argument("--plot", help="where to draw the reliability diagram")
    options = parser.parse_args()

    rows, pairs, known = [], [], {}
    for name in options.cases or CASES:
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            with ProcessPoolExecutor(1) as process:
                row, own = process.submit(ours, name, seed).result()
            case = CASES[name](seed)
            if (
                seed - options.first_seed < options.peer_seeds
                and len(case.truth) <= MOST_PEER_VARIABLES
            ):
                digest = pd.util.hash_pandas_object(case.table).sum()  # real data ignore the seed
                known[digest] = known.get(digest) or peers(case)
                row |= known[digest]
            print(name, seed, {key: round(float(x), 2) for key, x in row.items()}, file=sys.stderr)
            rows.append({"case": name} | row)
            pairs.append(own)
    print(pd.DataFrame(rows).groupby("case", sort=False).mean().round(2).to_string())
    if options.plot:
        reliability(pd.concat(pairs), options.plot)


if __name__ == "__main__":
    main()

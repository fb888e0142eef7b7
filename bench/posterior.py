"""How close the default posterior comes to known graphs, beside the empty graph and a baseline.

python bench/posterior.py [CASE or GROUP ...] [--seeds 10] [--against CHECKOUT] [--plot FILE.png]

The baseline is ../shared/baseline.py, which needs numba. PC and GIES (--peer-seeds) need
`pip install causal-learn gies`. All three skip tables with blank cells, text or over 50 variables.

Figures are means over seeds, but the share of sure edges that are false pools the seeds. A misfit
warning is any warning except that the chains disagree. Peak memory is that of a process forked for
the fit: the interpreter's data count, and library code that the fit never runs does not.
"""

import argparse
import hashlib
import json
import runpy
import sys
from contextlib import ExitStack, closing
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from posterior_cases import CASES, GROUPS, SHARED
from posterior_fits import Checkout

from mfcd.simulate import expected_shd

SURE = 0.95
MOST_PEER_VARIABLES = 50  # the peers take minutes a fit beyond this
BINS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1]
BASELINE = SHARED / "baseline.py"
COSTS = ["seconds", "CPU seconds", "peak GB"]
COLUMNS = [
    *["SHD", "E[SHD]", "baseline", "with factors", "PC", "GIES", "empty"],
    *["sure", "sure and false", "false %", "misfit %", *COSTS, "failed"],
    *["other SHD", "other sure and false"],
    *["other seconds", "time ratio", "CPU ratio", "memory ratio"],
]


def score(fit, truth):
    if "error" in fit:
        return {"failed": 1}
    p = fit["probabilities"]
    misfit = any(not text.startswith("the chains disagree") for text in fit["warnings"])
    return {
        "SHD": expected_shd(fit["graph"], truth),
        "E[SHD]": expected_shd(p, truth),
        "sure": (p > SURE).sum(),
        "sure and false": (p > SURE)[~truth].sum(),
        "misfit %": 100 * misfit,
    } | {name: fit[name] for name in COSTS}


def labels(case):
    return case.table.get("intervention", pd.Series("", case.table.index)).fillna("")


@cache
def load_baseline():
    return runpy.run_path(str(BASELINE))["learn"]


def baseline(case):
    """Its SHD from the real system's rows, and with up to three hidden factors if there are any."""
    real = np.ones(len(case.table), bool)
    if "fidelity" in case.table:
        name = case.options["fidelities"][-1].name
        real = (case.table["fidelity"].fillna(name) == name).to_numpy()
    intervened = [[name in label.split(";") for name in case.variables] for label in labels(case)]
    data = case.table[case.variables].to_numpy()[real], np.array(intervened)[real]
    factors = {"baseline": 0} | ({"with factors": 3} if case.hidden_causes else {})
    return {key: expected_shd(load_baseline()(*data, k), case.truth) for key, k in factors.items()}


def peers(case):
    """The SHD of PC, on the observational rows, and of GIES, on all rows pooled. An edge that they
    leave undirected is either way with probability one half."""
    import gies
    from causallearn.search.ConstraintBased.PC import pc

    names = case.variables
    groups = {label: rows[names].to_numpy() for label, rows in case.table.groupby(labels(case))}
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


class Yardsticks:
    """Runs each other method once per table, and keeps its scores in the JSON file `path`."""

    def __init__(self, path):
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def score(self, method, case):
        values = case.table[case.variables].select_dtypes("number").dropna()
        if values.shape != (len(case.table), len(case.truth)):
            return {}
        if len(case.truth) > MOST_PEER_VARIABLES:
            return {}
        content = pd.util.hash_pandas_object(case.table).to_numpy().tobytes() + case.truth.tobytes()
        key = f"{method.__name__} {hashlib.sha256(content).hexdigest()}"
        if key not in self.known:
            self.known[key] = method(case)
            if self.path:
                self.path.write_text(json.dumps(self.known))
        return self.known[key]


def summary(rows):
    groups = pd.DataFrame(rows).groupby("case", sort=False)
    table = groups.mean()
    if "failed" in table:
        table["failed"] = groups["failed"].sum()
    if "sure" in table:
        table["false %"] = 100 * table["sure and false"] / table["sure"]
    for ratio, cost in zip(["time ratio", "CPU ratio", "memory ratio"], COSTS, strict=True):
        if cost in table and f"other {cost}" in table:
            table[ratio] = table[cost] / table[f"other {cost}"]
    return table[[name for name in COLUMNS if name in table]].round(2).to_string(na_rep="")


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = f"{', '.join(CASES)}; or a group: {', '.join(GROUPS)}"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=names)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--peer-seeds", type=int, default=0, help="seeds to run PC and GIES on")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--cache", type=Path, help="a file that keeps the other methods' scores")
    parser.add_argument("--against", metavar="CHECKOUT", help="also fit with this built checkout")
    parser.add_argument("--plot", help="where to draw the reliability diagram")
    options = parser.parse_args()
    named = [case for name in options.cases or CASES for case in GROUPS.get(name, [name])]
    options.cases = list(dict.fromkeys(named))
    if unknown := [name for name in named if name not in CASES]:
        parser.error(f"no case or group is called {unknown[0]!r}")
    if not options.no_baseline and not (BASELINE.is_file() and find_spec("numba")):
        print(f"no baseline: it needs numba and {BASELINE}", file=sys.stderr)
        options.no_baseline = True
    return options


def run(options, ours, other):
    rows, pairs, yardsticks = [], [], Yardsticks(options.cache)
    for name in options.cases:
        for number in range(options.seeds):
            seed = options.first_seed + number
            try:
                case = CASES[name](seed)
            except FileNotFoundError as error:
                print(f"{name} is skipped: there is no {error.filename}", file=sys.stderr)
                break
            fit = ours.fit(case.table, case.options, seed)
            row = score(fit, case.truth) | {"empty": case.truth.sum()}
            notes = [fit["error"]] if "error" in fit else fit["warnings"]
            if other:
                theirs = other.fit(case.table, case.options, seed)
                scores = score(theirs, case.truth)
                compared = ["SHD", "sure and false", *COSTS]
                row |= {f"other {key}": scores[key] for key in compared if key in scores}
                notes += [f"{options.against}: {theirs['error']}"] if "error" in theirs else []
            if not options.no_baseline:
                row |= yardsticks.score(baseline, case)
            if number < options.peer_seeds:
                row |= yardsticks.score(peers, case)
            figures = ", ".join(f"{key} {x:.3g}" for key, x in row.items())
            print(f"{name} {seed}: {figures}", *notes, sep="\n    ", file=sys.stderr)
            rows.append({"case": name} | row)
            if "error" not in fit:
                apart = ~np.eye(len(case.truth), dtype=bool)
                p, true = fit["probabilities"][apart], case.truth[apart]
                pairs.append(pd.DataFrame({"case": name, "p": p, "true": true}))
    return rows, pairs


def main():
    options = arguments()
    with ExitStack() as stack:
        ours, other = (
            folder and stack.enter_context(closing(Checkout(folder)))
            for folder in (Path(__file__).resolve().parents[1], options.against)
        )
        rows, pairs = run(options, ours, other)
    if rows:
        print(summary(rows))
    if options.plot and pairs:
        reliability(pd.concat(pairs), options.plot)
    return int(not rows or any("failed" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())

"""The time and memory of whole fits, each beside its yardstick in the same run.

python bench/speed.py [PART ...] [--against CHECKOUT] [--seeds 3] [--sizes 100 500 1000]

Each fit runs in a process of its own, after a small one that loads every module. Times are CPU
seconds on one thread, but by the clock where there are two. Peak memory is that of the whole
process, with the table. FLOP is `flopsearch`, with 20 restarts. --against names a built checkout
of another version.

A pair is wrong if it is joined in one of the graph and the truth, and not in the other. A mark is
wrong if the pair differs between their equivalence classes.
"""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parents[1]


def timed(work):
    clock, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, {"clock": time.perf_counter() - clock, "CPU": time.process_time() - cpu}


def measure(path):
    """The child process. It replaces the job in `path` by its figures."""
    name, arguments = pd.read_pickle(path)
    Path(path).write_bytes(pickle.dumps(globals()[name](*arguments)))


def fitting(table, ask):
    import mfcd

    warnings.simplefilter("ignore")
    mfcd.fit(np.random.default_rng(0).normal(size=(50, 2)), variables=["A", "B"])
    posterior, figures = timed(lambda: mfcd.Study(table).ask() if ask else mfcd.fit(table))
    figures["GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if not ask:
        figures["graph"] = nx.to_numpy_array(posterior.graph(), posterior.variables, weight=None)
    return figures


def estimating(works):
    """The least of 20 calls on each problem."""
    import mfcd

    def least(arrays, *designs):
        call = partial(mfcd.mutual_information, mfcd.Particles.mlp(**arrays), *designs)
        return min(timed(call)[1]["CPU"] for _ in range(20))

    return [least(*work) for work in works]


def in_child(job, *arguments, checkout=HERE, threads=1):
    count = str(threads)
    settings = {"PYTHONPATH": str(checkout), "MFCD_NUM_THREADS": count, "OMP_NUM_THREADS": count}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.pickle"
        pd.to_pickle((job.__name__, arguments), path)
        # A child's peak starts from its parent's, so a small shell stands between them.
        command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, "--measure", path]
        subprocess.run(command, env=os.environ | settings, check=True)
        return pickle.loads(path.read_bytes())


def fit(table, checkout=HERE, threads=1, ask=False):
    return in_child(fitting, table, ask, checkout=checkout, threads=threads)


def flop(table):
    import flopsearch

    values = np.ascontiguousarray(table)
    marks, figures = timed(lambda: flopsearch.flop(values, 2.0, restarts=20))
    return figures | {"class": marks > 0}


def equivalence_class(graph):
    """The graph with each reversible edge both ways (Chickering, 1995)."""
    graph, both = graph > 0, graph > 0
    order = list(nx.topological_sort(nx.DiGraph(graph)))
    place = np.argsort(order)
    for child in order:
        if len(parents := np.flatnonzero(graph[:, child])):
            last = parents[place[parents].argmax()]
            compelled = graph[:, last] & ~both[last]
            unshielded = (graph[:, child] & ~graph[:, last]).sum() > 1
            if not unshielded and not (compelled & ~graph[:, child]).any():
                both[child] |= graph[:, child] & ~compelled
    return both


def errors(found, truth, name):
    truth = equivalence_class(truth)
    pairs, marks = (found | found.T) != (truth | truth.T), found != truth
    return {f"{name} pairs": pairs.sum() / 2, f"{name} marks": (marks | marks.T).sum() / 2}


def linear(options):
    from posterior_cases import ordinary, simulated

    makers = {
        "random model": lambda seed, d: simulated(seed, d),
        "ordinary": lambda seed, d: ordinary(seed, "linear", variables=d, edges_per_variable=2),
    }
    for d in options.sizes:
        for name, make in makers.items() if d <= 100 else list(makers.items())[:1]:
            for seed in options.seeds if d <= 100 else options.seeds[:1]:
                case = make(seed, d)
                ours, theirs = fit(case.table), flop(case.table)
                row = {"mfcd": ours["CPU"], "FLOP": theirs["CPU"], "GB": ours["GB"]}
                row |= errors(equivalence_class(ours["graph"]), case.truth, "mfcd")
                yield f"{name}, d = {d}", row | errors(theirs["class"], case.truth, "FLOP")


def mlp_case(seed, rows=1000):
    from posterior_cases import simulated

    return simulated(seed, 20, "mlp", noise_std=0.3, rows=rows)


def beside_other(case, options):
    ours = fit(case.table)
    other = fit(case.table, options.against) if options.against else {}
    return {"mfcd": ours["CPU"], "GB": ours["GB"]} | {
        f"other {key}": other[key] for key in ("CPU", "GB") if other
    }


def mlp(options):
    from posterior_cases import simulated

    for seed in options.seeds:
        yardstick = {"FLOP at 100": flop(simulated(seed, 100).table)["CPU"]}
        yield "d = 20", beside_other(mlp_case(seed), options) | yardstick


def rows(options):
    for seed in options.seeds:
        yield "MLP", {f"{n} rows": fit(mlp_case(seed, n).table)["CPU"] for n in (2600, 26_000)}


def million(options):
    from posterior_cases import simulated

    yield "d = 20", beside_other(simulated(options.seeds[0], 20, rows=10**6), options)


def missing(options):
    from posterior_cases import ordinary

    for seed in options.seeds:
        table = ordinary(seed, "linear", variables=20, edges_per_variable=2).table
        blanked = table.mask(np.random.default_rng(seed).random(table.shape) < 0.3)
        yield "d = 20", {"complete": fit(table)["CPU"], "30% blank": fit(blanked)["CPU"]}


def screen(options):
    from mfcd.simulate import ordinary_system

    seed = options.seeds[0]
    system = ordinary_system("linear", variables=1000, edges_per_variable=2, seed=seed)
    parts = [system.sample(1000, seed=seed).assign(intervention=""), system.screen(10, seed=seed)]
    ours = fit(pd.concat(parts, ignore_index=True))
    wrong = ours["graph"] != system.adjacency
    yield "d = 1000", {"mfcd": ours["CPU"], "GB": ours["GB"], "SHD": (wrong | wrong.T).sum() / 2}


def large(options):
    from posterior_cases import simulated

    ours = fit(simulated(options.seeds[0], 2000).table, threads=2, ask=True)
    yield "d = 2000, fit and ask", {"clock": ours["clock"], "GB": ours["GB"]}


def threads(options):
    from posterior_cases import simulated

    makers = {f"linear, d = {d}": partial(simulated, nodes=d) for d in (100, 500)}
    for name, make in (makers | {"MLP, d = 20": mlp_case}).items():
        for seed in options.seeds:
            table = make(seed).table
            yield name, {f"{n} threads": fit(table, threads=n)["clock"] for n in (1, 2)}


def kernel(options):
    from kernels.work import mlp_work

    sizes = [(20, 160), (50, 100)]
    works = {(d, close): mlp_work(d, count, close=close) for d, count in sizes for close in (1, 0)}
    jobs = [(each.arrays, each.targets, each.values) for each in works.values()]
    checkouts = {"mfcd ms": HERE} | ({"other ms": options.against} if options.against else {})
    for _ in options.seeds:
        times = {key: in_child(estimating, jobs, checkout=at) for key, at in checkouts.items()}
        for number, (d, close) in enumerate(works):
            row = {key: 1e3 * seconds[number] for key, seconds in times.items()}
            yield f"d = {d}, {'close' if close else 'distant'} particles", row


PARTS = {
    part.__name__: part
    for part in (linear, mlp, rows, million, missing, screen, large, threads, kernel)
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--against", metavar="CHECKOUT", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 500, 1000])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()!r}")
    options.seeds = range(100, 100 + options.seeds)
    for part in options.parts or PARTS:
        found = []
        for case, row in PARTS[part](options):
            print(case, {key: round(float(x), 2) for key, x in row.items()}, file=sys.stderr)
            found.append({part: case} | row)
        print(pd.DataFrame(found).groupby(part, sort=False).mean().round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()

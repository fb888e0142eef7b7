"""The family scores on one core, beside its multiply-add ceiling and beside BLAS and LAPACK.

python bench/families.py

Each time is the least of five rounds in CPU seconds, on a scorer with an empty cache. Only the
multiply-adds of Gram matrices and triangular solves count. The library, through NumPy, does those
alone, in batches, on features that are already there.
"""

import os
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import mfcd
from mfcd import _native
from mfcd.kernels import cpu
from mfcd.model.samples import Samples
from mfcd.simulate import ordinary_system

ROWS = 1000
RANDOM = np.random.default_rng(0)


def least(work, prepare=lambda: None):
    def once():
        prepared, start = prepare(), time.process_time()
        work(prepared)
        return time.process_time() - start

    return min(once() for _ in range(5))


def ceiling():
    """In double precision, whose vectors hold half as many numbers."""

    def work(_=None):
        return _native.cpu.multiply_add(cpu.instruction_set(), 5_000_000)

    return work() / least(work) / 2


def fitted(d):
    table = ordinary_system("linear", variables=d, edges_per_variable=2, seed=0).sample(ROWS)
    posterior = mfcd.fit(table, method_options={"mechanism": "linear", "effort": 0.1})
    return posterior._model, posterior._best


def table_gram(model):
    """The one pass over the rows that straight families need."""
    z = np.asfortranarray(model.samples.x)
    ours = least(lambda fresh: fresh.native, lambda: Samples(model.cells, model.samples.rows))
    return ROWS * z.shape[1] ** 2 / 2, ours, least(lambda _: z.T @ z)


def neighbours(model, graph):
    """Each variable's family, and every family with one parent more or fewer."""
    gram, d = model.samples.x.T @ model.samples.x, len(graph)
    sizes = {len(parents) + 1 for parents in graph}
    sets = [np.array([[*p, v] for v, p in enumerate(graph) if len(p) + 1 == k]) for k in sizes]

    def library(_):
        for each in sets:
            factors = np.linalg.cholesky(gram[each[:, :, None], each[:, None, :]])
            solved = np.linalg.inv(factors) @ gram[each]
            np.einsum("fkd,fkd->fd", solved, solved)

    count = d * sum((len(parents) + 2) * (len(parents) + 5) / 2 for parents in graph)
    ours = least(lambda scorer: scorer.climbed_scores(graph, 1), lambda: replace(model).scorer)
    return count, ours, least(library)


def curved(model, parents, count=100):
    """Families with the two standing bases of 4 and up to 7 ramps for each parent."""
    d = model.samples.x.shape[1]
    drawn = [RANDOM.permutation(d)[: parents + 1].tolist() for _ in range(count)]
    families = [(some[0], sorted(some[1:])) for some in drawn]
    sizes = [parents * (ramps + 1) + 2 for ramps in (4, min(7, 28 // parents))]
    features = [RANDOM.normal(size=(size, ROWS)) for size in sizes]

    def library(_):
        for z in features:
            np.linalg.cholesky([z @ z.T for _ in range(count)])

    ours = least(lambda s: s.scores(families, 1), lambda: replace(model, curves=True).scorer)
    return count * ROWS * sum(size * (size + 1) / 2 for size in sizes), ours, least(library)


def main():
    os.environ["MFCD_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore")
    (small, _), (large, graph) = fitted(20), fitted(500)
    found = {
        "the table's Gram matrix, d = 500": table_gram(large),
        "all neighbours of 500 straight families": neighbours(large, graph),
    } | {f"100 curved families of {k} parents": curved(small, k) for k in (2, 4)}
    count, ours, library = np.array(list(found.values())).T
    most = ceiling()
    print(f"ceiling: {most / 1e9:.1f} billion multiply-adds a second, {cpu.instruction_set()}")
    columns = {"ms": ours * 1e3, "% of ceiling": 100 * count / ours / most}
    print(pd.DataFrame(columns | {"library ms": library * 1e3}, list(found)).round(1).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""Fits tables with one checkout's mfcd, each in a forked process whose peak memory can be read.

A server imports that mfcd once. Only plain data pass between it and the benchmark, since two
checkouts do not share their classes.
"""

import dataclasses
import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import networkx as nx
import numpy as np


class Checkout:
    def __init__(self, folder):
        command = [sys.executable, __file__, Path(folder).resolve()]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            pickle.load(self._server.stdout)
        except EOFError:
            sys.exit(f"cannot fit with the mfcd in {folder}")

    def fit(self, table, options, seed):
        """The dict that `measure` returns, or one with an `error`."""
        fidelities = [dataclasses.asdict(each) for each in options.get("fidelities", ())]
        pickle.dump((table, options | {"fidelities": fidelities, "seed": seed}), self._server.stdin)
        self._server.stdin.flush()
        return pickle.load(self._server.stdout)

    def close(self):
        self._server.communicate()


def measure(table, options):
    import mfcd

    options["fidelities"] = [mfcd.Fidelity(**each) for each in options["fidelities"]] or None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start, cpu = time.perf_counter(), time.process_time()
        posterior = mfcd.fit(table, **options)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    raised = [str(each.message) for each in caught if issubclass(each.category, mfcd.MfcdWarning)]
    return {
        "seconds": seconds,
        "CPU seconds": cpu,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "probabilities": posterior.edge_probabilities().to_numpy(),
        "graph": nx.to_numpy_array(
            getattr(posterior, "_summary", posterior.graph)(), posterior.variables, weight=None
        ),
        "warnings": list(dict.fromkeys([*raised, *posterior.diagnostics.warnings])),
    }


def serve(folder):
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a fit prints must stay out of the replies
    sys.path.insert(0, str(folder))
    import mfcd
    from mfcd import _native

    if not Path(mfcd.__file__).is_relative_to(folder):
        sys.exit(f"{folder} holds no mfcd")
    if not Path(_native.__file__).is_relative_to(folder):
        print(f"{folder} is not built, so it runs {_native.__file__}", file=sys.stderr)
    # A first fit loads the modules that are imported on use. One thread keeps forking safe.
    with patch.dict(os.environ, MFCD_NUM_THREADS="1"), warnings.catch_warnings(action="ignore"):
        mfcd.fit(np.random.default_rng(0).normal(size=(50, 2)), variables=["A", "B"])

    reply = "ready"
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            fit = process.submit(measure, *request)
            error = fit.exception()
        reply = {"error": f"{type(error).__name__}: {error}"} if error else fit.result()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))

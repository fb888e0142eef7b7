"""Rough treatment of a file, in forks of one warm process. Prints what it saw as JSON.

Usage: stress.py kills|full_disk|together study|optimiser FILE RESULTS
"""

import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
import time
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from conftest import Bench

from mfcd.journal import store

KILLS = 50
FORMAT_1 = {"study": "study/formats/format-1.mfcd", "optimiser": "cbo/format-1-graph.cbo"}


def fork(work):
    if child := os.fork():
        return child
    status = 1
    try:
        work()
        status = 0
    except OSError as error:
        print(error, file=sys.stderr)
        status = 3
    finally:
        os._exit(status)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def summary(path):
    """All that the file holds of results, money and options."""
    if not path.exists():
        return "no file"
    client = bench.load(path)
    ledger = client._journal.sync()
    with closing(sqlite3.connect(path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    rows = ledger.samples()
    return (
        f"format {version}, {len(rows)} rows, {np.nansum(rows.values):.6f} in sum, levels "
        f"{rows.level.sum()}, {client.spent:g} spent, {client.reserved:g} reserved, "
        f"budget {client.budget}, {len(ledger.amendments)} amendments"
    )


def operations(path, results):
    """For each, the file to start from, and what is done to a copy of it."""
    more = {"domains": {"X": (0, 1)}}
    if bench.kind == "study":  # which states all rows again
        more = {"fidelities": [{"name": "screen", "noise_std": 1.0}, {"name": "real"}]}
    old, fresh = Path(__file__).parents[1] / FORMAT_1[bench.kind], bench.start()._journal.store
    return {
        "init": (None, fresh.move_to),
        "ask": (path, lambda copy: bench.load(copy).ask()),
        "tell": (path, lambda copy: bench.load(copy).tell(results)),
        "amend": (path, lambda copy: bench.load(copy).amend(budget=99, **more)),
        "migration": (old, lambda copy: bench.load(copy).amend(budget=999)),
    }


def afresh(source, copy):
    Path(f"{copy}-journal").unlink(missing_ok=True)  # SQLite leaves one that it never relied on
    copy.unlink(missing_ok=True)
    if source:
        shutil.copy(source, copy)
    return summary(copy)


def kills(path, results):
    copy = path.with_name("copy")
    return {name: kill(copy, *each) for name, each in operations(path, results).items()}


def kill(copy, source, operation):
    """Kill an operation at a random time after it starts to write.

    The typical delay grows when its work was lost and shrinks when it landed, so that the kills
    crowd round the commit on a machine of any speed.
    """
    before = afresh(source, copy)
    if source:
        operation(copy)  # here, so that no fork pays for first use
    else:
        wait(fork(lambda: operation(copy)))
    after = summary(copy)
    random, delay, seen = np.random.default_rng(0), 0.004, Counter()

    def announcing(function):
        return lambda *given: (os.write(starting, b"!"), function(*given))[1]

    def work():
        store.Store.append = announcing(store.Store.append)
        store._new_file = announcing(store._new_file)
        operation(copy)
        signal.pause()

    for _ in range(KILLS):
        afresh(source, copy)
        started, starting = os.pipe()
        child = fork(work)
        os.close(starting)
        os.read(started, 1)
        time.sleep(random.uniform(0, 2 * delay))
        os.kill(child, signal.SIGKILL)
        assert wait(child) == -signal.SIGKILL
        os.close(started)
        unfinished = [*copy.parent.glob("*-journal"), *copy.parent.glob(".*.draft")]
        seen["in mid-write"] += bool(unfinished)
        outcome = summary(copy)
        seen[{before: "before", after: "after"}.get(outcome, outcome)] += 1
        delay *= 1.3 if outcome == before else 0.6
        for each in unfinished:
            each.unlink(missing_ok=True)
    return seen


def full_disk(path, results):
    """Let files grow by ever more, until the operation fits."""
    copy, seen = path.with_name("copy"), {}
    for name, (source, operation) in operations(path, results).items():
        before, seen[name] = afresh(source, copy), []

        for limit in np.geomspace(1000, 3e6, 9).astype(int).tolist():

            def work(limit=limit, operation=operation):
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
                operation(copy)

            status = wait(fork(work))
            is_same = summary(copy) == before and (
                not source or copy.read_bytes() == source.read_bytes()
            )
            seen[name].append([status, is_same, len(list(copy.parent.glob(".*")))])
            if not status:
                break
    return seen


def together(path, results):
    """Two processes each ask and tell until the budget is gone. Both also tell the same results."""

    def work():
        client, bench.random = bench.load(path), np.random.default_rng(os.getpid())
        client.tell(results)
        while len(plan := client.ask(n=2)):
            client.tell(bench.fill(plan))

    return [wait(child) for child in [fork(work), fork(work)]]


if __name__ == "__main__":
    treatment, kind, file, results_file = sys.argv[1:]
    bench = Bench(kind)
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[treatment](Path(file), pd.read_csv(results_file))))

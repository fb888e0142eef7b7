"""Rough treatment of a study file, in forks of one warm process. Prints what it saw as JSON.

Usage: stress.py kills|full_disk|together STUDY RESULTS
"""

import json
import os
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from mfcd.journal import store
from mfcd.study import load


def fork(work, *arguments):
    if child := os.fork():
        return child
    status = 1
    try:
        work(*arguments)
        status = 0
    except OSError as error:
        print(error, file=sys.stderr)
        status = 3
    finally:
        os._exit(status)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def summary(path):
    ledger = load(path)._journal.sync()
    return f"{len(ledger.samples())} rows, {ledger.spent:g} spent, {len(ledger.pending)} pending"


def kills(path, results):
    """Kill a tell at a random time after it starts to write.

    The typical delay grows when the tell was lost and shrinks when it landed, so that the kills
    crowd round the commit on a machine of any speed.
    """
    random, delay = np.random.default_rng(0), 0.002
    seen, untold, copy = Counter(), summary(path), path.with_name("copy.db")
    append = store.Store.append
    load(shutil.copy(path, copy)).tell(results)  # so that no fork pays for first use

    def tell():
        store.Store.append = lambda *given: (os.write(starting, b"!"), append(*given))
        study.tell(results)
        signal.pause()

    for _ in range(200):
        study = load(shutil.copy(path, copy))
        started, starting = os.pipe()
        child = fork(tell)
        os.close(starting)
        os.read(started, 1)
        time.sleep(random.uniform(0, 2 * delay))
        os.kill(child, signal.SIGKILL)
        assert wait(child) == -signal.SIGKILL
        os.close(started)
        journal = Path(f"{copy}-journal")
        seen["in mid-write"] += journal.exists()
        outcome = summary(copy)
        seen[outcome] += 1
        delay *= 1.1 if outcome == untold else 0.8
        journal.unlink(missing_ok=True)  # SQLite leaves one that it never came to rely on
    return seen


def full_disk(path, results):
    """Let the file grow by ever more, until the tell fits."""
    seen, before = [], path.read_bytes()

    def tell(limit):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        load(path).tell(results)

    for limit in np.geomspace(1000, 20 * len(before), 12).astype(int).tolist():
        status = wait(fork(tell, limit))
        seen.append([status, summary(path), path.read_bytes() == before])
        if not status:
            break
    return seen


def together(path, results):
    """Two processes each ask and tell until the budget is gone. Both also tell the same extras."""

    def work():
        study, random = load(path, strategy="random"), np.random.default_rng(os.getpid())
        study.tell(results)
        while len(plan := study.ask(n=2)):
            plan[list("ABCD")] = random.normal(size=(len(plan), 4))
            study.tell(plan)

    return [wait(child) for child in [fork(work), fork(work)]]


if __name__ == "__main__":
    treatment, study_path, results_path = sys.argv[1:]
    print(json.dumps(globals()[treatment](Path(study_path), pd.read_csv(results_path))))

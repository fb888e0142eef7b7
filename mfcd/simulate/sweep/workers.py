"""Carry out runs on local processes or on a Dask cluster. Each yields a record as a run ends."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Generator
from contextlib import redirect_stdout, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.imports import described
from mfcd.core.threads import thread_count
from mfcd.kernels.cuda_device import visible_cards
from mfcd.simulate import loop
from mfcd.simulate.oracles import ask_oracle, true_graph
from mfcd.simulate.scoring import score_empty_graph
from mfcd.simulate.sweep.spec import Run

CONNECT_SECONDS = 30  # a scheduler may have been started just before

Record = dict[str, Any]  # plain JSON: `metrics`, `history` and `warnings`, or else `error`

_kept: dict[str, loop.Start] = {}


def execute(run: Run) -> Record:
    """The outcome of one run. A failure is an outcome too."""
    try:
        with warnings.catch_warnings(action="ignore", category=MfcdWarning):
            return _outcome(run)
    except Exception as error:
        return _failure(error)


def _outcome(run: Run) -> Record:
    work, further = run.work, run.own.metrics()
    if work["method"] == "empty":
        system = run.system()
        truth = true_graph(system, ask_oracle(system, 1, {}, run.fidelities()[-1], 0).columns)
        if truth is None:
            raise InputError("the empty graph cannot be scored, since the system has no adjacency")
        metrics = score_empty_graph(truth) | further.scores(None, system, truth, 0.0)
        return {"metrics": metrics, "history": [{"cost": 0.0} | metrics]}
    start = _first_fit(run).following(run.own.strategy(work["strategy"]))
    batch = work["budget"] / work["batches"] if work["mode"] == "batch" and work["budget"] else None
    result = loop.spend(start, work["budget"], batch, further)
    return {
        "metrics": result.metrics,
        "history": result.history.to_dict("records"),
        "warnings": " ".join(result.study.posterior.diagnostics.warnings),
    }


def _first_fit(run: Run) -> loop.Start:
    """A worker keeps its last one, which the next run often shares."""
    import torch

    torch.set_num_threads(1)  # its sums round differently with each number of threads
    if (start := _kept.get(run.start_key)) is None:
        _kept.clear()
        work = run.work
        start = _kept[run.start_key] = loop.begin(
            run.system(),
            run.fidelities(),
            method=run.own.method(work["method"]),
            method_options=work["options"],
            **{k: work[k] for k in ("observations", "samples", "seed", "about", "max_targets")},
        )
    return start


def _failure(error: BaseException) -> Record:
    return {"error": described(error)}


def run_locally(runs: list[Run], workers: int) -> Generator[tuple[Run, Record], None, None]:
    """Each process holds one run at a time, so a process that dies takes only that run with it."""
    waiting, workers = deque(runs), min(workers, len(runs))
    processes: dict[Connection, BaseProcess] = {}
    idle: list[Connection] = []
    busy: dict[Connection, Run] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                pipe = idle.pop() if idle else _start(processes, workers)
                busy[pipe] = waiting.popleft()
                with suppress(ConnectionError):  # a dead process shows when its pipe is read
                    pipe.send(busy[pipe])
            for pipe in cast(list[Connection], wait(list(busy))):
                try:
                    record = pipe.recv()
                    idle.append(pipe)
                except (EOFError, ConnectionError):
                    processes[pipe].join()
                    record = {"error": f"the worker died with exit code {processes[pipe].exitcode}"}
                yield busy.pop(pipe), record
    finally:
        for process in processes.values():
            if process.pid is not None:  # or else it never started
                process.kill()
                process.join()


def _start(processes: dict[Connection, BaseProcess], workers: int) -> Connection:
    # Numerical libraries read these as they load, before any code of ours runs in the child.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    ours, theirs = context.Pipe()
    environment = {"MFCD_NUM_THREADS": str(max(1, thread_count() // workers))}
    if cards := visible_cards():
        environment["CUDA_VISIBLE_DEVICES"] = cards[len(processes) % len(cards)]
    processes[ours] = context.Process(target=_serve, args=(theirs, environment))
    processes[ours].start()
    theirs.close()
    return ours


def _serve(pipe: Connection, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ.update(environment)
    with redirect_stdout(sys.stderr), suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            pipe.send(execute(pipe.recv()))


def run_on_dask(runs: list[Run], address: str) -> Generator[tuple[Run, Record], None, None]:
    """The scheduler gives a lost worker's runs to another. Only this process writes results."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'mfcd[dask]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        for file in runs[0].own.files():
            try:
                client.upload_file(str(file))
            except Exception as error:
                raise InputError(f"the cluster cannot import {file}: {described(error)}") from error
        futures = {
            client.submit(execute, run, pure=False, priority=-order): run
            for order, run in enumerate(runs)
        }
        for future in as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise InputError(f"lost the scheduler at {address}; run again to resume")
            try:
                record = future.result()
            except Exception as error:  # such as a run that killed worker after worker
                record = _failure(error)
            yield futures.pop(future), record
            future.release()

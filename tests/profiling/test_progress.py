"""A command shows its progress on a terminal alone, and Ctrl-C leaves the study whole."""

import io
import os
import select
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import mfcd
from mfcd.activity import counted, doing, shown
from mfcd.journal import journal_of
from mfcd.study.amending import amendment

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30)).cumsum(axis=1)).add_prefix("x")


def test_python_is_silent_off_a_terminal(capfd):
    with mfcd.progress():
        mfcd.fit(TABLE.iloc[:, :3])
    assert capfd.readouterr() == ("", "")


def test_the_line_names_the_loops_and_the_innermost_step(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console, deadline = Console(file=io.StringIO(), force_terminal=True), time.monotonic() + 30
    with shown("Fitting", console), doing("outer"), doing("search"):
        for _ in counted("fold", "ab"):
            while "of 2" not in console.file.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
    assert "fold 1 of 2, search" in console.file.getvalue()
    assert "outer" not in console.file.getvalue()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pseudo-terminals")
def test_ctrl_c_during_a_long_fit_leaves_the_study_as_it_was(tmp_path):
    study = mfcd.Study(TABLE, path=tmp_path / "study", method_options={"effort": 0.01})
    journal = journal_of(study)  # `amend` itself would run the long fit
    journal.write(*amendment(journal.terms, journal.sync(), {"method_options": {"effort": 1000}}))
    before, (screen, terminal) = study.path.read_bytes(), os.openpty()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's is off
    with subprocess.Popen(
        [sys.executable, "-m", "mfcd", "ask", study.path],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1"},
    ) as command:
        signal.signal(signal.SIGINT, handler)
        os.close(terminal)
        try:
            seen = b""
            while b"%" not in seen and select.select([screen], [], [], 120)[0]:
                seen += os.read(screen, 4096)
            command.send_signal(signal.SIGINT)
            assert command.wait(120) == 130
        finally:
            command.kill()
        assert not command.stdout.read()
    seen += os.read(screen, 65536)
    os.close(screen)
    assert b"Planning" in seen and b"search" in seen and b"Traceback" not in seen
    assert study.path.read_bytes() == before

"""Programs written against the first release import these modules from the top of the package."""

import subprocess
import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["dataset", "errors", "fidelity", "scaling", "threads"])
def test_an_old_path_is_the_same_module(name):
    assert import_module(f"mfcd.{name}") is import_module(f"mfcd.core.{name}")


@pytest.mark.parametrize(
    "program",
    [
        "warnings.simplefilter('error', mfcd.errors.MfcdWarning)",
        "warnings._setoption('error::mfcd.errors.MfcdWarning')",  # as -W and pytest.ini name it
        "from mfcd.errors import MfcdWarning; warnings.simplefilter('error', MfcdWarning)",
    ],
)
def test_a_warning_filter_takes_the_old_path(program):
    code = f"import mfcd, warnings; {program}; warnings.warn('heard', mfcd.MfcdWarning)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("MfcdWarning: heard\n")

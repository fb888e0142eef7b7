"""Multi-fidelity active causal discovery: which experiment to run next, and on which instrument."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from mfcd.core.moved import MOVED, Redirect

if TYPE_CHECKING:
    from mfcd.activity import progress
    from mfcd.core.errors import InputError, MfcdWarning
    from mfcd.core.fidelity import Fidelity
    from mfcd.fitting import fit
    from mfcd.kernels import Particles, batch_information, log_likelihood, mutual_information
    from mfcd.profiling import profile
    from mfcd.study import Study, load

    _native: Any

__version__ = "0.1.0"

# Python started in a checkout imports this folder, which has no compiled module after a plain
# `pip install .`; the installed copy then supplies it.
__path__ = extend_path(__path__, __name__)
if find_spec("mfcd._native") is None:
    raise ImportError(
        f"{__path__[0]} has no compiled module for this Python: "
        "run `pip install -e .` in the checkout"
    )

# First, since an earlier release's files may lie on the extended path.
sys.meta_path.insert(0, Redirect())

__all__ = [
    "Fidelity",
    "InputError",
    "MfcdWarning",
    "Particles",
    "Study",
    "batch_information",
    "fit",
    "load",
    "log_likelihood",
    "mutual_information",
    "profile",
    "progress",
]

# Names load on first use, so that `mfcd --help` does not wait for torch.
_HOMES = {
    "Fidelity": "core.fidelity",
    "InputError": "core.errors",
    "MfcdWarning": "core.errors",
    "Particles": "kernels",
    "Study": "study",
    "batch_information": "kernels",
    "fit": "fitting",
    "load": "study",
    "log_likelihood": "kernels",
    "mutual_information": "kernels",
    "profile": "profiling",
    "progress": "activity",
}


def __getattr__(name: str) -> Any:
    if f"mfcd.{name}" in MOVED:
        return import_module(f"mfcd.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mfcd' has no attribute {name!r}")
    return getattr(import_module(f"mfcd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)

"""The user's own code, named by an import path such as "lab:bootstrap"."""

import re
import sys
from importlib import invalidate_caches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mfcd.core.errors import InputError


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[\w.]+:[\w.]+", name) is not None


def refuse_dotted(option: str, name: object) -> None:
    """Refuse "lab.bootstrap", which is meant for an import path."""
    if isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)+", name):
        meant = ":".join(name.rsplit(".", 1))
        raise InputError(f"{option}: an import path is MODULE:NAME, so {meant!r}, not {name!r}")


def imported(option: str, path: str, folder: Path = Path()) -> Any:
    """What `path` names. `folder` is searched first, as a script's own is."""
    if str(folder.absolute()) not in sys.path:
        sys.path.insert(0, str(folder.absolute()))
    invalidate_caches()
    try:
        return resolve_name(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"{option}: cannot import {path!r}: {described(error)}") from error


def reference(code: object) -> str:
    """How a file names a function or an import path: in brackets, which nothing imports."""
    if isinstance(code, str):
        return f"<{code}>"
    return f"<{getattr(getattr(code, 'func', code), '__module__', '')}:{name_of(code)}>"


def is_reference(name: object) -> bool:
    return isinstance(name, str) and name.startswith("<")


def name_of(function: object) -> str:
    """What to call a function in a message or a column's header."""
    function = getattr(function, "func", function)  # of a functools.partial
    return getattr(function, "__name__", type(function).__name__)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"

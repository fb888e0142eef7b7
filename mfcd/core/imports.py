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


def imported(option: str, path: str, folder: Path = Path()) -> Any:
    """What `path` names. Its module is an installed one, or else a file in `folder`."""
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))  # last, so that no file there hides a package
    invalidate_caches()
    try:
        return resolve_name(path)
    except Exception as error:
        raise InputError(f"{option}: cannot import {path!r}: {described(error)}") from error


def name_of(function: object) -> str:
    """What to call a function in a message or a column's header."""
    function = getattr(function, "func", function)  # of a functools.partial
    return getattr(function, "__name__", type(function).__name__)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"

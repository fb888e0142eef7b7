"""Keeps `mfcd.errors` and the other released import paths of `mfcd.core`'s modules working."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {f"mfcd.{name}" for name in ("dataset", "errors", "fidelity", "scaling", "threads")}


class Redirect(MetaPathFinder, Loader):
    """An old name imports the very module that has the new one, and only when it is asked for."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(module.__name__.replace(".", ".core."))

"""The user's own systems, posteriors, strategies and metrics, named by import path."""

import hashlib
import inspect
import sys
from pathlib import Path
from typing import Any

from mfcd.core.errors import InputError
from mfcd.core.imports import described, imported, is_import_path, refuse_dotted
from mfcd.design import Strategy
from mfcd.simulate.oracles import Oracle
from mfcd.simulate.scoring import Further


class OwnCode:
    """What one sweep file imports. It holds only names, so that each worker imports for itself."""

    KEYS = ("system", "method", "strategy")

    def __init__(self, folder: Path, metrics: Any) -> None:
        self._folder = folder.absolute()
        self._metrics = metrics if isinstance(metrics, list) else [metrics]
        self._digests: dict[str, str] = {}  # of the file that each import path names
        for name in self._metrics:
            refuse_dotted("metrics", name)
            self._load("metrics", name)

    def load(self, settings: dict[str, Any]) -> None:
        """Import what these settings name, so that a mistake shows before anything runs."""
        for key in self.KEYS:
            self._load(key, settings[key])
        if is_import_path(name := settings["system"]):
            signature = inspect.signature(self._get("system", name))
            try:
                signature.bind(seed=0, **settings["system_options"])
            except TypeError as error:
                raise InputError(f"{name} cannot take seed and system_options: {error}") from None

    def _load(self, key: str, name: Any) -> None:
        if not is_import_path(name) or name in self._digests:
            return
        found = self._get(key, name)
        if not callable(found) and not (key == "strategy" and hasattr(found, "choose")):
            raise InputError(f"{key}: {name!r} should be a function or a class, not {found!r:.80}")
        file = getattr(sys.modules[name.partition(":")[0]], "__file__", None)
        self._digests[name] = hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()

    def fingerprint(self, settings: dict[str, Any]) -> dict[str, list[str]]:
        """What a run's outcome depends on besides its settings, so that edited code runs again."""
        names = [*(settings.get(key) for key in self.KEYS), *self._metrics]
        parts = {
            "metrics": sorted(self._metrics),
            "code": sorted({self._digests[name] for name in names if name in self._digests}),
        }
        return {key: part for key, part in parts.items() if part}

    def files(self) -> list[Path]:
        """The modules that were imported from beside the sweep file, each after those it needs."""
        files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
        return [Path(f) for f in files if self._digests and f and Path(f).parent == self._folder]

    def system(self, name: str, seed: int, options: dict[str, Any]) -> Oracle:
        make = self._get("system", name)
        try:
            return make(seed=seed, **options)
        except Exception as error:
            raise InputError(f"the system {name} raised {described(error)}") from error

    def method(self, name: str) -> Any:
        return self._get("method", name)

    def strategy(self, name: str) -> str | Strategy:
        """A class gives each run a new object."""
        found = self._get("strategy", name)
        return found() if isinstance(found, type) else found

    def metrics(self) -> Further:
        return Further([self._get("metrics", name) for name in self._metrics])

    def _get(self, key: str, name: Any) -> Any:
        return imported(key, name, self._folder) if is_import_path(name) else name

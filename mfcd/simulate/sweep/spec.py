"""Turn a sweep file into the runs that it asks for."""

import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mfcd.core.errors import InputError, position
from mfcd.core.fidelity import Fidelity
from mfcd.core.imports import is_import_path, refuse_dotted
from mfcd.design import STRATEGIES
from mfcd.options import read_toml
from mfcd.posterior import METHODS
from mfcd.simulate.checks import not_negative, whole
from mfcd.simulate.dream import GeneNetwork, load_network
from mfcd.simulate.models import GRAPHS, network_file, random_model
from mfcd.simulate.oracles import Oracle, instruments
from mfcd.simulate.ordinary import KINDS, ordinary_system
from mfcd.simulate.sweep.own import OwnCode

MAX_RUNS = 100_000

Settings = dict[str, Any]

# The keys of a sweep file, with their defaults. A plot shows one problem, with a line for each
# contender.
SIZE: Settings = {"nodes": 10, "edges_per_variable": 2}
MODEL: Settings = {**SIZE, "mechanism": "linear", "noise_std": 0.01, "unequal_noise": False}
PROBLEM: Settings = {
    "system": "",
    "system_options": {},
    "graph": "er",
    **MODEL,
    "knockdowns": True,
    "observations": 1000,
    "samples": 1,
    "oracles": 1,
    "max_targets": 1,
    "mode": "single",
    "batches": 1,
}
CONTENDER: Settings = {
    "method": "collapsed",
    "options": {},
    "strategy": "information-per-cost",
    "about": "graph",
}
DEFAULTS: Settings = {**PROBLEM, **CONTENDER, "label": "", "budget": 40, "seeds": 10}
# At their defaults these are no part of a run's key, so runs saved by 0.1.0 are still found.
_LATER_KEYS = ("system", "system_options", "unequal_noise", "max_targets", "batches")

_CHOICES = {
    "system": ["", *KINDS],
    "method": [*METHODS, "empty"],
    "strategy": list(STRATEGIES),
    "about": ["graph", "model"],
    "mode": ["single", "batch"],
}
_TYPES = {
    **dict.fromkeys(["graph", "label"], str),
    **dict.fromkeys(["options", "system_options"], dict),
    **dict.fromkeys(["knockdowns", "unequal_noise"], bool),
}
_TYPE_NAMES = {str: "text", dict: "a table such as {beta = 0.8}", bool: "true or false"}


@dataclass(frozen=True)
class Run:
    """One row of the results. It holds all that a worker needs, so no file has to be shared."""

    settings: Settings
    own: OwnCode
    network: GeneNetwork | None = None
    network_digest: str = ""

    @cached_property
    def work(self) -> Settings:
        """The settings that the outcome depends on."""
        idle = {"budget": 0.0, "mode": "single", "batches": 1, "max_targets": 1}
        return self.settings | (idle if self.settings["strategy"] == "none" else {}) | {"label": ""}

    @cached_property
    def key(self) -> str:
        """A name for the work, the same in every process and after any reordering of the file."""
        return self._digest(self.work)

    @property
    def start_key(self) -> str:
        """The same for all runs that have the same first fit."""
        return self._digest(self.work | dict.fromkeys(["strategy", "budget", "mode", "batches"]))

    def _digest(self, work: Settings) -> str:
        work = {
            k: v for k, v in work.items() if k not in _LATER_KEYS or v not in (None, DEFAULTS[k])
        }
        work |= {"graph": self.network_digest or work["graph"]} | self.own.fingerprint(work)
        return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:20]

    def __str__(self) -> str:
        chosen = {k: v for k, v in self.settings.items() if v not in (None, DEFAULTS.get(k))}
        return "the run with " + ", ".join(f"{key} {value}" for key, value in chosen.items())

    def system(self) -> Oracle:
        given = self.settings
        if is_import_path(given["system"]):
            return self.own.system(given["system"], given["seed"], given["system_options"])
        if given["system"]:
            kind, nodes, density = (given[key] for key in ("system", *SIZE))
            return ordinary_system(kind, nodes, given["seed"], edges_per_variable=density)
        return self.network or random_model(**{k: given[k] for k in ("graph", *MODEL, "seed")})

    def fidelities(self) -> list[Fidelity]:
        return instruments(self.settings["oracles"])


def read_spec(path: Path, seeds: int | None = None) -> list[Run]:
    """Every distinct run, checked. All runs of one seed come before those of the next, so that an
    unfinished sweep is already a fair comparison."""
    if not (shared := read_toml(path)):
        raise InputError(f"{path} sets nothing; a sweep needs at least one key, such as seeds")
    own = OwnCode(path.parent, shared.pop("metrics", []))
    for name in {*own.metrics().names} & {*DEFAULTS, "seed", "warnings", "error", "runs", "failed"}:
        raise InputError(f"metrics: the results already have a column called {name!r}")
    grids = shared.pop("grid", [{}])
    if not isinstance(grids, list) or not grids or not all(isinstance(g, dict) for g in grids):
        raise InputError(f"{path}: write each grid as a [[grid]] table")

    @cache
    def network(name: str, knockdowns: bool) -> tuple[GeneNetwork, str]:
        file = network_file(name, path.parent)
        genes = load_network(file, knockdowns=knockdowns)
        return genes, hashlib.sha256(file.read_bytes()).hexdigest()

    runs: dict[str, Run] = {}
    override = {} if seeds is None else {"seeds": seeds}
    for grid in grids:
        for run in _expand(DEFAULTS | shared | grid | override, own, network):
            runs.setdefault(json.dumps(run.settings, sort_keys=True), run)
    return sorted(runs.values(), key=lambda run: run.settings["seed"])


def _expand(
    grid: Settings, own: OwnCode, network: Callable[[str, bool], tuple[GeneNetwork, str]]
) -> Iterator[Run]:
    axes: dict[str, Any] = {}
    for key, value in grid.items():
        if key == "metrics":
            raise InputError("metrics are the same for all runs; put them above the first [[grid]]")
        position("key", key, [*DEFAULTS, "grid", "metrics"])
        if value == [] or key == "grid":
            raise InputError(f"{key} is an empty list" if value == [] else "grids cannot be nested")
        axes[key] = value if isinstance(value, list) else [value]
    del axes["seeds"]
    if isinstance(seeds := grid["seeds"], list):
        seeds = [whole("each of seeds", seed, 0) for seed in seeds]
    else:
        seeds = range(whole("seeds", seeds, 1))
    if (size := len(seeds) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"a grid has {size:,} runs; the limit is {MAX_RUNS:,}")

    for values in itertools.product(*axes.values()):
        settings = _checked(dict(zip(axes, values, strict=True)))
        own.load(settings)
        source: tuple = ()
        unused = dict.fromkeys(["graph", *MODEL, "knockdowns"])
        if is_import_path(settings["system"]):
            settings |= unused
        elif settings["system"]:
            used = {key: settings[key] for key in SIZE}
            random_model(**used)  # which checks them
            settings |= unused | used
        elif settings["graph"] in GRAPHS:
            random_model(graph=settings["graph"], **{key: settings[key] for key in MODEL})
            settings["knockdowns"] = None
        else:
            source = network(settings["graph"], settings["knockdowns"])
            settings |= dict.fromkeys(MODEL) | {"nodes": len(source[0].variables)}
        yield from (Run(settings | {"seed": seed}, own, *source) for seed in seeds)


def _checked(settings: Settings) -> Settings:
    """With one spelling for each run, so that equal runs are seen to be equal."""
    for key in OwnCode.KEYS:
        refuse_dotted(key, settings[key])
    for key, known in _CHOICES.items():
        if not (key in OwnCode.KEYS and is_import_path(settings[key])):
            position(key, settings[key], known)
    for key, kind in _TYPES.items():
        if not isinstance(settings[key], kind):
            raise InputError(f"{key} must be {_TYPE_NAMES[kind]}, not {settings[key]!r}")
    for key in ("observations", "samples", "max_targets", "batches"):
        whole(key, settings[key], 1)
    for key in ("budget", "edges_per_variable", "noise_std"):
        settings[key] = not_negative(key, settings[key])
    instruments(settings["oracles"])
    for key in ("options", "system_options"):
        try:
            json.dumps(settings[key])
        except TypeError as error:
            raise InputError(f"{key} cannot hold a date or time: {settings[key]}") from error
    if not is_import_path(settings["system"]):
        settings["system_options"] = {}
    elif settings["unequal_noise"]:
        raise InputError(f"unequal_noise is for random graphs, not the system {settings['system']}")
    if settings["mode"] == "single":
        settings["batches"] = 1
    if settings["method"] == "empty":
        settings |= {"options": {}, "strategy": "none"}
    if settings["strategy"] == "none":
        settings["about"] = CONTENDER["about"]
    return settings

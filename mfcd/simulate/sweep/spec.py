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
from mfcd.design import STRATEGIES
from mfcd.options import read_toml
from mfcd.posterior import METHODS
from mfcd.simulate.checks import not_negative, whole
from mfcd.simulate.dream import GeneNetwork, load_network
from mfcd.simulate.models import GRAPHS, network_file, random_model
from mfcd.simulate.oracles import System, instruments

MAX_RUNS = 100_000

Settings = dict[str, Any]

# The keys of a sweep file, with their defaults. A plot shows one problem, with a line for each
# contender.
MODEL: Settings = {"nodes": 10, "mechanism": "linear", "edges_per_variable": 2, "noise_std": 0.01}
PROBLEM: Settings = {
    "graph": "er",
    **MODEL,
    "knockdowns": True,
    "observations": 1000,
    "samples": 1,
    "oracles": 1,
    "mode": "single",
}
CONTENDER: Settings = {
    "method": "collapsed",
    "options": {},
    "strategy": "information-per-cost",
    "about": "graph",
}
DEFAULTS: Settings = {**PROBLEM, **CONTENDER, "label": "", "budget": 40, "seeds": 10}

_CHOICES = {
    "method": [*METHODS, "empty"],
    "strategy": list(STRATEGIES),
    "about": ["graph", "model"],
    "mode": ["single", "batch"],
}
_TYPES = {"graph": str, "label": str, "options": dict, "knockdowns": bool}
_TYPE_NAMES = {str: "text", dict: "a table such as {beta = 0.8}", bool: "true or false"}


@dataclass(frozen=True)
class Run:
    """One row of the results. It holds all that a worker needs, so no file has to be shared."""

    settings: Settings
    network: GeneNetwork | None = None
    network_digest: str = ""

    @cached_property
    def work(self) -> Settings:
        """The settings that the outcome depends on."""
        idle = {"budget": 0.0, "mode": "single"} if self.settings["strategy"] == "none" else {}
        return self.settings | idle | {"label": ""}

    @cached_property
    def key(self) -> str:
        """A name for the work, the same in every process and after any reordering of the file."""
        work = self.work | {"graph": self.network_digest or self.work["graph"]}
        return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:20]

    def __str__(self) -> str:
        chosen = {k: v for k, v in self.settings.items() if v not in (None, DEFAULTS.get(k))}
        return "the run with " + ", ".join(f"{key} {value}" for key, value in chosen.items())

    def system(self) -> System:
        model = {key: self.settings[key] for key in ("graph", *MODEL, "seed")}
        return self.network or random_model(**model)

    def fidelities(self) -> list[Fidelity]:
        return instruments(self.settings["oracles"])


def read_spec(path: Path, seeds: int | None = None) -> list[Run]:
    """Every distinct run, checked. All runs of one seed come before those of the next, so that an
    unfinished sweep is already a fair comparison."""
    if not (shared := read_toml(path)):
        raise InputError(f"{path} sets nothing; a sweep needs at least one key, such as seeds")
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
        for run in _expand(DEFAULTS | shared | grid | override, network):
            runs.setdefault(json.dumps(run.settings, sort_keys=True), run)
    return sorted(runs.values(), key=lambda run: run.settings["seed"])


def _expand(
    grid: Settings, network: Callable[[str, bool], tuple[GeneNetwork, str]]
) -> Iterator[Run]:
    axes: dict[str, Any] = {}
    for key, value in grid.items():
        position("key", key, [*DEFAULTS, "grid"])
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
        source: tuple = ()
        if settings["graph"] in GRAPHS:
            random_model(graph=settings["graph"], **{key: settings[key] for key in MODEL})
            settings["knockdowns"] = None
        else:
            source = network(settings["graph"], settings["knockdowns"])
            settings |= dict.fromkeys(MODEL) | {"nodes": len(source[0].variables)}
        yield from (Run(settings | {"seed": seed}, *source) for seed in seeds)


def _checked(settings: Settings) -> Settings:
    """With one spelling for each run, so that equal runs are seen to be equal."""
    for key, known in _CHOICES.items():
        position(key, settings[key], known)
    for key, kind in _TYPES.items():
        if not isinstance(settings[key], kind):
            raise InputError(f"{key} must be {_TYPE_NAMES[kind]}, not {settings[key]!r}")
    for key in ("observations", "samples"):
        whole(key, settings[key], 1)
    for key in ("budget", "edges_per_variable", "noise_std"):
        settings[key] = not_negative(key, settings[key])
    instruments(settings["oracles"])
    try:
        json.dumps(settings["options"])
    except TypeError as error:
        raise InputError(f"options cannot hold a date or time: {settings['options']}") from error
    if settings["method"] == "empty":
        settings |= {"options": {}, "strategy": "none"}
    if settings["strategy"] == "none":
        settings["about"] = CONTENDER["about"]
    return settings

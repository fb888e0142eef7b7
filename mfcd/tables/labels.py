"""The labels of interventions, as people write them."""

import re
from collections.abc import Iterable, Sequence

from mfcd.core.errors import InputError, unknown
from mfcd.tables.cells import MISSING, fold

CONTROLS = ("obs", "observational", "ctrl", "control", "non-targeting", *MISSING)
_SOFT = re.compile(r"(.+?)\s*\(\s*soft\s*\)", re.IGNORECASE)
_JOINERS = ";,+"

Target = tuple[int, bool]  # a variable's position, and whether the intervention was soft


class Names:
    """Finds a name as it is written, or else in another letter case if only one fits."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: at for at, name in enumerate(names)}
        self._folded: dict[str, int | None] = {}
        for at, name in enumerate(names):
            self._folded[fold(name)] = None if fold(name) in self._folded else at

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._folded.get(fold(name)))


def parse_targets(label: str, variables: Names, controls: Iterable[str]) -> list[Target]:
    """The variables that a label names. Names come first: they may be `NA`, `ctrl` or `CD4+`."""
    at = variables.find(label)
    is_control = fold(label) in {*CONTROLS, *map(fold, controls)}
    if at is not None and (variables.names[at] == label or not is_control):
        return [(at, False)]
    if is_control:
        return []
    soft = _SOFT.fullmatch(label)
    if soft and (at := variables.find(soft[1])) is not None:
        return [(at, True)]
    for joiner in _JOINERS:
        parts = [part.strip() for part in label.split(joiner)]
        if len(parts) > 1 and (all(parts) or joiner != "+"):  # `CD4+` does not mean `CD4`
            return [each for part in parts for each in parse_targets(part, variables, controls)]
    if len(readings := _underscored(label, variables, controls)) > 1:
        raise InputError(f"{label!r} can be split into variables in two ways; join them with ';'")
    if readings:
        return [each for part in readings[0] for each in parse_targets(part, variables, controls)]
    raise unknown("variable", label, variables.names)


def _underscored(label: str, variables: Names, controls: Iterable[str]) -> list[list[str]]:
    """Up to two ways to read `A_B`, as scPerturb writes it. Names may have underscores too."""
    words, resting = label.split("_"), {*CONTROLS, *map(fold, controls)} - {""}
    readings: list[list[list[str]]] = [[[]]]  # of the first 0, 1, 2 … words
    for end in range(1, len(words) + 1):
        parts = ((before, "_".join(words[at:end])) for at in range(end) for before in readings[at])
        found = [
            [*before, part]
            for before, part in parts
            if variables.find(part) is not None or fold(part) in resting
        ]
        readings.append(found[:2])
    return readings[-1]


def write_targets(targets: Iterable[Target], variables: Sequence[str]) -> str:
    return ";".join(variables[at] + (" (soft)" if soft else "") for at, soft in targets)

"""The variables and edges that a fit's warnings are about, read from the names that they quote."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mfcd.posterior.indicators import Indicators
from mfcd.study.uncertainty import contradicting_warnings

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

_QUOTED = r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


class Warned:
    """A warning that lists edges is about those. Any other is about all among its variables."""

    def __init__(self, posterior: Posterior) -> None:
        # A method sees a treatment's labels as columns of their own, and names those.
        indicators, names = Indicators.of(posterior.data), posterior.variables
        columns = zip(indicators.data(posterior.data).variables, indicators.variable, strict=True)
        owner = {repr(column): names[v] for column, v in columns} | {repr(v): v for v in names}
        self.variables: set[str] = set()
        self._pairs: set[frozenset[str | None]] = set()
        self._groups: list[set[str]] = []
        for warning in contradicting_warnings(posterior):
            named = {owner[text] for text in re.findall(_QUOTED, warning) if text in owner}
            self.variables |= named
            if edges := re.findall(f"{_QUOTED} -> {_QUOTED}", warning):
                self._pairs |= {frozenset(map(owner.get, edge)) for edge in edges}
            else:
                self._groups.append(named)

    def about(self, cause: str, effect: str) -> bool:
        pair = frozenset((cause, effect))
        return pair in self._pairs or any(pair <= group for group in self._groups)

"""Read the kinetic parameters of a GeneNetWeaver network from its SBML file."""

import math
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mfcd.core.errors import InputError, position


@dataclass(frozen=True)
class Module:
    """A stretch of promoter, and the regulators that bind it. Activators come first."""

    complex: bool
    activators: int
    regulators: list[int]  # indices of genes
    dissociation: list[float]
    hill: list[float]


@dataclass(frozen=True)
class Gene:
    name: str
    transcription: float
    decay: float
    translation: float
    protein_decay: float
    modules: list[Module]
    activation: list[float]  # per promoter state, whose bit j says that module j is active


def read_genes(path: Path) -> list[Gene]:
    """The genes, in file order."""
    try:
        return _genes(ElementTree.parse(path).getroot())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not a valid GeneNetWeaver network: {error}") from error


def _genes(root: Element) -> list[Gene]:
    species = _by_id(root.findall(".//{*}species"), "species")
    names = [name for name in species if name != "_void_"]
    if len(names) < 2:
        raise InputError("it needs at least two <species>")
    reactions = _by_id(root.findall(".//{*}reaction"), "reaction")
    return [_gene(name, names, reactions) for name in names]


def _gene(name: str, names: list[str], reactions: dict[str, Element]) -> Gene:
    synthesis = _Reaction(f"{name}_synthesis", reactions)
    modules = _modules(synthesis, names)
    return Gene(
        name,
        transcription=synthesis.positive("max"),
        decay=_Reaction(f"{name}_degradation", reactions).positive("delta"),
        translation=synthesis.positive("maxTranslation"),
        protein_decay=synthesis.positive("deltaProtein"),
        modules=modules,
        activation=[synthesis.number(f"a_{state}") for state in range(2 ** len(modules))],
    )


def _modules(synthesis: "_Reaction", names: list[str]) -> list[Module]:
    regulators = [
        position(f"regulator in {synthesis.name}:", each.get("species"), names)
        for each in synthesis.element.findall(".//{*}modifierSpeciesReference")
    ]
    modules, used = [], 0
    for j in takewhile(lambda j: f"bindsAsComplex_{j}" in synthesis.parameters, count(1)):
        activators = synthesis.whole(f"numActivators_{j}")
        # The inputs are numbered along the whole gene, from 1, and not module by module.
        inputs = range(used + 1, used + 1 + activators + synthesis.whole(f"numDeactivators_{j}"))
        if not inputs:
            raise InputError(f"module {j} of {synthesis.name} has no inputs")
        modules.append(
            Module(
                complex=synthesis.whole(f"bindsAsComplex_{j}") > 0,
                activators=activators,
                regulators=regulators[used : inputs[-1]],
                dissociation=[synthesis.positive(f"k_{each}") for each in inputs],
                hill=[synthesis.positive(f"n_{each}") for each in inputs],
            )
        )
        used = inputs[-1]
    if used != len(regulators):
        raise InputError(
            f"{synthesis.name} lists {len(regulators)} regulators, but its modules take {used}"
        )
    return modules


class _Reaction:
    """A reaction's parameters, with errors that say where to look."""

    def __init__(self, name: str, reactions: dict[str, Element]) -> None:
        if name not in reactions:
            raise InputError(f"the reaction {name} is missing")
        self.name, self.element = name, reactions[name]
        self.parameters = _by_id(self.element.findall(".//{*}parameter"), f"parameter of {name}")

    def number(self, key: str) -> float:
        if key not in self.parameters:
            raise InputError(f"{self.name} has no parameter {key}")
        try:
            value = float(self.parameters[key].get("value", ""))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self._refuse(key, "a number, zero or more")
        return value

    def positive(self, key: str) -> float:
        if not (value := self.number(key)):
            raise self._refuse(key, "above zero")
        return value

    def whole(self, key: str) -> int:
        if not (value := self.number(key)).is_integer():
            raise self._refuse(key, "a whole number")
        return int(value)

    def _refuse(self, key: str, wanted: str) -> InputError:
        found = self.parameters[key].get("value")
        return InputError(f"{key} of {self.name} must be {wanted}, not {found!r}")


def _by_id(elements: list[Element], kind: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in elements:
        name = element.get("id")
        if not name:
            raise InputError(f"a {kind} has no id")
        if found.setdefault(name, element) is not element:
            raise InputError(f"{name} appears twice as a {kind}")
    return found

"""Express an intervention's effect through the observational distribution, where that can be done.

This is the complete algorithm of Tian and Pearl (2002), so the back-door and front-door formulas
are special cases. Its result is a recipe for sampling rather than a formula, because the variables
are continuous and the formula's sums would be integrals.
"""

from __future__ import annotations

from dataclasses import dataclass

from mfcd.cbo.diagram import Diagram, Nodes


@dataclass(frozen=True)
class Conditional:
    """The distribution of `variable` given `inputs`, in the observations or else in `source`."""

    variable: str
    inputs: tuple[str, ...]
    source: Factor | None = None


@dataclass(frozen=True)
class Factor:
    """The distribution of `members` when every other variable is set.

    It is the product of `conditionals`, causes first. Those for variables other than `members` are
    integrated out: they are drawn for this factor's use alone, as the treatment is in the
    front-door formula.
    """

    members: Nodes
    conditionals: tuple[Conditional, ...]


def identify(diagram: Diagram, target: str, treated: Nodes) -> list[Factor] | None:
    """The factors of the distribution of `target` and its causes under do(`treated`), or None if
    observations cannot determine it."""
    observed = diagram.ancestors([target], diagram.parents)
    free = diagram.ancestors([target], observed - treated)
    factors = []
    for members in dict.fromkeys(diagram.district(node, free) for node in diagram.ordered(free)):
        district = diagram.district(next(iter(members)), observed)
        conditionals = tuple(
            Conditional(node, _inputs(diagram, node, observed))
            for node in diagram.ordered(district)
        )
        factor = _narrow(diagram, Factor(district, conditionals), members)
        if factor is None:
            return None
        factors.append(factor)
    return factors


def _narrow(diagram: Diagram, factor: Factor, wanted: Nodes) -> Factor | None:
    """The factor of `wanted`, from that of a district which contains it."""
    ancestral = diagram.ancestors(wanted, factor.members)
    marginal = _marginal(factor, ancestral)
    if ancestral == wanted:
        return marginal
    if ancestral == factor.members:
        return None  # a hedge
    district = diagram.district(next(iter(wanted)), ancestral)
    conditionals = tuple(
        each
        if (factor.members - ancestral).isdisjoint(each.inputs)
        else Conditional(each.variable, _inputs(diagram, each.variable, ancestral), marginal)
        for each in factor.conditionals
        if each.variable in district
    )
    return _narrow(diagram, Factor(district, conditionals), wanted)


def _marginal(factor: Factor, members: Nodes) -> Factor:
    needed = set(members)
    for each in reversed(factor.conditionals):
        if each.variable in needed:
            needed.update(each.inputs)
    return Factor(members, tuple(each for each in factor.conditionals if each.variable in needed))


def _inputs(diagram: Diagram, node: str, within: Nodes) -> tuple[str, ...]:
    """What screens `node` off from all that precedes it: its district so far, and its parents."""
    order = diagram.ordered(within)
    district = diagram.district(node, order[: order.index(node)])
    return tuple(diagram.ordered(diagram.with_parents(district) - {node}))

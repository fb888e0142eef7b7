"""Every edge that a warning is about is named by it, and can be told from its text."""

from dataclasses import replace
from itertools import combinations, pairwise, permutations

import numpy as np

from mfcd.core.kinds import Domain
from mfcd.posterior.collapsed import checks
from mfcd.posterior.collapsed.explore import Draws
from mfcd.report.prose import folded, marked_up
from mfcd.report.warned import Warned


def disagreement(names, edges):
    """The warning for two chains, of which only the first has the edges."""
    drawn = np.array([(0, names.index(cause), names.index(effect)) for cause, effect in edges])
    notes = []
    checks.convergence(Draws(drawn, np.zeros((2, 1))), names, notes)
    return notes[0]


def pairs_of(posterior):
    warned = Warned(posterior)
    return [pair for pair in combinations(posterior.variables, 2) if warned.about(*pair)]


def test_the_edges_that_chains_disagree_about_are_found_by_any_name(listed_graphs, awkward_names):
    names = [*awkward_names, "it's", "a -> b", *(f"v{number}" for number in range(30))]
    warning = disagreement(names, pairwise(names))
    assert pairs_of(listed_graphs(names, [[]], warnings=[warning])) == list(pairwise(names))
    start, rest = folded(warning)
    assert rest and f"{start} {rest}" == warning
    assert "<script>" not in marked_up(warning)


def test_an_edge_from_a_label_is_its_treatments(listed_graphs):
    warning = disagreement(["drug = x", "A", "B"], [("drug = x", "B")])
    posterior = listed_graphs(["drug", "A", "B"], [[]], warnings=[warning])
    drug = Domain("categorical", (0, 1), ("control", "x"))
    domains, treatments = (drug, Domain(), Domain()), np.array([True, False, False])
    posterior.data = replace(posterior.data, domains=domains, treatments=treatments)
    assert pairs_of(posterior) == [("drug", "B")]


def test_a_warning_about_variables_is_about_the_edges_among_them(listed_graphs):
    warnings = ["a batch's feedback among 'A', 'B' and 'D'", "column 'C' is constant"]
    posterior = listed_graphs(list("ABCDE"), [[]], warnings=warnings)
    assert pairs_of(posterior) == [("A", "B"), ("A", "D"), ("B", "D")]
    assert Warned(posterior).variables == set("ABCD")


def test_a_warning_about_very_many_pairs_names_all_their_variables(listed_graphs):
    names = [f"v{number}" for number in range(40)]
    data = listed_graphs(names, [[]]).data
    text = checks._pairs(data, list(permutations(range(40), 2)))
    assert len(text) < 1000
    assert pairs_of(listed_graphs(names, [[]], warnings=[text])) == list(combinations(names, 2))

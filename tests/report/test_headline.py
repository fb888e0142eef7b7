"""The report's first words agree with the warnings, and with how much the data say."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.report.headline import headline
from mfcd.study.uncertainty import is_settled, open_pairs

MISFIT, HARMLESS = "the model does not fit", "the rows are repeated, so 2.0 of them count as one"


@pytest.mark.parametrize(
    "edges, warnings, answer",
    [
        ({"AB": 1}, [], "Every pair of variables is settled, with 1 edge among them"),
        ({"AB": 1}, [HARMLESS], "Every pair of variables is settled, with 1 edge among them"),
        ({"AB": 1}, [MISFIT, HARMLESS], "1 warning puts this graph in doubt"),
        ({}, [MISFIT, MISFIT], "2 warnings put this graph in doubt"),
        ({"AB": 0.95, "BC": 0.947}, [], "1 edge is settled, and 1 pair is in doubt"),
        ({"AB": 0.5, "BA": 0.5}, [], "No edge is settled yet, and 1 pair is in doubt"),
        ({"AB": 0.2, "BC": 0.1}, [], "These data say little about what causes what"),
        (
            {"AB": 0.03, "BA": 0.02},
            [],
            "Every pair of variables is settled, with 0 edges among them",
        ),
    ],
)
def test_the_headline_claims_what_the_fit_supports(edges, warnings, answer, with_probabilities):
    posterior = with_probabilities("ABC", {(*e,): p for e, p in edges.items()}, warnings=warnings)
    assert headline(posterior).answer == answer
    assert is_settled(posterior) == answer.startswith("Every")


def test_pairs_that_look_empty_for_lack_of_data_are_not_called_settled(page_of):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 60))).add_prefix("v")
    posterior = mfcd.fit(table)
    assert open_pairs(posterior).empty and not posterior.diagnostics.warnings
    assert not is_settled(posterior)
    body = page_of(posterior).split("<body>")[1]
    assert "These data say little" in body and "expected to hide about" in body
    assert "settled" not in body and "Little is left" not in body


@pytest.mark.parametrize(
    "edges, answer",
    [
        ({"BC": 1}, "Every pair that was left to the data is settled, with 1 edge among them"),
        ({"BC": 1, "AC": 0.6}, "1 edge is settled, and 1 pair is in doubt"),
        ({"BC": 0.6}, "No edge is settled yet, and 1 pair is in doubt"),
        ({"BC": 0.2}, "These data say little about what causes what"),
    ],
)
def test_an_assumed_edge_is_no_finding(edges, answer, with_probabilities):
    posterior = with_probabilities("ABC", {(*e,): p for e, p in (edges | {"AB": 1}).items()})
    found = headline(posterior, frozenset([("A", "B")]))
    assert found.answer == answer and "1 edge is assumed" in found.reason

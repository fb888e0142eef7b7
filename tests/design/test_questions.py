"""Designs that are aimed at one question."""

import math

import numpy as np
import pytest

from mfcd import InputError
from mfcd.design import SettledError, plan, progress


@pytest.mark.parametrize(
    "about",
    [{"causes_of": "C"}, {"effects_of": "D"}, {"edges": [("D", "C")]}, {"effect": ("C", "D")}],
)
def test_a_question_draws_the_experiment_to_its_pair(pairs, about):
    posterior = pairs([0.99, 0.6, 0.99])
    (aimed,) = plan(posterior, posterior.space(), budget=1, about=about).picks
    (unaimed,) = plan(posterior, posterior.space(), budget=1).picks
    assert aimed.variables[0] in (2, 3) and unaimed.variables[0] not in (2, 3)


def test_a_question_counts_only_its_own_edges(pairs):
    posterior = pairs([0.99, 0.99, 0.99])
    about = {"edges": [("A", "B"), ("B", "A"), ("E", "F")]}
    (pick,) = plan(
        posterior, posterior.space(repeats=3), budget=1, max_targets=3, about=about
    ).picks
    assert [variable // 2 for variable in pick.variables] == [0, 2]
    assert pick.information == pytest.approx(2 * math.log(2), abs=0.01)


def test_a_question_is_answered_from_afar_if_its_variables_cannot_be_set(listed):
    """If A → B, then B → C follows."""
    posterior = listed(4, {(0, 1): 0.9, (1, 2): 0.9}, {(2, 1): 0.9, (1, 0): 0.9})
    (pick,) = plan(
        posterior, posterior.space([3, 0], repeats=3), budget=1, about={"causes_of": "C"}
    ).picks
    assert pick.variables == (0,) and pick.information == pytest.approx(math.log(2), abs=0.01)


def test_an_effects_size_is_sought_at_its_least_known_link(listed):
    """The effect of A on C is a product of two weights, of which only the second is in doubt."""
    mean, std, repeats = 0.5, 0.05, 20
    weights = mean + std * np.random.default_rng(0).standard_normal((512, 2))
    posterior = listed(5, *({(0, 1): 0.5, (1, 2): a, (3, 4): 1.5 * b - 0.25} for a, b in weights))
    space = posterior.space(repeats=repeats)
    about = {"effect": ("A", "C")}
    picks = [plan(posterior, space, budget=1, about=about, seed=seed).picks[0] for seed in range(6)]
    assert {pick.variables for pick in picks} == {(1,)}
    # The conjugate update of a slope, which `survival` understates by a sixth at this size. The
    # mean of the six has a standard error of 4%.
    exact = math.log1p(repeats * 3**2 * std**2 / (1 - mean**2)) / 2
    assert np.mean([pick.information for pick in picks]) == pytest.approx(exact, rel=0.3)
    assert plan(posterior, space, budget=1, about="model").picks[0].variables == (3,)


def test_progress_counts_the_questions_pairs(listed):
    posterior = listed(4, {(0, 1): 0.5, (2, 1): 0.5}, {(0, 1): 0.5, (2, 3): 0.5})
    answer = progress(posterior, {"causes_of": "B"})
    assert str(answer) == (
        "the direct causes of B: 2 of 3 pairs settled; found A → B; "
        "the likeliest open edge is C → B, at 0.50"
    )
    assert not answer.settled and answer.uncertainty == pytest.approx(math.log(2))
    assert str(progress(posterior, "graph")) == "the graph: 4 of 6 pairs settled"


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"causes_of": "D"}, "settled the direct causes of D: found C → D"),
        ({"edges": [("A", "C")]}, "settled the listed edges: none found"),
        ({"effect": ("D", "C")}, "settled the effect of D on C: there is none"),
    ],
)
def test_a_settled_question_is_refused(pairs, about, message):
    posterior = pairs([0.9], certain=1)
    with pytest.raises(SettledError, match=message):
        plan(posterior, posterior.space(), budget=1, about=about)


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ("grap", "nearest is 'graph'"),
        ({"cause_of": "A"}, "nearest is 'causes_of'"),
        ({"causes_of": "a"}, "unknown variable in about: 'a'; the nearest is 'A'"),
        ({"causes_of": ["A", "B"]}, "takes one variable"),
        ({"causes_of": "A", "effects_of": "B"}, "a dict with one of"),
        ({"edges": []}, "a list of pairs"),
        ({"edges": ("A", "B")}, "expected a pair"),
        ({"effect": ("A", "A")}, "cannot be its own cause"),
    ],
)
def test_bad_questions_get_one_line(pairs, about, message):
    posterior = pairs([0.9])
    with pytest.raises(InputError, match=message):
        plan(posterior, posterior.space(), budget=1, about=about)

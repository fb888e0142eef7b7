"""Constraints between settings, checked by the same conditions written in Python."""

import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, MfcdWarning, cbo
from mfcd.cbo.constraints import constrain
from mfcd.cbo.problem import Lever, Problem, make_levers
from mfcd.cbo.region import Region

SQUARE = {"A": (0, 1), "B": (0, 1)}


def star(domains):
    return nx.DiGraph((name, "Y") for name in domains), "Y", domains


def slope(x):
    return 2 * x["A"] + x["B"] - x["A"] ** 2


def region(constraints, levers):
    return Region(constrain(Problem("Y", False, levers), constraints), tuple(levers))


@pytest.mark.parametrize(
    ("constraint", "holds", "optimum"),
    [
        (["A + B <= 1"], lambda a, b: a + b <= 1, 1.25),
        ([lambda x: x["A"] + x["B"] <= 1], lambda a, b: a + b <= 1, 1.25),
        ("A + B == 1", lambda a, b: math.isclose(a + b, 1), 1.25),
        (["A <= B / 2", "B < 0.8"], lambda a, b: a <= b / 2 and b < 0.8, 1.44),
        ("A <= 0.2 or B <= 0.1", lambda a, b: a <= 0.2 or b <= 0.1, 1.36),
    ],
)
def test_suggestions_comply_and_reach_an_optimum_on_the_boundary(constraint, holds, optimum):
    result = cbo.maximize(slope, *star(SQUARE), budget=24, constraints=constraint)
    assert [holds(x["A"], x["B"]) for x in result.history["intervention"]] == [True] * 12
    assert slope(result.intervention) == pytest.approx(optimum, abs=0.003)


def test_a_region_too_thin_to_hit_by_chance_is_searched():
    """It is 1 / 8! of the cube."""
    domains = dict.fromkeys("ABCDEFGH", (0, 1))
    plan = cbo.Optimizer(*star(domains), constraints="A+B+C+D+E+F+G+H <= 1").ask(n=4)
    assert len(plan.drop_duplicates(list(domains))) == 4
    assert all(sum(row) <= 1 for row in plan[list(domains)].to_numpy().tolist())


def test_counts_can_be_held_to_a_total():
    levers = dict.fromkeys("ABC", Lever(0, 5000, is_count=True))
    found = region("A + 2 * B + C == 777", levers).moved_inside(
        np.random.default_rng(0).uniform(0, 5000, (50, 3))
    )
    assert (found @ [1, 2, 1] == 777).all() and not (found % 1).any()
    assert len(np.unique(found, axis=0)) > 5


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("0.2 < A - -B <= 1", lambda a, b: 0.2 < a + b <= 1),
        ("max(A, B, 0.3) ** 2 > abs(A - 2 * B)", lambda a, b: max(a, b, 0.3) ** 2 > abs(a - 2 * b)),
        ("log(A - 0.5) >= -2", lambda a, b: a - 0.5 >= math.exp(-2)),
        ("A != B and sqrt(A) < exp(-B)", lambda a, b: a**0.5 < math.exp(-b)),
    ],
)
def test_text_means_what_it_does_in_python(text, holds):
    values = np.random.default_rng(0).random((200, 2))
    truth = [holds(*row) for row in values]
    assert 20 < sum(truth) < 180
    assert region(text, make_levers(SQUARE, None, None, None)).contains(values).tolist() == truth


def test_doses_are_compared_as_decimals():
    levers = dict.fromkeys("AB", Lever(0, 1, [0.1, 0.2]))
    assert len(region("A + B <= 0.3", levers).examples) == 3
    assert len(region("A + B - 0.3 == 0", levers).examples) == 2
    assert len(region("A + B > 0.3", levers).examples) == 1


def test_any_name_can_be_written():
    domains = {"IL-6": (0, 1), 17: (0, 1), "µg": (0, 1)}
    constraints = ["`IL-6` + `17` + µg <= 1", lambda x: x[17] >= 0.5]
    result = cbo.maximize(lambda x: x["µg"], *star(domains), budget=9, constraints=constraints)
    for x in result.history["intervention"]:
        assert x["IL-6"] + x[17] + x["µg"] <= 1 and x[17] >= 0.5
    assert result.spent == 9


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_labels_can_be_compared():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"M": random.choice(["agar", "milk"], 60), "D": random.choice(3, 60)})
    table["Y"] = (table.M == "milk") + table.D + random.normal(0, 0.1, 60)
    posterior = mfcd.fit(table, kinds={"M": "categorical"}, required=[("M", "Y"), ("D", "Y")])
    arguments = posterior, "Y", {"M": ["agar", "milk"], "D": (0, 2)}
    allowed = set(itertools.product(["agar", "milk"], range(3))) - {("milk", 2)}
    for constraint in ("M != 'milk' or D <= 1", lambda x: x["M"] != "milk" or x["D"] <= 1):
        plan = cbo.Optimizer(*arguments, constraints=constraint).ask(n=20)
        both = plan[plan["intervention"] == "D;M"]
        assert set(zip(both.M, both.D, strict=True)) == allowed
    for constraint, message in (("M <= D", "'M' has labels"), ("M == 'mlk'", "nearest is 'milk'")):
        with pytest.raises(InputError, match=message):
            cbo.Optimizer(*arguments, constraints=constraint)


@pytest.mark.parametrize(
    ("constraint", "alone"),
    [
        ("A + 2 * B - C <= 0.5", [0, 1, 1.5]),
        (lambda x: x["A"] + 2 * x["B"] - x["C"] <= 0.5, [0, 1, 1.5]),
        ("A + B == 1.7", [1, 1.5]),
        ("A >= 1.5 and B <= C", [1.5, 2]),
        ("A >= 1.5 or B <= C", [0, 1, 1.5, 2]),
    ],
)
def test_an_unset_variable_may_have_any_value_in_its_domain(constraint, alone):
    domains, doses = {"A": (0, 2), "B": (0, 1), "C": (0, 1)}, {"A": [0, 1, 1.5, 2]}
    problem = constrain(Problem("Y", False, make_levers(domains, doses, None, None)), constraint)
    assert Region(problem, ("A",)).examples.ravel().tolist() == alone
    assert Region(problem, ()).contains(np.empty((1, 0))).item()


def test_a_limit_on_a_total_holds_for_each_part_alone():
    domains = dict.fromkeys("AB", (0, 5))
    options = {"kind": "mis", "constraints": "A + B <= 1", "budget": 15}
    result = cbo.maximize(lambda x: 2 * x.get("A", 0) + x.get("B", 0), *star(domains), **options)
    assert {len(x) for x in result.history["intervention"]} == {0, 1, 2}
    assert max(sum(x.values()) for x in result.history["intervention"]) <= 1
    assert result.intervention["A"] == pytest.approx(1)


def test_a_function_can_rule_out_whole_sets():
    optimizer = cbo.Optimizer(*star(SQUARE), kind="mis", constraints=lambda x: len(x) == 1)
    assert set(optimizer.ask(n=6)["intervention"]) == {"A", "B"}


def test_a_constraint_that_no_set_has_in_full_is_pointed_out():
    with pytest.warns(MfcdWarning, match="no exploration set has all .* 'A <= B'"):
        cbo.Optimizer(*star(SQUARE), max_size=1, constraints="A <= B")


def test_a_result_that_breaks_a_constraint_is_data_but_never_the_best():
    optimizer = cbo.Optimizer(*star(SQUARE), maximize=True, constraints="A + B <= 1")
    table = pd.DataFrame({"A": [1, 0.1, np.float32(0.6)], "B": [1, 0.1, np.float32(0.4)]})
    assert table.A[2] + table.B[2] > 1  # only by rounding
    optimizer.tell(table.assign(intervention="A;B", Y=slope(table)))
    assert len(optimizer.result.history) == 3
    assert optimizer.result.intervention == pytest.approx({"A": 0.6, "B": 0.4})


def test_constraints_are_kept_in_the_file(tmp_path):
    options = {"constraints": ["A + B == 0.7"]}
    cbo.Optimizer(*star(SQUARE), path=tmp_path / "run", **options)
    plan = cbo.load(tmp_path / "run").ask(n=3)
    pd.testing.assert_frame_equal(plan, cbo.Optimizer(*star(SQUARE), **options).ask(n=3))
    assert np.allclose(plan.A + plan.B, 0.7)
    with pytest.raises(InputError, match="as text"):
        cbo.Optimizer(*star(SQUARE), path=tmp_path / "other", constraints=[bool])


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("A + B >= 3", r"nothing .* satisfies the constraint 'A \+ B >= 3'$"),
        (["A < B", "B <= A"], "'B <= A' and those before it"),
        (lambda x: False, "satisfies the constraints"),
        ("A + b <= 1", "'b'; the nearest is 'B'"),
        ("Y <= 1", "unknown variable with a domain 'Y'"),
        ("A + B", "must compare"),
        ("A in (0, 1)", "must compare"),
        ("A + B = 1", "write =="),
        ("", "not a comparison"),
        ("17 <= 20", "backticks"),
        ("A ^ 2 <= 1", "'A \\^ 2' cannot be used"),
        ("print(A) <= 1", "cannot be used"),
        ("A.real <= 1", "cannot be used"),
        ("A <= 1e999", "finite"),
        ("A <= -9 ** 9 ** 9 ** 9", "nothing"),
        pytest.param("-" * 1500 + "A <= 1", "deep|not a comparison", id="deep"),
        pytest.param("A + " * 999 + "A <= 1", "longer", id="long"),
        ([3], "must be text"),
        ({"A": 1}, "must be text"),
        (lambda x: x["A"] + x["B"] - 1, "True or False"),
        (lambda x: x["C"] < 1, "'C', which is not a variable"),
        (lambda a, b: a < b, "a constraint failed"),
    ],
)
def test_bad_constraints(constraints, message):
    with pytest.raises(InputError, match=message):
        cbo.Optimizer(*star(SQUARE), constraints=constraints)

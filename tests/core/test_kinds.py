import numpy as np
import pytest

from mfcd import InputError
from mfcd.core.kinds import Domain, infer_domain

TISSUE = Domain("categorical", (0, 2), ("gut", "skin"), declared=True)
GRADE = Domain("ordinal", (1, 2, 5), declared=True)
CELLS = Domain("count", declared=True)


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        ([0, 1], "binary", (0, 1)),
        ([-1, 1] * 3, "binary", (-1, 1)),
        ([0.5, 1, 2] * 3, "ordinal", (0.5, 1, 2)),
        ([*range(11)] * 3, "count", ()),
        ([*range(-1, 10)] * 3, "continuous", ()),
        ([0.3, 1.2, 2.5, 4.1], "continuous", ()),  # few values, but as few rows
        ([3] * 20, "continuous", ()),
        ([], "continuous", ()),
    ],
)
def test_a_kind_is_inferred_from_the_values(values, kind, levels):
    assert infer_domain(np.array(values, float)) == Domain(kind, levels)


def test_labels_and_codes_are_inverse():
    assert [TISSUE.encode("t", label) for label in TISSUE.labels] == [0, 2]
    assert list(map(TISSUE.decode, TISSUE.levels)) == ["gut", "skin"]


def test_a_label_may_be_in_another_case_if_only_one_fits():
    assert Domain("binary", (0, 1), ("FALSE", "TRUE"), True).encode("v", True) == 1
    genotype = Domain("categorical", (0, 1), ("AA", "Aa"), True)
    assert genotype.encode("v", "Aa") == 1
    with pytest.raises(InputError, match="cannot be 'aa'"):
        genotype.encode("v", "aa")


@pytest.mark.parametrize("value", [True, np.True_, "TRUE", 1, np.float32(1)])
def test_true_is_one(value):
    assert Domain("binary", (0, 1), declared=True).encode("v", value) == 1


@pytest.mark.parametrize(
    ("domain", "value"),
    [
        (TISSUE, "liver"),
        (TISSUE, 0),
        (GRADE, 3),
        (GRADE, "high"),
        (CELLS, 1.5),
        (CELLS, -1),
        (Domain(), np.nan),
        (Domain(), None),
    ],
)
def test_a_value_that_the_kind_cannot_take_is_refused(domain, value):
    with pytest.raises(InputError, match="'v'"):
        domain.encode("v", value)


def test_an_inferred_kind_refuses_no_number():
    assert Domain("binary", (0, 1)).encode("v", 0.5) == 0.5


def test_a_range_keeps_the_values_within_it():
    assert GRADE.within("v", 1.5, 9) == ([2, 5], False)
    assert CELLS.within("v", -3, 2.5) == (None, True)
    assert Domain("ordinal", (1, 2, 5)).within("v", 3, 4) == (None, False)
    for domain in (GRADE, CELLS):
        with pytest.raises(InputError, match="'v' .* no value from 3.2 to 3.8"):
            domain.within("v", 3.2, 3.8)

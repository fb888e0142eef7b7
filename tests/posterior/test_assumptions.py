"""Feedback and dependent rows draw warnings that name the variables, and clean data draw none."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import mfcd
from mfcd.core.graphs import reachable
from mfcd.options import FitOptions
from mfcd.posterior.assumptions.feedback import feedback_loops
from mfcd.simulate import ordinary_system
from mfcd.tables import read_table

LOOP = {"DA": 1.0, "AB": 0.6, "BC": 0.6, "CA": 0.6, "CE": 1.0}
CHAIN = {"AB": 1.0, "BC": 1.0}


def named(table, words, **options):
    """The variables in the warning that has these words."""
    with warnings.catch_warnings(action="ignore"):
        posterior = mfcd.fit(table, method_options={"mechanism": "linear"}, **options)
    notes = [note for note in posterior.diagnostics.warnings if words in note]
    return set(re.findall(r"'(\w+)'", " ".join(notes)))


def loops(table, **options):
    layout, samples = read_table(table, FitOptions.check(options), None)
    return feedback_loops(layout.dataset(samples))


def screen(system, random, controls=300):
    parts = [system.rows(40, random, **{name: 3.0}) for name in system.names]
    return pd.concat([system.rows(controls, random), *parts], ignore_index=True)


def ordinary_screen(kind, seed):
    system = ordinary_system(kind, seed=seed)
    controls = system.sample(1000, seed=seed).assign(intervention="")
    return system, pd.concat([controls, system.screen(seed=seed)], ignore_index=True)


def test_a_loop_is_named_without_what_leads_into_it_or_out(linear, random):
    assert named(screen(linear(LOOP, 5), random), "there is feedback") == set("ABC")


def test_feedback_is_found_in_ordinary_systems():
    found, right = 0, []
    for seed in range(10, 20):
        system, table = ordinary_screen("feedback", seed)
        paths = reachable(system.adjacency)
        on_a_loop = (paths & paths.T & ~np.eye(15, dtype=bool)).any(axis=1)
        found += bool(sets := loops(table))
        right += [on_a_loop[v] for each in sets for v in each]
    assert found >= 9 and np.mean(right) > 0.9


@pytest.mark.parametrize("kind", ["linear", "multiplicative", "binary", "counts", "hidden-factors"])
def test_no_feedback_is_found_without_it(kind):
    assert not loops(ordinary_screen(kind, 0)[1])


def test_offsets_of_batches_and_fidelities_are_no_feedback(linear, random):
    system = linear(CHAIN, 3)
    later = screen(system, random, controls=20)
    later[system.names] += 5
    table = pd.concat([system.rows(300, random).assign(day="1"), later.assign(day="2")])
    assert loops(table, ignore=["day"]) and not loops(table, batch="day")
    fidelities = [mfcd.Fidelity("2"), mfcd.Fidelity("1")]
    assert not loops(table.rename(columns={"day": "fidelity"}), fidelities=fidelities)


def test_treatments_neither_hide_feedback_nor_pass_for_it(linear, random):
    for edges, expected in ((LOOP, set("ABC")), (CHAIN, set())):
        system = linear(edges, 5)
        dosed = screen(system, random, controls=100).assign(drug=1)
        dosed[system.names] += 3
        table = pd.concat([system.rows(300, random).assign(drug=0), dosed])
        assert named(table, "there is feedback", treatments=["drug"]) == expected


def test_a_rare_value_in_two_experiments_is_no_feedback(linear, random):
    table = screen(linear({"AB": 1.0}, 2), random, controls=2000)
    table["A"] = np.where(table["intervention"] == "A", 1, 0)
    table = table.drop(table.index[table["intervention"] == "B"][3:])
    table.loc[[*range(40), table.index[-1]], "A"] = 1  # 2% of controls, and 1 of 3: p = 0.06
    assert not loops(table)


def test_a_soft_intervention_s_own_reading_is_no_dose(linear, random):
    system = linear(CHAIN, 3)
    sham = system.rows(200, random).assign(intervention="B")
    assert not loops(
        pd.concat([system.rows(100, random, A=3.0), sham, system.rows(50, random)]), soft=["B"]
    )


def series(random, coefficients, rows=500):
    columns = [lfilter([1], [1, -each], random.standard_normal(rows)) for each in coefficients]
    return pd.DataFrame(np.transpose(columns)).add_prefix("X")


def test_six_slow_series_are_all_named(random):
    table = series(random, [0.95] * 6)
    assert named(table, "not independent") == set(table)


def test_two_series_among_many_are_named_also_beside_a_clock(random):
    table = series(random, [0.8, 0.8] + [0] * 12).assign(time=np.arange(500) / 10)
    assert named(table, "not independent") == {"X0", "X1"}


def test_groups_are_reported_until_they_have_a_label(random):
    table, group = series(random, [0] * 6), np.repeat(np.arange(20), 25)
    table[["X0", "X1"]] += random.standard_normal((20, 2))[group]
    assert named(table, "not independent") == {"X0", "X1"}
    assert not named(table.assign(group=group), "not independent", batch="group")


@pytest.mark.parametrize("by", [["A"], ["F"], ["sex", "D"]])
def test_a_sorted_table_is_not_a_series(colliders, random, by):
    table = colliders.rows(1000, random)
    table["sex"] = (table["C"] + random.standard_normal(1000) > 0).astype(int)
    assert not named(table.sort_values(by, ascending=False), "not independent")


def test_blanks_are_no_dependence(colliders, random):
    table = colliders.rows(200, random).drop(columns="intervention")
    blanked = table.mask(random.random(table.shape) < 0.3)
    assert not named(blanked, "not independent")
    assert not named(blanked.sort_values("C"), "not independent")

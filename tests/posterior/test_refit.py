"""A fit that continues an earlier one: when it does, and what it then gives."""

import numpy as np
import pandas as pd
import pytest
from mfcd._native import sampler
from scipy.stats import binom

import mfcd
from mfcd.fitting import prior_knowledge
from mfcd.options import FitOptions
from mfcd.posterior import infer
from mfcd.posterior.collapsed.graphs import Graphs
from mfcd.posterior.collapsed.surprise import FALSE_ALARM, surprise, was_remote
from mfcd.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

TWO = [mfcd.Fidelity("twin", 1), mfcd.Fidelity("real", 5)]


def refit(earlier, *tables, method_options=None, **options):
    layout, samples = read_table(pd.concat(tables, ignore_index=True), FitOptions.check(options))
    warm, known = earlier and earlier.state(), prior_knowledge(layout)
    own = {"effort": 0.5} if method_options is None else method_options
    return infer(layout.dataset(samples), known, "collapsed", 0, warm, **own)


def continued(posterior):
    return "continued" in posterior.diagnostics.figures


@pytest.fixture
def chain(linear):
    return linear({"AB": 0.9, "BC": 0.8}, 3)


def test_full_fits_come_at_geometric_intervals(chain, random):
    table, posterior, full = chain.rows(170, random), None, []
    for count in range(100, 171, 10):
        posterior = refit(posterior, table[:count])
        full += [] if continued(posterior) else [count]
    assert full == [100, 130, 170]


def test_a_curve_beyond_the_observed_range_is_found(chain, random):
    first, far = chain.rows(300, random), [chain.rows(5, random, B=x) for x in (-9.0, 9.0)]
    far = [each.assign(C=each["C"] - 10) for each in far]
    earlier = refit(None, first)
    later = refit(earlier, first, *far)
    assert [each.diagnostics.figures["nonlinear"] for each in (earlier, later)] == [0, 1]
    again = refit(later, first, *far, chain.rows(1, random, A=1.0))
    assert continued(again) and again.diagnostics.figures["nonlinear"] == 1


def test_a_wild_reading_is_found_and_its_verdict_follows_its_row(chain, random):
    first, more = chain.rows(200, random), chain.rows(3, random)
    more.loc[0, "C"] += 30
    later = refit(refit(None, first), first, more)
    assert not continued(later)
    again = refit(later, first, chain.rows(4, random), more)  # late rows go in before it
    assert continued(again)
    assert np.argwhere(again._model.cells.wild).tolist() == [[204, 2]]


def test_a_hidden_cause_is_found_and_kept(linear, random):
    system = linear({"CA": 1.5, "CB": 1.5}, 3)
    tables = [system.rows(300, random), *(system.rows(8, random, **{v: 5.0}) for v in "AB")]
    tables = [each.drop(columns="C") for each in (*tables, system.rows(2, random, A=-3.0))]
    posteriors = [None]
    for count in range(1, 5):
        posteriors.append(refit(posteriors[-1], *tables[:count]))
    shared = [each.confounding().loc["A", "B"] for each in posteriors[1:]]
    assert max(shared[:2]) < 0.2 and min(shared[2:]) > 0.9
    assert list(map(continued, posteriors[1:])) == [False, True, False, True]


def test_a_new_fidelity_is_weighed_and_so_is_a_flaw_that_shows_later(linear, chain, random):
    twin = linear({"AB": 0.9, "BC": 0.7}, 3)
    tables = [chain.rows(2000, random).assign(fidelity="real")]
    posterior = refit(None, *tables, fidelities=TWO)
    steps = [(twin.rows(40, random), False), (twin.rows(2, random, A=1.0), True)]
    for rows, continues in [*steps, (twin.rows(4, random, B=60.0), False)]:
        assert not posterior.fidelities().loc["twin", ["departure", "departed_edges"]].any()
        tables.append(rows.assign(fidelity="twin"))
        posterior = refit(posterior, *tables, fidelities=TWO)
        assert continued(posterior) == continues
    assert posterior.fidelities().loc["twin", ["departure", "departed_edges"]].any()


def test_a_new_batch_may_have_offsets_but_no_other_noise(chain, random):
    first, more = chain.rows(200, random).assign(day="2"), chain.rows(40, random).assign(day="1")
    earlier = refit(None, first, batch="day")
    assert continued(refit(earlier, more.assign(C=more["C"] + 2), first, batch="day"))
    noisy = more.assign(C=more["C"] + 1.5 * random.normal(size=40))
    assert not continued(refit(earlier, first, noisy, batch="day"))


def test_anything_but_more_rows_starts_anew(chain, random):
    first = chain.rows(100, random).assign(day=np.arange(100) // 50)
    more, earlier = chain.rows(1, random, A=1.0).assign(day=1), refit(None, first, batch="day")
    assert continued(refit(earlier, first, more, batch="day"))
    corrected, moved = first.copy(), first.copy()
    corrected.loc[3, "B"] += 0.01
    moved.loc[3, "day"] = 1
    for table in (first[1:], corrected, moved):
        assert not continued(refit(earlier, table, more, batch="day"))
    for options in ({"forbidden": [("A", "C")]}, {"method_options": {"effort": 0.4}}):
        assert not continued(refit(earlier, first, more, batch="day", **options))


def test_scales_and_latent_cells_carry_over_to_new_units(chain_of, random):
    table = chain_of(["continuous", "binary", "continuous", "count"], 240).assign(intervention="")
    table["A"], table["C"] = np.exp(table["A"]), table["C"].clip(-1).mask(random.random(240) < 0.05)
    earlier = refit(None, table[:200])
    later = refit(earlier, table)
    assert continued(later)
    assert (later._model.cells.columns.unit != earlier._model.cells.columns.unit).all()
    values = table.loc[:199, list("ABCD")].fillna(0).to_numpy()
    np.testing.assert_allclose(*(each.scaling.to_model(values) for each in (earlier, later)))
    joined = later.edge_probabilities() + later.edge_probabilities().T
    assert min(joined.loc[*edge] for edge in ("AB", "BC", "CD")) > 0.9


def test_alarms_are_rare_where_the_model_is_right(chain, random):
    count, table = 100, [chain.rows(2000, random)]
    table += [chain.rows(3, random, **{"ABC"[k % 3]: random.normal()}) for k in range(2 * count)]
    model, graph = refit(None, *table)._model, [[], [0], [1]]
    known, trial = np.arange(2000 + 6 * count) < 2000, (np.arange(2000 + 6 * count) - 2000) // 6
    observed = model.on_rows(known)
    alarms = [
        surprise(model.on_rows(known | (trial == k)), graph, observed).misfit for k in range(count)
    ]
    assert sum(alarms) <= binom.ppf(0.999, count, FALSE_ALARM)
    assert surprise(model, [[1], [], [1]], observed).misfit
    assert not was_remote([[1], [2], []], graph, observed)  # it has the same independences
    assert was_remote([[], [0, 2], []], graph, observed)


def test_a_mode_is_rebuilt_from_its_jumps():
    jumps = np.array([[0, 0, 1], [1, 1, 0], [1, 2, 0], [3, 2, 1]])
    np.testing.assert_array_equal(sampler.Mode([[], [0], []], jumps).jumps, jumps)


def test_the_entropy_that_pieces_of_the_chains_lose():
    """Of two chains of four draws, the first halves have 0 → 1 and the second ones 1 → 0."""
    edges = np.array([(draw, draw // 2 % 2, 1 - draw // 2 % 2) for draw in range(8)])
    assert Graphs(edges, 8, 2).entropy_lost(chains=2, pieces=2) == pytest.approx(np.log(2))
    assert Graphs(edges[:0], 8, 2).entropy_lost(chains=2, pieces=2) == 0

"""Only runnable suggestions, within the budget."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, MfcdWarning
from mfcd.study import fits


def test_a_plan_has_the_promised_columns_and_keeps_its_limits(pairs):
    study = pairs.study()
    observed = study.data[pairs.variables].agg(["min", "max"])
    plan = study.ask(budget=7)
    assert list(plan)[:6] == ["id", "intervention", "value", "fidelity", "cost", "information"]
    assert plan[pairs.variables].isna().all(axis=None)
    assert 0 < plan["cost"].sum() <= 7
    for row in plan.itertuples():
        assert observed.at["min", row.intervention] <= row.value
        assert row.value <= observed.at["max", row.intervention]
    assert plan["intervention"][0] in plan["settles"][0]
    assert len(study.ask(n=1, budget=30)) == len(study.ask()) == 1
    assert list(study.ask(budget=1.9)) == list(plan)
    assert study.ask(budget=1.9).empty


@pytest.mark.parametrize("strategy", ["information-per-cost", "random"])
def test_bounds_doses_and_costs_are_obeyed(pairs, strategy):
    study = pairs.study(
        bounds={"A": (1, 2)},
        doses={"C": [0, -3]},
        costs={"A": 1.5, "C": {"screen": 1}},
        strategy=strategy,
    )
    plan = study.ask(n=12)
    prices = {("A", "screen"): 3, ("A", "exact"): 12, ("C", "screen"): 1, ("C", "exact"): 8}
    assert set(plan["intervention"]) == {"A", "C"}
    assert plan["cost"].tolist() == [
        prices[row.intervention, row.fidelity] for row in plan.itertuples()
    ]
    assert plan.query("intervention == 'A'")["value"].between(1, 2).all()
    assert plan.query("intervention == 'C'")["value"].isin([0, -3]).all()


def test_fixed_variables_are_never_set(pairs):
    plan = pairs.study(fixed=["A", "D"], strategy="random").ask(n=30)
    assert set(plan["intervention"]) == {"B", "C"}


def test_pending_experiments_reserve_the_total_budget(pairs):
    study = pairs.study(fidelities=None, budget=5, strategy="random")
    first = study.ask(budget=3)
    assert (first["fidelity"].unique().tolist(), first["cost"].tolist()) == (["real"], [1, 1, 1])
    assert len(study.ask(budget=100)) == 2
    assert study.ask(n=1).empty
    study.tell(pairs.fill(first[:1]))
    study.cancel(first["id"][1:])
    assert study.ask(n=10)["id"].tolist() == [6, 7]


def test_more_samples_tell_more(pairs):
    table = pairs.sample(200)
    one, many = (mfcd.Study(table, bounds={"A": (0, 0.5)}, samples=k).ask() for k in (1, 20))
    assert many["information"].item() > 2 * one["information"].item()


def test_log_variables_are_planned_in_their_own_units(pairs):
    table = pairs.sample(200)[pairs.variables]
    plain = mfcd.Study(table, bounds={"A": (-1, 3)}).ask()
    logged = mfcd.Study(np.exp(table), bounds={"A": np.exp([-1, 3])}, log=True).ask()
    assert np.log(logged["value"].item()) == pytest.approx(plain["value"].item(), abs=1e-6)


def test_it_says_when_experiments_no_longer_pay(pairs):
    tables = [pairs.sample(500), *(pairs.sample(300, **{name: 2.0}) for name in "AC")]
    across = [edge for a in "AB" for b in "CD" for edge in ((a, b), (b, a))]
    study = mfcd.Study(pd.concat(tables), forbidden=across)
    with pytest.warns(MfcdWarning, match="no longer worth their cost"):
        assert study.ask().attrs["exhausted"]


def test_it_says_when_every_pair_is_settled_whatever_the_strategy(pairs):
    table = pd.concat([pairs.sample(200), pairs.sample(50, A=3.0)]).drop(columns=["C", "D"])
    with pytest.warns(MfcdWarning, match="every pair is settled"):
        assert len(mfcd.Study(table, strategy="random").ask()) == 1


def test_history_falls_and_telling_does_not_fit(pairs, monkeypatch):
    study = pairs.study(bounds={"A": (2, 3)})
    plan = study.ask()
    before = study.posterior.state()
    warm = []
    fit = fits.posterior_of
    monkeypatch.setattr(fits, "posterior_of", lambda *given: warm.append(given[3]) or fit(*given))
    study.tell(pairs.sample(30, A=3.0).assign(id=1))
    study.tell(pairs.sample(30, C=3.0))
    assert not warm
    history = study.history
    assert history["cost"].tolist() == [0, plan["cost"].item()]
    # Two pairs that could point either way hold 2 log 2 nats.
    assert -np.diff(history["uncertainty"]).item() == pytest.approx(2 * np.log(2), abs=0.35)
    assert len(warm) == 1
    np.testing.assert_equal(warm[0], before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"a": (0, 1)}}, "bounds: 'a'; the nearest is 'A'"),
        ({"bounds": {"A": (1, 0)}}, "lower, 1, is above"),
        ({"bounds": {"A": (0, np.inf)}}, "bounds, A, entry 2: should be a finite"),
        ({"bounds": {}}, "no variable that can be set"),
        ({"bounds": {"A": (0, 1)}, "fixed": ["A"]}, "'A' is listed under `fixed`"),
        ({"bounds": {"A": (0, 1)}, "doses": {"A": [2]}}, "within its bounds"),
        ({"costs": {"A": {"exakt": 2}}}, "the nearest is 'exact'"),
        ({"dose": {}}, "the nearest is 'doses'"),
        ({"strategy": "randon"}, "the nearest is 'random'"),
        ({"method": "license"}, "the nearest is 'licence'"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_leave_no_file(pairs, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        pairs.study(path=tmp_path / "study.db", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("limit", [{"budget": -1}, {"budget": np.nan}, {"n": 0}, {"n": 1.5}])
def test_bad_limits(asked, limit):
    with pytest.raises(InputError, match=f"^{next(iter(limit))} must"):
        asked[0].ask(**limit)

import io

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, cbo
from mfcd.cbo.prior import Prior
from mfcd.cli import main
from mfcd.journal import journal_of

FIDELITIES = [mfcd.Fidelity("screen", cost=1), mfcd.Fidelity("real", cost=10)]
BOUNDS = {"A": (-1, 1), "B": (-1, 1), "C": (-4, 4), "D": (-2, 2)}


def sample(rows, setting=(), seed=0):
    """A → C ← B and C → Y, with D apart. Under do(C = c), Y has mean 2c."""
    a, b, c, d, y = np.random.default_rng(seed).normal(size=(5, rows))
    table = pd.DataFrame({"A": a, "B": b, "D": d}).assign(**dict(setting))
    if "C" not in table:
        table["C"] = table.A + table.B + 0.5 * c
    return table.assign(Y=2 * table.C + 0.5 * y)


def mean(setting):
    return 2 * setting.get("C", setting.get("A", 0) + setting.get("B", 0))


@pytest.fixture(scope="module")
def posterior():
    return mfcd.fit(sample(300))


@pytest.fixture
def path(tmp_path):
    return mfcd.Study(sample(300), FIDELITIES, BOUNDS, tmp_path / "study.mfcd", budget=30).path


@pytest.fixture
def command(capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed

    return run


def test_a_posterior_leads_straight_to_the_optimum(posterior):
    domains = dict.fromkeys("ABD", (-2, 2)) | {"C": (-5, 5)}
    optimizer = cbo.Optimizer(posterior, "Y", domains)
    assert [names for names, p in optimizer.sets.items() if p > 0.5] == [{"C"}]
    result = optimizer.run(mean, budget=1)
    assert result.intervention == {"C": -5}
    assert result.value == pytest.approx(-10, abs=0.2)


def test_a_learned_hidden_cause_adds_the_set_that_leaves_its_child_alone():
    """Z → X → Y, and X and Y share a cause. Then {Z} is possibly optimal too, and not only {X}."""
    hidden, z, x, y = np.random.default_rng(0).normal(size=(4, 1000))
    free = np.arange(1000) < 800
    x = np.where(free, z + 1.5 * hidden + x, 3 * x)
    table = pd.DataFrame({"Z": z, "X": x, "Y": x + 1.5 * hidden + y})
    # Unless Z is set, a further hidden cause explains Z and X as well as an edge does.
    labels = np.repeat(["", "Z", "X"], [600, 200, 200])
    posterior = mfcd.fit(table.assign(intervention=labels))
    sets = cbo.Optimizer(posterior, "Y", dict.fromkeys("ZX", (-9, 9)), kind="pomis").sets
    assert [names for names, p in sets.items() if p > 0.5] in ([{"X"}, {"Z"}], [{"Z"}, {"X"}])


def test_causes_are_set_where_they_reach_further_than_their_effect(posterior):
    domains = dict.fromkeys("ABCD", (-4, 4))
    result = cbo.maximize(mean, posterior, "Y", domains, budget=4)
    assert result.intervention == {"A": 4, "B": 4}


def test_the_prior_is_averaged_over_graphs_that_the_data_cannot_tell_apart():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"X": x, "Y": x + noise})
    posterior = mfcd.fit(table)
    forward = posterior.edge_probabilities().loc["X", "Y"]
    assert 0.3 < forward < 0.7
    optimizer = cbo.Optimizer(posterior, "Y", {"X": (-3, 3)})
    assert optimizer.sets[frozenset("X")] == pytest.approx(forward, abs=0.1)
    assert optimizer.sets[frozenset()] == pytest.approx(1 - forward, abs=0.1)
    # The effect of do(X = 3) is 3 in one graph and 0 in the other; 64 models stand for them.
    notes = journal_of(optimizer).sync().notes["prior"]
    priors = {tuple(each.body["names"]): Prior(**each.arrays) for each in notes}
    (effect,), (sigma,) = priors[("X",)](np.array([[3.0]]))
    assert effect == pytest.approx(3 * forward, abs=3 * 1.5 / 8)
    assert np.linalg.norm(sigma) == pytest.approx(1.5, abs=0.3)


def test_only_real_results_on_a_cause_can_be_the_best():
    real = sample(1, {"C": -1}, seed=1).assign(intervention="C")
    cheap = sample(3, {"C": -4}, seed=2).assign(intervention="C", fidelity="screen")
    lucky = sample(1, {"D": 2}).assign(intervention="D", A=-2, B=-2, C=-4, Y=-8)
    study = mfcd.Study(pd.concat([sample(300), real, cheap, lucky]), FIDELITIES, BOUNDS)
    optimizer = cbo.Optimizer(study, "Y")
    result = optimizer.result
    assert result.intervention == {"C": -1}
    assert abs(result.value + 2) < 3 * result.std < 3
    assert list(optimizer.ask()["cost"]) == [10]


def test_cheap_data_alone_give_a_prior_in_any_units_but_no_best():
    plans = []
    for unit in (1, 1000):
        table = sample(300).assign(fidelity="screen", Y=lambda t, unit=unit: unit * t.Y)
        optimizer = cbo.Optimizer(mfcd.Study(table, FIDELITIES, BOUNDS), "Y")
        assert np.isnan(optimizer.result.value)
        plans.append(optimizer.ask(n=2).set_index("intervention").loc["C"])
    assert np.allclose(plans[1]["predicted_std"], 1000 * plans[0]["predicted_std"], rtol=0.2)


def test_variables_modelled_by_their_logarithms_are_optimised_so():
    optimizer = cbo.Optimizer(
        mfcd.fit(np.exp(sample(300)), log=True), "Y", {"C": np.exp([-4, 4])}, kind="pomis"
    )
    assert optimizer.result.value == pytest.approx(np.exp(sample(300).Y.mean()))
    plan = optimizer.ask()
    assert np.log(plan[["C", "predicted"]].values[0]) == pytest.approx([-4, -8], rel=0.1)
    with pytest.raises(InputError, match="'Y' is modelled by its logarithm"):
        optimizer.tell(plan.assign(Y=0))
    optimizer.tell(plan.assign(Y=np.exp(-8)))
    assert np.log(optimizer.result.value) == pytest.approx(-8, abs=0.1)


def test_a_learned_graph_has_no_hidden_causes(posterior):
    with pytest.raises(InputError, match="DiGraph"):
        cbo.Optimizer(posterior, "Y", BOUNDS, confounded=[("A", "Y")])


def test_a_round_on_the_command_line(path, command):
    form, optimize = path.with_name("plan.csv"), ["optimize", path, "--target", "Y"]
    assert "with nothing set" in command(*optimize, "--output", form).out
    plan = pd.read_csv(form)
    assert plan[["intervention", "fidelity", "cost", "C"]].values.tolist() == [
        ["C", "real", 10, -4]
    ]
    plan.assign(**sample(1, {"C": -4}, seed=1)).to_csv(form, index=False)
    assert "not told" in command(*optimize, "--output", form, code=2).err
    command("tell", path, form)
    assert mfcd.load(path).spent == 10
    assert "with C = -4" in command(*optimize, "--output", form).out


def test_a_plan_keeps_to_both_budgets(path, command):
    optimize = ["optimize", path, "--target", "Y", "--maximize", "--format", "csv"]
    for budget, count in [(5, 0), (25, 2), (1000, 3)]:
        plan = pd.read_csv(io.StringIO(command(*optimize, "--budget", budget).out))
        assert list(plan["cost"]) == [10] * count
    assert plan["C"][0] == 4
    assert mfcd.load(path).reserved == 0


def test_a_target_that_is_unknown_or_out_of_reach(path, command):
    assert "nearest is 'Y'" in command("optimize", path, "--target", "y", code=2).err
    assert "Nothing that can be set" in command("optimize", path, "--target", "D").err

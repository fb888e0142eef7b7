import json

import pytest
from matplotlib.image import imread

from mfcd.cli import main
from mfcd.simulate import random_model, run


@pytest.fixture
def mfcd(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return exit.value.code, *capsys.readouterr()

    return call


def test_simulate_prints_the_metrics_of_the_run(mfcd):
    code, out, err = mfcd(
        *"simulate --graph sf --nodes 4 --mechanism mlp --observations 100 --budget 5".split(),
        *"--method collapsed --strategy random --seed 3 --json".split(),
    )
    printed = json.loads(out)
    model = random_model(4, "sf", "mlp", seed=3)
    alone = run(model, budget=5, observations=100, strategy="random", seed=3).metrics
    assert code == 0
    assert {"edges", "spent", "expected_shd", "auprc", "rmse", "seconds"} <= printed.keys()
    assert printed | {"seconds": 0} == alone | {"seconds": 0}
    assert "cost 4 of 5" in err


def test_licence_is_given_the_systems_kind_of_mechanism(mfcd, monkeypatch):
    studies = []

    def briefly(*arguments, method_options, **options):
        result = run(*arguments, method_options=method_options | {"steps": 2}, **options)
        studies.append(result.study)
        return result

    monkeypatch.setattr("mfcd.simulate.run", briefly)
    assert mfcd(*"simulate --nodes 3 --mechanism mlp --budget 0 --method licence".split())[0] == 0
    assert studies[0].posterior._model.options.mechanism == "mlp"


def test_an_undefined_metric_is_null(mfcd):
    out = mfcd(*"simulate --nodes 3 --edges-per-variable 0 --budget 0 --json".split())[1]
    assert json.loads(out)["auprc"] is None


@pytest.mark.parametrize(
    ("option", "value"),
    [("graph", "tree"), ("nodes", 1), ("budget", "nan"), ("strategy", "best"), ("oracles", "x")],
)
def test_a_bad_option_is_named(mfcd, option, value):
    code, out, err = mfcd("simulate", f"--{option}", value)
    assert (code, out) == (2, "")
    assert option in err


def test_the_demo_ends_in_a_picture_and_a_report(mfcd, tmp_path):
    code, out, _ = mfcd("demo", "--nodes", 5, "--budget", 4, "--output", tmp_path / "new")
    assert code == 0
    assert "2 planned experiments, at cost 4" in out
    assert imread(tmp_path / "new" / "demo.png").std() > 0.01
    assert "X5" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")

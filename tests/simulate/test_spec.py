from pathlib import Path

import pytest

from mfcd import InputError
from mfcd.posterior.licence.options import Options
from mfcd.simulate.sweep.spec import read_spec

SHIPPED = sorted((Path(__file__).parents[2] / "bench" / "sweeps").glob("*.toml"))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "spec.toml").write_text(text)
        return read_spec(tmp_path / "spec.toml", **options)

    return read


def test_grids_add_up_and_override_the_top_level(read):
    runs = read("""
        seeds = [4, 2]
        budget = [10, 20]
        [[grid]]
        strategy = ["random", "soft"]
        [[grid]]
        strategy = "random"
        budget = [20.0, 30]
    """)
    cells = [("random", 10), ("random", 20), ("soft", 10), ("soft", 20), ("random", 30)]
    found = [tuple(run.settings[key] for key in ("seed", "strategy", "budget")) for run in runs]
    assert sorted(found) == sorted((seed, *cell) for seed in (2, 4) for cell in cells)
    assert [seed for seed, *_ in found] == [2] * 5 + [4] * 5


def test_work_that_ignores_the_budget_is_done_once(read):
    runs = read('strategy = "none"\nbudget = [10, 20]\nmode = ["single", "batch"]', seeds=3)
    assert (len(runs), len({run.key for run in runs})) == (12, 3)


def test_a_run_is_known_by_its_content(read, network_file):
    def key(text):
        return read(f'graph = "network.xml"\n{text}')[0].key

    first = key("options = {a = 1, b = 2}")
    assert key('label = "new"\nnodes = 7\noptions = {b = 2, a = 1}') == first
    assert key("options = {a = 1, b = 3}") != first
    network_file.write_text(network_file.read_text().replace('"0.8"', '"0.7"'))
    assert key("options = {a = 1, b = 2}") != first


def test_oracles_of_your_own(read):
    [run] = read("seeds = 1\noracles = {cost = [1, 10], noise_std = [0.5, 0]}")
    assert [(each.cost, each.noise_std) for each in run.fidelities()] == [(1, 0.5), (10, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgets = [1]", "nearest is 'budget'"),
        ('strategy = ["random", "cbed_real"]', "nearest is 'cbed-real'"),
        ("budget = []", "budget is an empty list"),
        ('budget = "10"', "budget must be a finite number"),
        ("", "sets nothing"),
        ("seeds = 0", "seeds"),
        ("nodes = 10.5", "nodes"),
        ("nodes = 100000", "at most 2000"),
        ('graph = "ER"', "'er', 'sf' or a network file"),
        ("options = 0.8", "options must be a table"),
        ("oracles = {cost = [1, 2], noise_std = [0]}", "two lists of one length"),
        ("[grid]\nnodes = 5", r"\[\[grid\]\]"),
        ("seeds = 10000000", "the limit is 100,000"),
        ("budget = ", "spec.toml.*line 1|spec.toml.*end of document"),
    ],
)
def test_mistakes_are_found_before_anything_runs(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_sweeps_are_valid(path, request):
    if "network.xml" in path.read_text(encoding="utf-8"):
        request.getfixturevalue("shared_data")
    runs = [run.settings for run in read_spec(path, seeds=1)]
    assert [Options.parse(run["options"]) for run in runs if run["method"] == "licence"]

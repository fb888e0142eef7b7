import re

import numpy as np
import pandas as pd
import pytest

from mfcd import InputError
from mfcd.simulate import load_network

SMALL = ["InSilicoSize10-Ecoli1", "InSilicoSize10-Yeast1", "insilico_size10_1"]
LARGE = [f"InSilicoSize{size}-{kind}1" for size in (50, 100) for kind in ("Ecoli", "Yeast")]


@pytest.mark.parametrize(
    ("intervention", "a", "b"),
    [({}, 0.4, 0.3), ({"A": "knockdown"}, 0.2, 0.3), ({"A": 0.2}, 0.2, 0.3), ({"B": 0}, 0.4, 0)],
)
def test_steady_states_by_hand(network_file, intervention, a, b):
    on, off = (a / 0.2) ** 2, b / 0.6
    c = 0.1 + 0.8 * on / (1 + on + on * off)
    state = load_network(network_file).steady_state(intervention)
    np.testing.assert_allclose(state, [a, b, c], atol=1e-7)


def test_an_unregulated_gene_varies_as_a_birth_and_death_process(network_file):
    n = 4000
    # Steps of 1 at decay rate δ give the variance η² · level / (1 − δ/2). The reported point lies
    # one step of drift further on, with the noise at +1 standard deviation.
    slope = 1 - 0.08 + 0.05 * 0.08 / (2 * np.sqrt(2 * 0.08 * 0.4))
    expected = slope * 0.05 * np.sqrt(0.4 / (1 - 0.04))
    spread = load_network(network_file).sample(n)["A"].std()
    assert spread == pytest.approx(expected, rel=4 / np.sqrt(2 * n))


def test_only_knockouts_and_knockdowns_are_allowed(network_file):
    network = load_network(network_file)
    assert network.doses["A"] == pytest.approx([0, 0.2])
    assert load_network(network_file, knockdowns=False).doses["A"] == [0]
    with pytest.raises(InputError, match="'A' can only get a 'knockout'"):
        network.sample(1, {"A": 0.7})


@pytest.mark.parametrize("name", SMALL + LARGE)
def test_graph_and_steady_states_match_genenetweaver(shared_data, name):
    folder = shared_data / "dream" / name
    network = load_network(folder / "network.xml")
    edges = {tuple(network.variables[i] for i in edge) for edge in np.argwhere(network.adjacency)}
    assert edges == set(pd.read_csv(folder / "truth.csv").itertuples(index=False, name=None))
    states = pd.read_csv(folder / "ode_steady_states.csv")
    for _, row in states[:: 1 if name in SMALL else 20].iterrows():
        state = network.steady_state({} if row.kind == "wildtype" else {row.intervention: row.kind})
        np.testing.assert_allclose(state, row[network.variables].astype(float), atol=1e-6)


@pytest.mark.parametrize("name", SMALL)
def test_samples_match_genenetweaver(shared_data, name):
    folder = shared_data / "dream" / name
    network = load_network(folder / "network.xml")
    samples = pd.read_csv(folder / "sde_samples.csv").fillna({"intervention": ""})
    scores, ratios = [], []
    for seed, (gene, theirs) in enumerate(list(samples.groupby("intervention"))[::2]):
        others = [each for each in network.variables if each != gene]
        ours = network.sample(100, {gene: "knockout"} if gene else {}, seed=seed)[others]
        theirs = theirs[others]
        scores += list((ours.mean() - theirs.mean()) / np.hypot(ours.sem(), theirs.sem()))
        ratios += list(np.log(ours.std() / theirs.std()))
    error = 1 / np.sqrt(len(scores))
    assert abs(np.mean(scores)) < 4 * error
    assert abs(np.std(scores) - 1) < 4 * error / np.sqrt(2)
    assert abs(np.mean(ratios)) < 4 * error * np.std(ratios)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</sbml>", "", "no element found"),
        ("<species ", "<thing ", "at least two"),
        ('<species id="B"/>', '<species id="A"/>', "A appears twice"),
        ('<species id="B"/>', "<species/>", "has no id"),
        ("B_degradation", "other", "B_degradation is missing"),
        ('species="B"', 'species="Z"', "regulator in C_synthesis: 'Z'"),
        ('<modifierSpeciesReference species="B"/>', "", "lists 1 regulators"),
        ('id="k_2"', 'id="k_9"', "C_synthesis has no parameter k_2"),
        ('id="a_1"', 'id="b_1"', "C_synthesis has no parameter a_1"),
        ('value="0.6"', 'value="0,6"', "k_2 of C_synthesis must be a number"),
        ('value="0.6"', 'value="nan"', "k_2 of C_synthesis must be a number"),
        ('value="0.6"', 'value="0"', "k_2 of C_synthesis must be above zero"),
        ('numActivators_1" value="1"', 'numActivators_1" value="1.5"', "a whole number"),
    ],
)
def test_a_malformed_file_is_explained(network_file, old, new, message):
    network_file.write_text(network_file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"network.xml.*{re.escape(message)}"):
        load_network(network_file)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot read .*absent.xml"):
        load_network(tmp_path / "absent.xml")

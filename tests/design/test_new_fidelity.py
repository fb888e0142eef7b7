"""A fidelity with no data is tried, and then trusted or dropped."""

import numpy as np
import pandas as pd
import pytest

import mfcd

NAMES = list("ABCDEF")
CHAIN = np.diag([1.0, -1.2, 0.9, 1.1, -0.8], 1)  # observations cannot tell where it starts
FIDELITIES = [mfcd.Fidelity("simulator", 1), mfcd.Fidelity("real", 10)]


def sample(weights, n, random, name=None, value=None):
    weights, noise = weights.copy(), random.normal(size=(n, len(NAMES)))
    if name:
        weights[:, NAMES.index(name)], noise[:, NAMES.index(name)] = 0, value
    return pd.DataFrame(noise @ np.linalg.inv(np.eye(len(NAMES)) - weights), columns=NAMES)


def after_a_trial(simulated):
    random = np.random.default_rng(0)
    study = mfcd.Study(sample(CHAIN, 300, random), FIDELITIES, samples=5)
    trial = study.ask(budget=10)
    assert set(trial["fidelity"]) == {"simulator"}
    answers = [
        sample(simulated, 5, random, row.intervention, row.value).assign(id=row.id)
        for row in trial.drop_duplicates("id").itertuples()
    ]
    study.tell(pd.concat(answers))
    return study


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_a_faithful_simulator_is_tried_and_trusted():
    study = after_a_trial(CHAIN)
    assert study.posterior.fidelities()["trusted"].all()
    assert (np.diag(study.posterior.edge_probabilities(), 1) > 0.9).all()


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_a_simulator_of_another_system_is_tried_and_dropped():
    order = [3, 0, 5, 2, 4, 1]
    study = after_a_trial(CHAIN[np.ix_(order, order)])
    assert not study.posterior.fidelities()["trusted"]["simulator"]
    assert set(study.ask(budget=35)["fidelity"]) == {"real"}

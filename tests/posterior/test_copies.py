"""A posterior that is pickled, copied or returned by a worker answers as the original does."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest

import mfcd

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

QUICK = {"method_options": {"effort": 0.1}}


def curved_with_blanks(random):
    a = random.normal(size=120)
    table = pd.DataFrame({"A": a, "B": a**2 + 0.3 * random.normal(size=120)})
    return table.mask(random.random(table.shape) < 0.05), QUICK


def treated_with_labels(random):
    guide, dose = random.choice(["control", "g1", "g2"], 90), random.choice([0, 1, 3, 10], 90)
    a = 2.0 * (guide == "g1") + 0.2 * dose + random.normal(size=90)
    high = np.where(a + random.normal(size=90) > 1, "high", "low")
    table = pd.DataFrame({"guide": guide, "dose": dose, "A": a, "B": high})
    return table, QUICK | {"treatments": ["guide", "dose"], "kinds": {"B": "binary"}}


def hidden_cause(random):
    table = pd.DataFrame(random.normal(size=(400, 3)), columns=list("ABC"))
    table = table.add(2 * random.normal(size=400), axis=0)
    labels = random.choice(["", "A", "B", "C"], 400)
    table = table.mask(labels[:, None] == np.array(list("ABC")), random.normal(0, 3, (400, 3)))
    return table.assign(intervention=labels), QUICK


def licence(random):
    table = pd.DataFrame(random.normal(size=(40, 2)).cumsum(axis=1), columns=list("AB"))
    return table, {"method": "licence", "method_options": {"steps": 5}, "forbidden": [("B", "A")]}


def assert_same(posterior, twin):
    assert type(twin) is type(posterior) and twin.diagnostics == posterior.diagnostics
    for question in ("edge_probabilities", "confounding", "fidelities", "predict"):
        assert getattr(twin, question)().equals(getattr(posterior, question)()), question
    assert twin.effects("A", "B").equals(posterior.effects("A", "B"))


@pytest.mark.parametrize("case", [curved_with_blanks, treated_with_labels, hidden_cause, licence])
def test_pickles_and_copies_answer_alike(case, random):
    table, options = case(random)
    posterior = mfcd.fit(table, **options)
    assert (posterior.confounding().max(axis=None) > 0.5) == (case is hidden_cause)
    assert_same(posterior, pickle.loads(pickle.dumps(posterior)))
    assert_same(posterior, copy.deepcopy(posterior))  # now that it has been used


def test_a_worker_returns_a_posterior(random):
    table, options = treated_with_labels(random)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        returned = pool.submit(mfcd.fit, table, **options).result()
    assert_same(mfcd.fit(table, **options), returned)

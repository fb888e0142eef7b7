"""The native family scores against their NumPy twin, and the twin against plain integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import comb, logsumexp

import mfcd
from mfcd.model import twin

KINDS = ["continuous", "binary", "count", "ordinal", "categorical", "continuous"]
# In nats. Closed forms differ by rounding alone. The native Newton steps stop just short of the
# peak, where a nearly separated category still changes the curvature.
AGREEMENT = {"continuous": 1e-3, "tabular": 1e-8, "logit": 0.5, "ordered": 0.1}
AGREEMENT["negative binomial"] = 0.2  # its curvature leaves out the terms between mean and size


def model_of(table, **options):
    return mfcd.fit(table, method_options={"mechanism": "linear", "effort": 0.1}, **options)._model


@pytest.mark.parametrize("child", range(6))
def test_every_likelihood_with_every_kind_of_parent(chain_of, child):
    table = chain_of(KINDS, 200).assign(intervention=[""] * 190 + ["ABCDEF"[child]] * 10)
    model = model_of(table, kinds=dict(zip("ABCDEF", KINDS, strict=True)))
    others = [v for v in range(6) if v != child]
    for parents in ([], others[:2], [v for v in others if v in (1, 3, 4)], others[2:]):
        native = model.scorer.evidences(child, parents)
        expected = twin.evidences(model.samples, child, parents, shapes=False)
        assert native.keys() == expected.keys()
        for name in native:
            assert native[name] == pytest.approx(expected[name], abs=AGREEMENT[name]), name


def test_ramps_are_averaged_with_the_straight_line(random):
    a, noise = random.standard_normal((2, 150))
    model = model_of(pd.DataFrame({"A": a, "B": a + 0.18 * a**2 + noise})).switched(True, False)
    x, y = model.samples.x[:, :1], model.samples.x[:, 1]
    s = np.column_stack([np.ones(150), x]) @ model.scorer.units(1, [0]).T
    few = 3 * (x - [-1.5, -0.5, 0.5, 1.5])
    bases = [
        twin.gaussian(x, y),
        *(twin.gaussian(x, y, (z + np.hypot(z, 1)) / 2) for z in (few, s)),
    ]
    assert 1 < bases[1] - bases[0] < 10
    # The native sum stops at the first ridge whose evidence falls.
    expected = logsumexp(bases, b=[0.75, 0.125, 0.125])
    assert model.scorer.evidences(1, [0])["continuous"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("noise", ["gaussian", "heavy", "skewed", "uneven"])
@pytest.mark.filterwarnings("ignore:.*hold outliers")
def test_the_shape_of_noise(random, noise):
    a, b, z = random.standard_normal((3, 1000))
    r = {"gaussian": z, "heavy": random.standard_t(4, 1000), "skewed": z + 0.15 * z**2}
    table = pd.DataFrame({"A": a, "B": b, "C": a - b + r.get(noise, z * np.exp(0.3 * a))})
    model = model_of(table).switched(False, True)
    plain, shaped = (twin.family_evidence(model.samples, 2, [0, 1], each) for each in (False, True))
    assert (shaped - plain > 10) == (noise != "gaussian")
    # The native curvature is the expected one, which is right only on average.
    assert model.scorer.evidences(2, [0, 1])["continuous"] == pytest.approx(shaped, abs=1)


@pytest.mark.parametrize("parents", [4, 9])
def test_few_rows_of_gaussian_noise_gain_nothing_from_a_shape(random, parents):
    """A Bayes factor has mean 1 under the null, so it passes 1,000 at most once in 1,000 times."""
    gains, graph = [], [[u for u in range(parents + 1) if u != v] for v in range(parents + 1)]
    for _ in range(3):
        model = model_of(pd.DataFrame(random.normal(size=(64, parents + 1))).add_prefix("X"))
        gains += list(model.switched(False, True).family_scores(graph) - model.family_scores(graph))
    assert max(gains) < np.log(1000) and np.mean(gains) < 0


@pytest.mark.parametrize(
    "kind, log_mean", [("count", 0.5), ("count", 2.5), ("ordinal", 0.5), ("continuous", None)]
)
def test_zeros_with_a_cause_of_their_own(random, kind, log_mean):
    a, b, noise = random.standard_normal((3, 600))
    if log_mean:
        amount = random.poisson(np.exp(log_mean + 0.4 * a + 0.4 * noise))
    else:
        amount = 8 + a + noise
    table = pd.DataFrame({"A": a, "B": b, "C": amount * (random.logistic(size=600) < 1 + b)})
    model = model_of(table, kinds={"C": kind}).switched(False, True)
    for parents in ([], [0, 1]):
        native = model.scorer.evidences(2, parents)
        expected = twin.evidences(model.samples, 2, parents, shapes=True)
        assert native.keys() == expected.keys()
        assert native["two-part"] == pytest.approx(expected["two-part"], abs=1)
    assert max(native, key=native.get) == "two-part"


def test_the_gaussian_closed_form_is_the_integral_it_claims_to_be(random):
    """log ∫ L π / ∫ L^b π on n = rows − 1 centred samples, with b = 1/n and π ∝ variance^−2."""
    x, y = random.standard_normal((2, 40))
    x, y, n = x - x.mean(), y - y.mean(), 39

    def integral(power):
        def over_slope(log_variance):
            variance = np.exp(log_variance)
            width = 12 * np.sqrt(variance / power / (x @ x))
            slopes = x @ y / (x @ x) + np.linspace(-width, width, 201)
            squares = ((y - slopes[:, None] * x) ** 2).sum(axis=1)
            exponent = n * np.log(2 * np.pi * variance) + squares / variance
            return integrate.trapezoid(np.exp(-power * exponent / 2), slopes) / variance

        return integrate.quad(over_slope, -10, 40, points=[-1, 0, 1], epsabs=0, limit=200)[0]

    expected = np.log(integral(1) / integral(1 / n))
    assert twin.gaussian(x[:, None], y) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["binary", "categorical", "ordinal", "count"])
def test_laplace_s_method_against_importance_sampling(chain_of, random, kind):
    x, y = np.hsplit(chain_of(["continuous", kind], 100).to_numpy(), 2)
    integrand = {
        "binary": lambda: twin.logit(x, y[:, 0], 2, 1),
        "categorical": lambda: twin.logit(x, y[:, 0], 3, 1),
        "ordinal": lambda: twin.ordered(x, y[:, 0], np.arange(5), 1),
        "count": lambda: twin.negative_binomial(x, y[:, 0], 1),
    }[kind]()
    proposal = stats.multivariate_t(*integrand.peak(), df=6, seed=random)
    points = proposal.rvs(2000)
    logs = np.array([integrand.log_joint(point) for point in points]) - proposal.logpdf(points)
    weights = np.exp(logs - integrand.laplace())
    # The method's own error is of the order of parameters / rows.
    assert weights.mean() == pytest.approx(1, abs=4 * stats.sem(weights) + points.shape[1] / 100)


def test_a_table_s_evidence_is_that_of_polya_s_urn(random):
    parent, child = random.integers(0, [[2], [3]], (2, 30))
    urns, expected = np.full((2, 3), 4 / 6), 0
    for row, outcome in zip(parent, child, strict=True):
        expected += np.log(urns[row, outcome] / urns[row].sum())
        urns[row, outcome] += 1
    assert twin.table([parent, child], [2, 3]) == pytest.approx(expected)


def test_the_prior_over_graphs_sums_to_one_before_cycles_are_barred():
    ways = [comb(10, edges) * 2**edges for edges in range(11)]
    priors = [twin.graph_prior(edges, 10, 5) for edges in range(11)]
    assert logsumexp(priors, b=ways) == pytest.approx(0, abs=1e-12)

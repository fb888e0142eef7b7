import numpy as np
import pytest

from mfcd import Fidelity, Particles
from mfcd.core.dataset import Dataset
from mfcd.core.kinds import Domain
from mfcd.core.scaling import Scaling
from mfcd.design import Space
from mfcd.posterior.base import Diagnostics, Posterior

ROWS = 2000  # enough to leave next to nothing for edges that were missed


class Listed(Posterior):
    """Equally likely linear models, given outright so that the right plan is known."""

    def __init__(self, weights, noise_std, costs, reading, scale, center, trusted):
        count, d, _ = weights.shape
        data = Dataset(
            tuple(chr(65 + v) if v < 26 else f"X{v}" for v in range(d)),
            tuple(Fidelity(f"f{level}", cost) for level, cost in enumerate(costs)),
            center + scale * np.resize([[-1.0], [1.0]], (ROWS, 1)) * np.ones(d),
            *np.zeros((2, ROWS, d), bool),
            *np.zeros((2, ROWS), int),
            np.zeros(d, bool),
            (Domain(),) * d,
        )
        scaling = Scaling.affine(np.zeros(d) + center, np.ones(d) * scale)
        super().__init__(data, scaling, np.argwhere(weights), Diagnostics({"draws": count}, ()))
        self.models = weights, noise_std
        self.reading = np.outer(reading, np.ones(d))
        self.trust = np.ones(len(costs), bool) if trusted is None else np.array(trusted)

    def planning_particles(self, count, about, seed, all_levels):
        chosen = np.random.default_rng(seed).permutation(len(self.models[0]))[:count]
        models = Particles.linear(*(each[chosen] for each in self.models))
        reading = self.reading if all_levels else self.reading[-1:]
        return Particles._stack([models] * len(reading), self.scaling, reading)

    def state(self):
        return {}

    @property
    def trusted(self):
        return self.trust

    def space(self, variables=None, doses=None, factor=1.0, repeats=1, reach=3.0):
        """Each variable within ±`reach` standard deviations."""
        variables = np.arange(len(self.variables)) if variables is None else np.array(variables)
        low, high = (
            self.scaling.to_user(np.full(len(variables), end), variables) for end in (-reach, reach)
        )
        costs = [each.cost for each in self.data.fidelities]
        cost = np.outer(np.ones(len(variables)) * factor, costs)
        doses = tuple((doses or {}).get(variable) for variable in variables)
        return Space(tuple(variables.tolist()), low, high, doses, cost, repeats)


@pytest.fixture
def pairs():
    """Builds a posterior over standardised variables in which pair k, the variables 2k and 2k + 1,
    has the given correlation and either direction. `certain` pairs follow, with one direction."""

    def build(
        correlations,
        costs=(1.0,),
        reading=(0.0,),
        certain=0,
        scale=1.0,
        center=0.0,
        trusted=None,
    ):
        strengths = np.append(correlations, np.full(certain, 0.9))
        count, d = 2 ** len(correlations), 2 * len(strengths)
        if count <= 1024:
            turned = np.arange(count)[:, None] >> np.arange(len(strengths)) & 1
        else:  # too many graphs to list
            count = 128
            turned = np.random.default_rng(0).permuted(np.indices((count, d // 2))[0] % 2, axis=0)
        cause = 2 * np.arange(len(strengths)) + turned
        weights, noise_std = np.zeros((count, d, d)), np.ones((count, d))
        weights[np.arange(count)[:, None], cause, cause ^ 1] = strengths
        noise_std[np.arange(count)[:, None], cause ^ 1] = np.sqrt(1 - strengths**2)
        return Listed(weights, noise_std, costs, reading, scale, center, trusted)

    return build


@pytest.fixture
def listed():
    """Builds a posterior from equally likely models, each {(cause, effect): weight}, whose noise
    gives every variable a variance of 1."""

    def build(d, *models, costs=(1.0,), reading=(0.0,)):
        weights, noise_std = np.zeros((len(models), d, d)), np.ones((len(models), d))
        for own, std, model in zip(weights, noise_std, models, strict=True):
            for edge, weight in model.items():
                own[edge] = weight
            total = np.linalg.inv(np.eye(d) - own)
            std[:] = np.sqrt(np.linalg.solve(total.T**2, np.ones(d)))
        return Listed(weights, noise_std, costs, reading, 1.0, 0.0, None)

    return build

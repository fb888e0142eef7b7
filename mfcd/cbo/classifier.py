"""Gaussian process classification by expectation propagation, for a batch of H priors.

P(success | g) = (1 − ε) Φ(g / BLUR). See Rasmussen and Williams (2006), section 3.6.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

BLUR = 3e-3  # for a g of scale 1: all but a step, and yet no site's precision can pass BLUR⁻²
_SWEEPS = 6
_DAMPING = 0.7  # with ε the likelihood is not log-concave, and full steps may oscillate


@dataclass(frozen=True)
class Classifier:
    """At a new point, g has mean m + kᵀ weights and variance k(x, x) − |whitener k|²."""

    log_evidence: np.ndarray  # (H,)
    chance: np.ndarray  # (H,) ε
    weights: np.ndarray  # (H, n)
    whitener: np.ndarray  # (H, n, n)

    def take(self, kept: np.ndarray) -> "Classifier":
        parts = self.log_evidence, self.chance, self.weights, self.whitener
        return Classifier(*(each[kept] for each in parts))

    def log_probability(
        self, mean: np.ndarray, variance: np.ndarray, shared: np.ndarray
    ) -> np.ndarray:
        """Of success, from the prior's moments (H, C) and covariance with the data (H, n, C)."""
        mean = mean + (self.weights[..., None] * shared).sum(1)
        variance = np.maximum(variance - np.square(self.whitener @ shared).sum(1), 0)
        return np.log1p(-self.chance)[:, None] + log_ndtr(mean / np.sqrt(variance + BLUR**2))


def classify(
    prior_mean: np.ndarray, covariance: np.ndarray, worked: np.ndarray, chance: np.ndarray
) -> Classifier:
    """The prior's moments are (H, n) and (H, n, n), `worked` is (n,) and ε is (H,)."""
    tau, nu = np.zeros((2, *prior_mean.shape))  # each site's precision, and that times its mean
    posterior, mean = covariance.copy(), np.zeros(prior_mean.shape)  # of g less its prior mean
    for i in np.tile(np.random.default_rng(0).permutation(len(worked)), _SWEEPS):
        column = posterior[:, i].copy()
        m, v = _cavity(mean[:, i], column[:, i], tau[:, i], nu[:, i])
        _, shift, shrink = _tilted(prior_mean[:, i] + m, v, worked[i], chance)
        d_tau = _DAMPING * ((1 / shrink - 1) / v - tau[:, i])
        d_nu = _DAMPING * (((m + shift) / shrink - m) / v - nu[:, i])
        tau[:, i], nu[:, i] = tau[:, i] + d_tau, nu[:, i] + d_nu
        gain = column / (1 + d_tau * column[:, i])[:, None]
        mean += gain * (d_nu - d_tau * mean[:, i])[:, None]
        posterior -= (d_tau[:, None] * gain)[:, :, None] * column[:, None]

    variance, root, identity = np.diagonal(posterior, 0, 1, 2), np.sqrt(tau), np.eye(len(worked))
    lower = np.linalg.cholesky(identity + root[:, :, None] * covariance * root[:, None])
    m, v = _cavity(mean, variance, tau, nu)
    per_site = _tilted(prior_mean + m, v, worked, chance[:, None])[0]
    per_site += 0.5 * (np.log(v / variance) + m**2 / v - mean**2 / variance + nu * mean)
    evidence = (per_site - np.log(np.diagonal(lower, 0, 1, 2))).sum(1)
    return Classifier(evidence, chance, nu - tau * mean, np.linalg.inv(lower) * root[:, None])


def _cavity(
    mean: np.ndarray, variance: np.ndarray, tau: np.ndarray, nu: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point's posterior mean and variance without its own site."""
    without = 1 / np.maximum(1 / variance - tau, 1e-9)
    return without * (mean / variance - nu), without


def _tilted(
    mean: np.ndarray, variance: np.ndarray, worked: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A Gaussian times the likelihood: its log mass, the shift in its mean, and the share of its
    variance that is left. A failure may widen it, which a site is not allowed to do."""
    sign, total = np.where(worked, 1, -1), variance + BLUR**2
    z, log_rest = sign * mean / np.sqrt(total), np.log1p(-chance)
    with np.errstate(divide="ignore"):
        log_mass = np.logaddexp(np.log(chance * ~worked), log_rest + log_ndtr(z))
    pull = np.exp(log_rest - 0.5 * z**2 - log_mass) / np.sqrt(2 * np.pi)
    shrink = 1 - variance / total * np.clip(pull * (z + pull), 0, 1)
    return log_mass, sign * pull * variance / np.sqrt(total), shrink

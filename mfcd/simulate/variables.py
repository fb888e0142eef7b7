"""How one variable of an ordinary system follows its causes, and how it is read.

A variable has a *state*. Its children see a standardised *signal* of that state, and the table
holds a *reading* of it. `causes` is always the (n, k) signals of its k causes.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

Curve = Callable[[np.ndarray], np.ndarray]

STUDENT_DEGREES = 2.5
FLOOR_SHARE = 0.3
READING_STD = 0.35

# Increasing curves, each with its inverse.
DISTORTIONS: list[tuple[Curve, Curve]] = [
    (np.exp, np.log),
    (lambda x: -np.exp(-x), lambda y: -np.log(-y)),
    (np.sinh, np.arcsinh),
    (lambda x: np.arcsinh(2 * x), lambda y: np.sinh(y) / 2),
    (lambda x: expit(2 * x), lambda y: logit(y) / 2),
    (lambda x: np.logaddexp(0, 2 * x), lambda y: np.log(np.expm1(y)) / 2),
]
# Factors on the noise's size, each about 1 for a typical standardised input.
SPREADS: list[Curve] = [
    lambda u: np.exp(0.5 * np.clip(u, -4, 4)),
    lambda u: 0.3 + np.abs(u),
    lambda u: 0.25 + 1.5 * expit(2 * u),
    lambda u: np.sqrt(0.1 + np.logaddexp(0, 2 * u)),
]
# Curves that level off at -1 and 1.
SATURATIONS: list[Curve] = [np.tanh, lambda u: u / (1 + np.abs(u)), lambda u: np.clip(u, -1, 1)]


class Linear:
    """A weighted sum of the causes plus Gaussian noise, read in standard units."""

    settable_anywhere = True

    def __init__(self, weights: np.ndarray, noise_std: float, random: np.random.Generator) -> None:
        self.weights, self.noise_std = weights, noise_std
        self.mean, self.std = 0.0, 1.0
        self.choose(random)

    def choose(self, random: np.random.Generator) -> None:
        """Draw whatever else differs between variables of this class."""

    def calibrate(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Fix the constants that depend on the undisturbed system, and return its states."""
        state = self.draw(causes, random)
        self.mean, self.std = state.mean(), state.std()
        return state

    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return causes @ self.weights + self.noise_std * random.standard_normal(len(causes))

    def signal(self, state: np.ndarray) -> np.ndarray:
        return (state - self.mean) / self.std

    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.signal(state)

    def state_at(self, value: float) -> float:
        """The state that reads as `value`. It is not finite if there is none."""
        return self.mean + self.std * value


class HeavyTailed(Linear):
    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        noise = random.standard_t(STUDENT_DEGREES, len(causes))
        return causes @ self.weights + self.noise_std * noise


class UnevenNoise(Linear):
    """The noise's size follows the mean, one cause, or another mixture of the causes."""

    def choose(self, random: np.random.Generator) -> None:
        self.spread = SPREADS[random.integers(len(SPREADS))]
        mixture = random.standard_normal(len(self.weights))
        single = mixture * (np.abs(mixture) == np.abs(mixture).max(initial=0))
        direction = (self.weights, single, mixture)[random.integers(3)]
        self.direction = direction / (np.linalg.norm(direction) or 1)

    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        size = self.noise_std * self.spread(causes @ self.direction)
        return causes @ self.weights + size * random.standard_normal(len(causes))


class Saturating(Linear):
    """Each cause acts through a curve that levels off, with its own midpoint and steepness."""

    def choose(self, random: np.random.Generator) -> None:
        self.curve = SATURATIONS[random.integers(len(SATURATIONS))]
        self.midpoint = random.uniform(-0.7, 0.7, len(self.weights))
        self.steepness = random.uniform(1, 3, len(self.weights))

    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        # The factor gives a curve's output a standard deviation of about 1, like its input's.
        return super().draw(1.5 * self.curve(self.steepness * (causes - self.midpoint)), random)


class Distorted(Linear):
    """Read through an increasing curve."""

    settable_anywhere = False

    def choose(self, random: np.random.Generator) -> None:
        self.curve, self.inverse = DISTORTIONS[random.integers(len(DISTORTIONS))]
        self.gain = random.uniform(0.6, 1.2)

    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.curve(self.gain * self.signal(state))

    def state_at(self, value: float) -> float:
        with np.errstate(all="ignore"):
            return super().state_at(float(self.inverse(np.array(value))) / self.gain)


class Multiplicative(Distorted):
    """A product of powers of its causes, times log-normal noise."""

    def choose(self, random: np.random.Generator) -> None:
        median = 10 ** random.uniform(0, 2)
        self.curve, self.inverse = lambda x: median * np.exp(x), lambda y: np.log(y / median)
        self.gain = random.uniform(0.5, 1.2)


class NoisilyRead(Linear):
    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.signal(state) + READING_STD * random.standard_normal(len(state))


class DetectionLimit(Linear):
    """Reads 0 at and below its floor. Its children see the uncut value."""

    settable_anywhere = False

    def calibrate(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        state = super().calibrate(causes, random)
        self.floor = float(np.quantile(state, FLOOR_SHARE))
        return state

    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.maximum(state - self.floor, 0) / self.std

    def state_at(self, value: float) -> float:
        return self.floor + self.std * value if value >= 0 else np.nan


class Rectified(DetectionLimit):
    """Reads 0 at and below its floor, and its children see that."""

    def calibrate(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        state = super().calibrate(causes, random)
        cut = np.maximum(state, self.floor)
        self.mean, self.std = cut.mean(), cut.std()
        return state

    def signal(self, state: np.ndarray) -> np.ndarray:
        return super().signal(np.maximum(state, self.floor))


class Binary(Linear):
    """1 with log odds `offset + causes @ weights / noise_std`, and otherwise 0."""

    settable_anywhere = False

    def choose(self, random: np.random.Generator) -> None:
        self.offset = random.uniform(-1, 1)

    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        chance = expit(self.offset + causes @ self.weights / self.noise_std)
        return (random.random(len(causes)) < chance).astype(float)

    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return state

    def state_at(self, value: float) -> float:
        return value if value in (0, 1) else np.nan


class Count(Linear):
    """Negative binomial, with a mean proportional to `exp(causes @ weights / 2)`.

    Its signal is the standardised log(1 + count): the count itself would make rates explode along
    a chain.
    """

    settable_anywhere = False

    def choose(self, random: np.random.Generator) -> None:
        self.average = random.uniform(2, 4)
        self.size = random.uniform(2, 10)  # the variance is mean + mean² / size

    def calibrate(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        self.rate = self.average / np.exp(causes @ self.weights / 2).mean()
        state = self.draw(causes, random)
        self.mean, self.std = np.log1p(state).mean(), np.log1p(state).std()
        return state

    def draw(self, causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        # NumPy refuses means beyond the range of its integers, which a huge setting would reach.
        mean = self.rate * np.exp(np.minimum(causes @ self.weights / 2, 30))
        return random.negative_binomial(self.size, self.size / (self.size + mean)).astype(float)

    def signal(self, state: np.ndarray) -> np.ndarray:
        return super().signal(np.log1p(state))

    def read(self, state: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return state

    def state_at(self, value: float) -> float:
        return value if value >= 0 and value.is_integer() else np.nan

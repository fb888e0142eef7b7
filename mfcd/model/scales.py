"""The scales on which a variable may enter the model: increasing maps from its working units."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from mfcd.core.blocks import at_most, part
from mfcd.core.scaling import Scaling
from mfcd.model.variables import Columns

OTHER_PRIOR = np.log(0.1)  # of any scale but a variable's first
LOG_KNOTS = 128
LOG_REACH = 30  # a logarithm's knots go this factor beyond the data, and it is straight from there
LEAST_LOG_RATIO = 1.5  # over a narrower range than this, a logarithm is as good as straight
NEARLY_ZERO = 1e-12  # in working units, a far smaller value is not told from zero
FEWEST_SPLINE_CELLS = 50
MOST_BASIS_CELLS = 2**24  # of a spline's basis that is held whole; about 100,000 rows
END_CELLS = 5  # in each outer piece of a spline


@dataclass(frozen=True, eq=False)
class Scale:
    """A piecewise-linear map that extends its end pieces."""

    knots: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]))
    images: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]))
    log_prior: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values if self is PLAIN else _through(values, self.knots, self.images)

    def inverse(self, images: np.ndarray) -> np.ndarray:
        return images if self is PLAIN else _through(images, self.images, self.knots)

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        if self is PLAIN:
            return np.zeros(values.shape)
        slopes = np.diff(self.images) / np.diff(self.knots)
        return np.asarray(np.log(slopes)[np.searchsorted(self.knots[1:-1], values)])

    def standardised(self, values: np.ndarray) -> "Scale":
        """This scale, shifted and stretched to give `values` mean 0 and variance 1."""
        images = self(values)
        return Scale(
            self.knots, (self.images - images.mean()) / (images.std() or 1), self.log_prior
        )


PLAIN = Scale()


def _through(x: np.ndarray, knots: np.ndarray, images: np.ndarray) -> np.ndarray:
    piece = np.searchsorted(knots[1:-1], x)
    return np.asarray(
        images[piece] + (np.diff(images) / np.diff(knots))[piece] * (x - knots[piece])
    )


def standing_scales(columns: Columns, v: int) -> list[Scale]:
    """The scales that need no fitting. The first is the likeliest beforehand."""
    variable, levels = columns.variables[v], columns.variables[v].levels
    typical = part(columns.values[:, v], columns.typical[:, v] & ~columns.far[:, v])
    if variable.kind == "categorical" or len(levels) == 2:
        return [Scale(levels, np.linspace(-1, 1, len(levels)))]
    if variable.kind == "ordinal":
        sizes = np.bincount(columns.outcomes(v, typical).astype(int), minlength=len(levels)) + 0.5
        scores = ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum())
        return [Scale(levels, scores).standardised(typical), Scale(levels, levels, OTHER_PRIOR)]
    read = part(columns.values[:, v], ~columns.blank[:, v])
    if variable.kind == "count":
        logs = np.linspace(0, np.log(LOG_REACH * (columns.outcomes(v, read).max() + 1)), LOG_KNOTS)
        counts = np.unique(np.round(np.expm1(logs)))
        logarithm = Scale(columns.values_of(v, counts), np.log1p(counts))
        return [logarithm.standardised(typical), Scale(log_prior=OTHER_PRIOR)]
    # How far zero lies below the mean, in working units, and rounded as those are.
    origin = float(np.float32(columns.center[v] / columns.unit[v]))
    low, high = origin + np.array([read.min(), read.max()]) if len(typical) >= 4 else (0, 0)
    if columns.data.log[v] or not NEARLY_ZERO < low < high / LEAST_LOG_RATIO:
        return [PLAIN]
    logs = np.linspace(np.log(low / LOG_REACH), np.log(high * LOG_REACH), LOG_KNOTS)
    return [PLAIN, Scale(np.exp(logs) - origin, logs, OTHER_PRIOR).standardised(at_most(typical))]


def fitted_scale(values: np.ndarray, span: np.ndarray) -> Scale | None:
    """The spline under which `values` are likeliest to be Gaussian around some mean in `span`,
    whose columns are orthonormal. Its prior pays for the slopes that were fitted."""
    n = len(values)
    distinct, ties = np.unique(values, return_counts=True)
    if n < FEWEST_SPLINE_CELLS or len(distinct) < 4:
        return None
    shares = ndtr(np.linspace(-1, 1, round(n**0.4) - 1) * ndtri(1 - END_CELLS / n))
    # A knot lies between two values, so that no tie sits on one.
    before = np.unique(np.searchsorted(np.cumsum(ties), shares * n).clip(max=len(distinct) - 2))
    knots = np.concatenate(
        [distinct[:1], (distinct[before] + distinct[before + 1]) / 2, distinct[-1:]]
    )
    sizes = np.bincount(np.searchsorted(knots[1:-1], values))
    squares = _squares_by_bin if n * len(knots) > MOST_BASIS_CELLS else _squares
    rises = _likeliest_rises(squares(values, knots, span), sizes)
    log_prior = OTHER_PRIOR - np.log1p(sizes / 2).sum() / 2
    return Scale(knots, np.append(0, np.cumsum(rises)), float(log_prior)).standardised(values)


def _squares(values: np.ndarray, knots: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The inner products of the ramps between the knots, less their parts that lie in `span`."""
    basis = ((values[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    left = basis - span @ (span.T @ basis)
    return np.asarray(left.T @ left)


def _squares_by_bin(values: np.ndarray, knots: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The same without holding the basis, at the price of some cancellation. A value's ramps are 1
    below its bin and 0 above it, so sums over each bin suffice."""
    bins, ramps = np.searchsorted(knots[1:-1], values), np.arange(len(knots) - 1)
    part = (values - knots[bins]) / np.diff(knots)[bins]

    def products(column: np.ndarray) -> np.ndarray:
        whole = np.bincount(bins, column, len(ramps))
        return whole.sum() - whole.cumsum() + np.bincount(bins, column * part, len(ramps))

    squares = products(np.ones(len(values)))[np.maximum.outer(ramps, ramps)]
    squares -= np.diag(np.bincount(bins, part * (1 - part), len(ramps)))
    spanned = np.array([products(column) for column in span.T])
    return np.asarray(squares - spanned.T @ spanned)


def _likeliest_rises(squares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The maximum of Σ sizes log θ − θᵀ squares θ / 2, by damped Newton steps."""
    rises = np.full(len(sizes), np.sqrt(sizes.sum() / (squares.sum() + 1e-12)))
    for _ in range(100):
        gradient = sizes / rises - squares @ rises
        step = np.linalg.solve(squares + np.diag(sizes / rises**2), gradient)
        rises = rises + step / max(1, -2 * (step / rises).min())
        if gradient @ step < 1e-8:
            break
    return rises


def marginal_fit(scale: Scale, values: np.ndarray) -> float:
    """The log prior and log likelihood of a scale, if it made `values` Gaussian."""
    spread = np.log(scale(values).std() + 1e-300)
    return float(scale.log_prior + (scale.log_slopes(values) - spread).sum())


def scaling_of(columns: Columns, scales: tuple[Scale, ...]) -> Scaling:
    """The maps from the user's units, all padded to one number of knots."""
    most = max(len(scale.knots) for scale in scales)

    def padded(points: np.ndarray) -> np.ndarray:
        more = np.arange(1, most - len(points) + 1)
        return np.append(points, points[-1] + more * (points[-1] - points[-2]))

    knots = np.array([padded(scale.knots) for scale in scales])
    images = np.array([padded(scale.images) for scale in scales])
    return Scaling(
        columns.data.log, columns.center[:, None] + columns.unit[:, None] * knots, images
    )

"""The increasing map from each variable's own units to the scale on which it is modelled."""

from dataclasses import dataclass

import numpy as np

from mfcd.core.blocks import quantiles

FITTED_BITS = 20  # a fit reads each value to about a millionth of its variable's spread
SPREAD_ROWS = 200  # enough to find that spread's power of two


@dataclass(frozen=True, eq=False)
class Scaling:
    """An optional logarithm, then a piecewise-linear map that extends its end pieces.

    Two knots make it affine. Methods take arrays (..., d), or, with `columns`, an array of any
    shape together with the variable index of each of its entries.
    """

    log: np.ndarray  # (d,) bool
    knots: np.ndarray  # (d, K) increasing; after the logarithm, where there is one
    images: np.ndarray  # (d, K) increasing; where the knots land

    @staticmethod
    def affine(center: np.ndarray, scale: np.ndarray, log: np.ndarray | None = None) -> "Scaling":
        """x → (x − center) / scale."""
        d = len(center)
        return Scaling(
            np.zeros(d, bool) if log is None else log,
            np.stack([center, center + scale], axis=1).astype(np.float64),
            np.tile([0.0, 1.0], (d, 1)),
        )

    def to_model(self, x: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        x, columns = self._pair(x, columns)
        return _interpolate(self._logged(x, columns), columns, self.knots, self.images)[0]

    def to_fit(self, table: np.ndarray) -> np.ndarray:
        """`to_model` of a table (n, d), without the last bits, which depend on its units.

        Those bits would break ties between equivalent graphs, and so send a search another way.
        """
        z = self.to_model(table)
        # A median gap, since one wild value can squeeze all the others together.
        gaps = np.abs(np.diff(z[:: len(z) // SPREAD_ROWS + 1], axis=0))
        gaps = np.vstack([np.where(gaps > 0, gaps, np.nan), np.ones(z.shape[1])])
        spread = quantiles(gaps, [0.5])[0].clip(max=1)
        step = np.exp2(np.round(np.log2(spread)) - FITTED_BITS)
        return np.round(z / step) * step

    def to_user(self, z: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        z, columns = self._pair(z, columns)
        x = _interpolate(z, columns, self.images, self.knots)[0]
        return np.exp(x, out=x, where=self.log[columns])

    def slope(self, x: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """The derivative of `to_model` at x."""
        x, columns = self._pair(x, columns)
        slope = _interpolate(self._logged(x, columns), columns, self.knots, self.images)[1]
        return slope / np.where(self.log[columns], x, 1)

    def _pair(self, x: np.ndarray, columns: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        x = np.asarray(x, np.float64)
        return x, np.arange(len(self.log)) if columns is None else np.asarray(columns)

    def _logged(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.log(x, out=x.copy(), where=self.log[columns])


def _interpolate(
    x: np.ndarray, columns: np.ndarray, knots: np.ndarray, images: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The value and the slope of each entry's piecewise-linear map."""
    low, high = np.array(0), np.array(knots.shape[1] - 1)
    for _ in range((knots.shape[1] - 2).bit_length()):  # bisect every entry at once
        middle = (low + high) // 2
        above = (x >= knots[columns, middle]) | (middle == low)
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    slope = (np.diff(images) / np.diff(knots))[columns, low]
    return images[columns, low] + slope * (x - knots[columns, low]), slope

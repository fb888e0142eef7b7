"""A table's rows, once they have been read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked rows. The fields are those of `Dataset`, but batches keep their names."""

    values: np.ndarray
    hard: np.ndarray
    soft: np.ndarray
    level: np.ndarray
    batch: np.ndarray  # (n,) str

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(**{name: array[rows] for name, array in vars(self).items()})

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, fields))

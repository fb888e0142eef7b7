"""A check that needs no true graph: how well held-out conditions are predicted."""

from mfcd.validation.plot import plot_validation
from mfcd.validation.scores import Validation, validate

__all__ = ["Validation", "plot_validation", "validate"]

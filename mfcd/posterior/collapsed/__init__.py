"""The collapsed cascade: coefficients integrated out, graphs sampled in C++. See docs/model.md."""

from mfcd.posterior.collapsed.inference import infer
from mfcd.posterior.collapsed.posterior import restore

VERSION = 0  # of a fit's state, which holds it under "version" unless it is 0

__all__ = ["VERSION", "infer", "restore"]

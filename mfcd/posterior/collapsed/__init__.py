"""The collapsed cascade: coefficients integrated out, graphs sampled in C++. See docs/model.md."""

from mfcd.posterior.collapsed.inference import infer
from mfcd.posterior.collapsed.posterior import restore

__all__ = ["infer", "restore"]

"""The collapsed cascade: coefficients integrated out, graphs sampled in C++. See docs/model.md."""

from mfcd.posterior.collapsed.inference import infer
from mfcd.posterior.collapsed.posterior import restore
from mfcd.posterior.collapsed.storage import VERSION

__all__ = ["VERSION", "infer", "restore"]

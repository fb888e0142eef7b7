"""Causal Bayesian Optimization: which variables to set, and to what, for the best outcome."""

from mfcd.cbo.loop import maximize, minimize
from mfcd.cbo.optimizer import Optimizer, load
from mfcd.cbo.sets import exploration_sets

__all__ = ["Optimizer", "exploration_sets", "load", "maximize", "minimize"]

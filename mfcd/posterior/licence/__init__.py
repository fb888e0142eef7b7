"""The variational cascade of Zhang, Li, Chen and Xie, "Bayesian Active Causal Discovery with
Multi-Fidelity Experiments" (NeurIPS 2023). docs/licence.md lists where it departs from the text."""

from mfcd.posterior.licence.inference import infer, restore

VERSION = 0  # of a fit's state, which holds it under "version" unless it is 0

__all__ = ["VERSION", "infer", "restore"]

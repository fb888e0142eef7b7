"""The variational cascade of Zhang, Li, Chen and Xie, "Bayesian Active Causal Discovery with
Multi-Fidelity Experiments" (NeurIPS 2023). docs/licence.md lists where it departs from the text."""

from mfcd.posterior.licence.inference import infer, restore

__all__ = ["infer", "restore"]

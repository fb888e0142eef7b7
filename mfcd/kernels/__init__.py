"""Likelihoods and expected information of sets of causal models, on interchangeable backends."""

from mfcd.kernels.estimates import information, log_likelihood, mutual_information
from mfcd.kernels.layout import Designs
from mfcd.kernels.particles import Particles

__all__ = ["Designs", "Particles", "information", "log_likelihood", "mutual_information"]

"""Likelihoods and expected information of sets of causal models, on interchangeable backends."""

from mfcd.kernels.estimates import (
    batch_information,
    information,
    log_likelihood,
    mutual_information,
)
from mfcd.kernels.layout import Designs
from mfcd.kernels.particles import Particles

__all__ = [
    "Designs",
    "Particles",
    "batch_information",
    "information",
    "log_likelihood",
    "mutual_information",
]

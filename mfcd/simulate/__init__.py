"""Simulated systems with a known graph, and how well a study recovers it."""

from mfcd.simulate.dream import load_network
from mfcd.simulate.loop import run
from mfcd.simulate.metrics import (
    auprc,
    calibration,
    calibration_error,
    expected_shd,
    mae,
    rmse,
    sid,
)
from mfcd.simulate.models import random_model
from mfcd.simulate.oracles import paper_fidelities
from mfcd.simulate.ordinary import ordinary_system

__all__ = [
    "auprc",
    "calibration",
    "calibration_error",
    "expected_shd",
    "load_network",
    "mae",
    "ordinary_system",
    "paper_fidelities",
    "random_model",
    "rmse",
    "run",
    "sid",
]

"""The variational cascade of Zhang, Li, Chen and Xie, "Bayesian Active Causal Discovery with
Multi-Fidelity Experiments" (NeurIPS 2023). docs/licence.md lists where it departs from the text."""

import json
import warnings
from dataclasses import asdict, replace

import numpy as np
import torch

from mfcd.dataset import Dataset
from mfcd.errors import InputError, MfcdWarning
from mfcd.posterior.base import State
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence import inputs
from mfcd.posterior.licence.likelihood import arrange
from mfcd.posterior.licence.model import Model
from mfcd.posterior.licence.options import Options
from mfcd.posterior.licence.posterior import LicencePosterior, draw_graphs
from mfcd.posterior.licence.start import first_guess
from mfcd.posterior.licence.training import score, train
from mfcd.scaling import Scaling

WARM_SHARE = 0.25  # of a cold fit's steps
# Gradient steps hardly ever turn an edge round, so with this much more data the search starts anew.
WARM_GROWTH = 1.25


def infer(
    data: Dataset, knowledge: Knowledge, seed: int, warm: State | None, **given: object
) -> LicencePosterior:
    options = Options.parse(given)
    notes = inputs.check(data)
    knowledge = inputs.isolate(knowledge, data)
    model = Model(data, knowledge, options, "cpu")
    steps = options.steps or model.mechanisms.steps
    if warm is not None and _continues(warm, data, model):
        scaling = Scaling(data.log, warm["knots"], warm["images"])
        psi, cold_rows = torch.tensor(warm["psi"]), warm["cold_rows"]
        steps = max(round(WARM_SHARE * steps), 1)
    else:
        scaling = inputs.standardise(data)
        psi, cold_rows = (
            first_guess(model, data, scaling, knowledge, seed),
            np.array(len(data.values)),
        )

    working = Model(data, knowledge, options, options.device)
    reading_std = inputs.reading_std(data, scaling)
    blocks = arrange(data, scaling, reading_std, model.mechanisms, options.device)
    psi = train(working, blocks, psi.to(options.device), steps, seed)
    psi, scores = psi.cpu(), score(working, blocks, psi, seed).cpu()
    if not scores.max().isfinite():
        raise InputError(
            "method 'licence' found no finite ELBO: look for extreme values in the data"
        )
    edges, repair_rate = draw_graphs(model, psi, scores, seed)
    state = {
        "options": _encode(options),
        "knots": scaling.knots,
        "images": scaling.images,
        "cold_rows": cold_rows,
        "psi": psi.numpy(),
        "scores": scores.numpy(),
        "edges": edges,
        "repair_rate": np.array(repair_rate),
    }
    posterior = LicencePosterior(data, model, state, notes)
    for note in posterior.diagnostics.warnings:
        warnings.warn(note, MfcdWarning, stacklevel=2)
    return posterior


def restore(data: Dataset, knowledge: Knowledge, state: State) -> LicencePosterior:
    options = Options(**json.loads(state["options"].tobytes()))
    model = Model(data, inputs.isolate(knowledge, data), options, "cpu")
    return LicencePosterior(data, model, state, inputs.check(data))


def _continues(warm: State, data: Dataset, model: Model) -> bool:
    return (
        np.array_equal(warm["options"], _encode(model.options))
        and warm["psi"].shape[2:] == model.prior.std.shape  # a new batch adds parameters
        and warm["cold_rows"] <= len(data.values) <= WARM_GROWTH * warm["cold_rows"]
    )


def _encode(options: Options) -> np.ndarray:
    """Without the device, so that a fit made on a GPU opens anywhere."""
    text = json.dumps(asdict(replace(options, device="cpu")), default=np.generic.item)
    return np.frombuffer(text.encode(), np.uint8)

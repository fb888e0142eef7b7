"""A fit from start to end, and the state that it leaves."""

import json
import warnings
from dataclasses import asdict, replace

import numpy as np
import torch

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.scaling import Scaling
from mfcd.model.columns import standardising
from mfcd.posterior.base import State, declared_reading_std
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence import inputs
from mfcd.posterior.licence.likelihood import arrange
from mfcd.posterior.licence.model import Model
from mfcd.posterior.licence.options import Options
from mfcd.posterior.licence.posterior import LicencePosterior, draw_graphs
from mfcd.posterior.licence.start import first_guess
from mfcd.posterior.licence.training import score, train
from mfcd.profiling import stage

RANDOM_START_STEPS = 5  # times the mechanism's own
WARM_SHARE = 0.25  # of a cold fit's steps
# Gradient steps hardly ever turn an edge round, so with this much more data the search starts anew.
WARM_GROWTH = 1.25


def infer(
    data: Dataset, knowledge: Knowledge, seed: int, warm: State | None, **given: object
) -> LicencePosterior:
    options = Options.parse(given)
    knowledge, notes = inputs.check(data, knowledge)
    model = Model(data, knowledge, options, "cpu")
    with stage("fit"):
        state = _fit(model, data, knowledge, seed, warm)
    posterior = LicencePosterior(data, model, state, notes)
    for note in posterior.diagnostics.warnings:
        warnings.warn(note, MfcdWarning, stacklevel=4)
    return posterior


def restore(data: Dataset, knowledge: Knowledge, state: State) -> LicencePosterior:
    options = Options(**json.loads(state["options"].tobytes()))
    knowledge, notes = inputs.check(data, knowledge)
    return LicencePosterior(data, Model(data, knowledge, options, "cpu"), state, notes)


def _fit(model: Model, data: Dataset, knowledge: Knowledge, seed: int, warm: State | None) -> State:
    options, device = model.options, model.options.device
    longer = RANDOM_START_STEPS if options.start == "random" else 1
    steps = options.steps or longer * model.mechanisms.steps
    # Without the device, so that a fit made on a GPU opens anywhere.
    text = json.dumps(asdict(replace(options, device="cpu")), default=lambda number: number.item())
    problem = {"options": np.frombuffer(text.encode(), np.uint8), "forbidden": knowledge.forbidden}
    if (
        warm
        and all(np.array_equal(warm[key], problem[key]) for key in problem)
        and warm["psi"].shape[2:] == model.prior.std.shape  # a new batch adds parameters
        and warm["cold_rows"] <= len(data.values) <= WARM_GROWTH * warm["cold_rows"]
    ):
        scaling, cold_rows = Scaling(data.log, warm["knots"], warm["images"]), warm["cold_rows"]
        psi, steps = torch.tensor(warm["psi"]), max(round(WARM_SHARE * steps), 1)
    else:
        scaling, cold_rows = standardising(data), np.array(len(data.values))
        psi = first_guess(model, data, scaling, knowledge, seed)

    working = Model(data, knowledge, options, device)
    blocks = arrange(data, scaling, declared_reading_std(data, scaling), model.mechanisms, device)
    psi = train(working, blocks, psi.to(device), steps, seed)
    if not options.cascade:  # or the lower levels would speak through the restarts' weights
        psi[1:, :, :-1] = psi[:1, :, :-1]
    psi, scores = psi.cpu(), score(working, blocks, psi, seed).cpu()
    if not scores.max().isfinite():
        raise InputError("method 'licence' found no finite ELBO: look for extreme values")
    edges, repair_rate = draw_graphs(model, psi, scores, seed)
    return problem | {
        "knots": scaling.knots,
        "images": scaling.images,
        "cold_rows": cold_rows,
        "psi": psi.numpy(),
        "scores": scores.numpy(),
        "edges": edges,
        "repair_rate": np.array(repair_rate),
    }

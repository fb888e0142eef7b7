"""A posterior from a function of the user's own. See docs/own-posterior.md."""

from mfcd.core.dataset import Dataset
from mfcd.posterior import collapsed
from mfcd.posterior.base import Posterior, State
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.own.draws import Draws, draw
from mfcd.posterior.own.graphs import with_mechanisms
from mfcd.posterior.own.models import ModelsPosterior, state_of

VERSION = collapsed.VERSION  # given graphs are stored as the default's are

__all__ = ["VERSION", "Draws", "draw", "infer", "restore"]


def infer(data: Dataset, knowledge: Knowledge, seed: int, draws: Draws) -> Posterior:
    if draws.particles is None:
        return with_mechanisms(data, knowledge, seed, draws)
    return ModelsPosterior(data, state_of(data, draws))


def restore(data: Dataset, knowledge: Knowledge, state: State) -> Posterior:
    if "families" in state:
        return ModelsPosterior(data, state)
    return collapsed.restore(data, knowledge, state)

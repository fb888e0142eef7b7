import numpy as np
import pytest

from mfcd.dataset import Dataset
from mfcd.fidelity import DEFAULT_FIDELITIES
from mfcd.posterior.base import Diagnostics, Posterior


class ListedGraphs(Posterior):
    """Equally likely graphs, so that every edge's probability is known exactly."""

    def __init__(self, names, graphs):
        none, rows = np.zeros((0, len(names)), bool), np.zeros(0, int)
        log = np.zeros(len(names), bool)
        data = Dataset(tuple(names), DEFAULT_FIDELITIES, 1.0 * none, none, none, rows, rows, log)
        edges = [
            (draw, names.index(cause), names.index(effect))
            for draw, graph in enumerate(graphs)
            for cause, effect in graph
        ]
        diagnostics = Diagnostics({"draws": len(graphs)}, ())
        super().__init__(data, None, np.array(edges, int).reshape(-1, 3), diagnostics)

    _particles = _state = None


@pytest.fixture(scope="session")
def listed_graphs():
    return ListedGraphs


@pytest.fixture(scope="session")
def awkward_names():
    return [
        "<script>",
        "=1+1",
        "$x$",
        "p44/42",
        "flow rate",
        "NA",
        "HLA-A",
        "17",
        "$\\sqrt{$",
        'a "b" c\'d',
        "温度 é&amp;",
        "</svg><b>",
    ]

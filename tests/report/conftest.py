import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mfcd import Fidelity, Study
from mfcd.cli import main
from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import DEFAULT_FIDELITIES
from mfcd.core.kinds import Domain
from mfcd.posterior.base import Diagnostics, Posterior
from mfcd.posterior.effects import COLUMNS
from mfcd.report.page import render


class ListedGraphs(Posterior):
    """Equally likely graphs, so that every edge's probability is known exactly."""

    def __init__(self, names, graphs, strengths=None, confounded=(), warnings=()):
        none, rows = np.zeros((0, len(names)), bool), np.zeros(0, int)
        log = np.zeros(len(names), bool)
        cells, domains = (1.0 * none, none, none), (Domain(),) * len(names)
        data = Dataset(tuple(names), DEFAULT_FIDELITIES, *cells, rows, rows, log, domains)
        edges = [
            (draw, names.index(cause), names.index(effect))
            for draw, graph in enumerate(graphs)
            for cause, effect in graph
        ]
        diagnostics = Diagnostics({"draws": len(graphs)}, tuple(warnings))
        super().__init__(data, None, np.array(edges, int).reshape(-1, 3), diagnostics)
        self._strengths = {edge: 0.5 for graph in graphs for edge in graph} | (strengths or {})
        self._shared = np.zeros((len(names), len(names)))
        for group in confounded:
            members = [names.index(name) for name in group]
            self._shared[np.ix_(members, members)] = 0.9 * (1 - np.eye(len(group)))

    def _confounded(self):
        return self._shared

    def effects(self, *arguments, **options):
        return pd.DataFrame(columns=COLUMNS)

    planning_particles = state = None


@pytest.fixture(scope="session")
def listed_graphs():
    return ListedGraphs


@pytest.fixture(scope="session")
def with_probabilities():
    """A posterior with these probabilities of edges, in thousandths."""

    def make(names, edges, **options):
        graphs = [[] for _ in range(1000)]
        for edge, p in edges.items():
            count = round(1000 * p)  # the two directions of a pair start from opposite ends
            for graph in graphs[:count] if edge[0] < edge[1] else graphs[1000 - count :]:
                graph.append(edge)
        return ListedGraphs(list(names), graphs, **options)

    return make


@pytest.fixture(scope="session")
def page_of():
    """The report on a posterior, as if a study with no experiments had it."""

    def make(posterior):
        study = SimpleNamespace(
            posterior=posterior,
            experiments=pd.DataFrame(columns=["state", "fidelity", "cost"]),
            history=pd.DataFrame(),
            options={"about": "graph", "method": "collapsed"},
            amendments=pd.DataFrame(),
            spent=0,
            budget=None,
        )
        return render(study, "listed", {"rows": [], "strategy": "random"})

    return make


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


@pytest.fixture(scope="session")
def stored_study(awkward_names, tmp_path_factory):
    """A chain and a lone variable. One experiment is done, one has failed and one is pending."""
    random = np.random.default_rng(0)
    values = random.normal(size=(200, len(awkward_names))).cumsum(axis=1)
    table = pd.DataFrame(values, columns=awkward_names).assign(alone=random.normal(size=200))
    fidelities = [Fidelity("<i>cheap</i>", 2, 0.1), Fidelity("=real", 5)]
    path = tmp_path_factory.mktemp("study") / "<study> & co.mfcd"
    study = Study(table, fidelities, path=path, budget=100)
    done, failed, _ = (study.ask(n=1) for _ in range(3))
    row = table.iloc[0] + 0.1
    row[done["intervention"][0]] = done["value"][0]
    study.tell(done.assign(**row))
    study.cancel(failed["id"], failed=True)
    assert list(study.experiments["state"]) == ["done", "failed", "pending"]
    _ = study.posterior  # fitted and cached, so that no later command has anything to store
    return path


@pytest.fixture
def study_path(stored_study, tmp_path):
    return Path(shutil.copy(stored_study, tmp_path))


@pytest.fixture
def run(capsys):
    """Runs a command, and gives its exit status, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run

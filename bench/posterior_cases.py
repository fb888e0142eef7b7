"""Data sets with a known graph. Each is a function of a seed."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import mfcd
from mfcd.simulate import paper_fidelities, random_model

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LABELS = ["intervention", "fidelity", "condition"]


@dataclass
class Case:
    table: pd.DataFrame
    truth: np.ndarray  # in the order of the table's variables
    options: dict = field(default_factory=dict)
    standardise: bool = True

    def __post_init__(self):
        if self.standardise:
            values = self.table[self.variables]
            self.table = self.table.assign(**(values - values.mean()) / values.std())

    @property
    def variables(self):
        return [name for name in self.table if name not in LABELS]


def simulated(seed, nodes, mechanism="linear", noise_std=0.01, rows=1000):
    model = random_model(nodes, mechanism=mechanism, noise_std=noise_std, seed=seed)
    return Case(model.sample(rows, seed=seed), model.adjacency)


def three_fidelities(seed):
    """20 variables, and 15 random experiments on the paper's instruments, whose noise has units."""
    model, random = random_model(20, seed=seed), np.random.default_rng([seed, 3])
    real, fidelities = model.sample(1000, seed=seed), paper_fidelities()
    parts = [real]
    for number, level in enumerate([0] * 10 + [1] * 4 + [2], seed + 1):
        name, fidelity = random.choice(model.variables), fidelities[level]
        setting = {name: real[name].std() * random.uniform(-3, 3)}
        row = model.sample(1, setting, fidelity=fidelity, seed=number)
        parts.append(row.assign(intervention=name, fidelity=fidelity.name))
    table = pd.concat(parts, ignore_index=True)
    return Case(table, model.adjacency, {"fidelities": fidelities}, standardise=False)


def linear_rows(weights, count, random, target=None, values=None):
    """Samples with unit noise, and perhaps one variable set."""
    noise, weights = random.standard_normal((count, len(weights))), weights.copy()
    if target is not None:
        noise[:, target], weights[:, target] = values, 0
    return np.linalg.solve((np.eye(len(weights)) - weights).T, noise.T).T


def with_simulator(seed, kind):
    """300 real rows of 10 variables, and 20 interventions on each in a simulator of some `kind`."""
    random = np.random.default_rng([seed, 4])
    truth = random_model(10, seed=seed).adjacency
    weights = truth * random.uniform(0.5, 2, truth.shape) * random.choice([-1, 1], truth.shape)
    names = [f"X{index}" for index in range(10)]
    real = linear_rows(weights, 300, random)
    parts = [pd.DataFrame(real, columns=names).assign(intervention="", fidelity="real")]
    if kind != "absent":
        off = weights * (1 + 0.05 * random.standard_normal(truth.shape))
        for target, name in enumerate(names):
            values = real[:, target].std() * random.uniform(-3, 3, 20)
            rows = linear_rows(off if kind == "off" else weights.T, 20, random, target, values)
            parts.append(
                pd.DataFrame(rows, columns=names).assign(intervention=name, fidelity="sim")
            )
    fidelities = [mfcd.Fidelity("sim", 1), mfcd.Fidelity("real", 20)]
    return Case(pd.concat(parts, ignore_index=True), truth, {"fidelities": fidelities})


def known(folder, table, **options):
    names = [name for name in table if name not in LABELS]
    graph = nx.from_pandas_edgelist(pd.read_csv(folder / "truth.csv"), create_using=nx.DiGraph)
    graph.add_nodes_from(names)
    return Case(table, nx.to_numpy_array(graph, names, dtype=bool), options)


def sachs(seed):
    table = pd.read_csv(DATA / "sachs" / "data.csv")
    return known(
        DATA / "sachs", table.assign(**np.log(table.select_dtypes("number"))), batch="condition"
    )


def ecoli70(seed):
    folder = DATA / "ecoli70"
    nodes = pd.read_csv(folder / "nodes.csv", index_col=0)
    edges = pd.read_csv(folder / "weights.csv").pivot(
        index="source", columns="target", values="weight"
    )
    std = np.sqrt(nodes["variance"].to_numpy())
    weights = edges.reindex(index=nodes.index, columns=nodes.index).fillna(0).to_numpy()
    rows = linear_rows(weights * std[:, None] / std, 1000, np.random.default_rng(seed))
    return known(folder, pd.DataFrame(rows, columns=nodes.index))


def dream(seed, network):
    folder = DATA / "dream" / f"InSilicoSize10-{network}"
    return known(folder, pd.read_csv(folder / "sde_samples.csv").drop(columns="t_end"))


CASES = {
    "linear-20": partial(simulated, nodes=20),
    "mlp-20": partial(simulated, nodes=20, mechanism="mlp", noise_std=0.3),
    "three-fidelities": three_fidelities,
    "no-simulator": partial(with_simulator, kind="absent"),
    "simulator-off": partial(with_simulator, kind="off"),
    "simulator-reversed": partial(with_simulator, kind="reversed"),
    "sachs": sachs,
    "ecoli70": ecoli70,
    "dream-ecoli1": partial(dream, network="Ecoli1"),
    "dream-yeast1": partial(dream, network="Yeast1"),
    "linear-100": partial(simulated, nodes=100),
    "linear-500": partial(simulated, nodes=500),
    "linear-20-rows": partial(simulated, nodes=20, rows=10_000),
    "mlp-20-rows": partial(simulated, nodes=20, mechanism="mlp", noise_std=0.3, rows=10_000),
}

"""Data sets with a known graph. Each is a function of a seed."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import mfcd
from mfcd.simulate import ordinary_system, paper_fidelities, random_model
from mfcd.simulate.ordinary import KINDS

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
LABELS = ["intervention", "fidelity", "condition"]


@dataclass
class Case:
    table: pd.DataFrame
    truth: np.ndarray  # in the order of the table's variables
    options: dict = field(default_factory=dict)
    standardise: bool = True
    hidden_causes: bool = False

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


def ordinary(seed, kind, screen=False, **options):
    """1,000 observations in their own units, and perhaps 30 rows with each variable set."""
    system = ordinary_system(kind, seed=seed, **options)
    table = system.sample(1000, seed=seed)
    if screen:
        table = pd.concat(
            [table.assign(intervention=""), system.screen(seed=seed)], ignore_index=True
        )
    return Case(table, system.adjacency, standardise=False, hidden_causes=kind.startswith("hidden"))


def missing(seed):
    case = ordinary(seed, "linear")
    case.table = case.table.mask(np.random.default_rng([seed, 5]).random(case.table.shape) < 0.3)
    return case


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


def known(folder, table, standardise=True, **options):
    names = [name for name in table if name not in LABELS]
    graph = nx.from_pandas_edgelist(pd.read_csv(folder / "truth.csv"), create_using=nx.DiGraph)
    graph.add_nodes_from(names)
    return Case(table, nx.to_numpy_array(graph, names, dtype=bool), options, standardise)


def sachs(seed):
    table = pd.read_csv(DATA / "sachs" / "data.csv")
    return known(
        DATA / "sachs", table.assign(**np.log(table.select_dtypes("number"))), batch="condition"
    )


def sachs_observed(seed):
    table = pd.read_csv(DATA / "sachs" / "data.csv").query("condition == 'cd3cd28'")
    return known(DATA / "sachs", np.log(table.drop(columns=["intervention", "condition"])))


def alarm(seed):
    table = pd.read_csv(DATA / "alarm" / "data.csv.gz", dtype=str, keep_default_na=False)
    return known(DATA / "alarm", table, standardise=False, kinds="categorical")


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


OBSERVED = {kind: partial(ordinary, kind=kind) for kind in KINDS}
OBSERVED["floor-passed-on"] = partial(ordinary, kind="floor", floor_passed_on=True)
SCREENS = {f"{name}-screen": partial(case, screen=True) for name, case in OBSERVED.items()}
CASES = {
    **OBSERVED,
    **SCREENS,
    "clean-missing": missing,
    "clean-dense": partial(ordinary, kind="linear", variables=50, edges_per_variable=10),
    "clean-100": partial(ordinary, kind="linear", variables=100),
    "clean-100-screen": partial(ordinary, kind="linear", variables=100, screen=True),
    "hidden-100": partial(ordinary, kind="hidden-factors", variables=100),
    "hidden-100-screen": partial(ordinary, kind="hidden-factors", variables=100, screen=True),
    "linear-20": partial(simulated, nodes=20),
    "mlp-20": partial(simulated, nodes=20, mechanism="mlp", noise_std=0.3),
    "three-fidelities": three_fidelities,
    "no-simulator": partial(with_simulator, kind="absent"),
    "simulator-off": partial(with_simulator, kind="off"),
    "simulator-reversed": partial(with_simulator, kind="reversed"),
    "sachs": sachs,
    "sachs-cd3cd28": sachs_observed,
    "alarm": alarm,
    "ecoli70": ecoli70,
    "dream-ecoli1": partial(dream, network="Ecoli1"),
    "dream-yeast1": partial(dream, network="Yeast1"),
    "linear-100": partial(simulated, nodes=100),
    "linear-500": partial(simulated, nodes=500),
    "linear-20-rows": partial(simulated, nodes=20, rows=10_000),
    "mlp-20-rows": partial(simulated, nodes=20, mechanism="mlp", noise_std=0.3, rows=10_000),
}

NINE = list(KINDS)[:9]  # those without hidden causes, reading noise or loops
GROUPS = {
    "kinds": list(OBSERVED),
    "screens": list(SCREENS),
    "nine": NINE,
    "nine-screens": [f"{kind}-screen" for kind in NINE],
    "clean": ["linear", "linear-screen", "clean-missing", "clean-dense"],
    "fidelities": ["three-fidelities", "no-simulator", "simulator-off", "simulator-reversed"],
    "published": ["sachs", "sachs-cd3cd28", "alarm", "ecoli70", "dream-ecoli1", "dream-yeast1"],
    "speed": ["linear-100", "mlp-20"],
}

"""Drawing the unread cells: blanks, values beyond a limit, and those behind wild readings.

Each cell gets candidates from its own mechanism, and keeps one of them or its old value in
proportion to how well they explain its children (iterated sampling importance resampling).
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtri

from mfcd._native import sampler
from mfcd.core.blocks import part
from mfcd.core.threads import thread_count
from mfcd.model.cells import log_wild_density
from mfcd.model.model import Graph, Model, children_of
from mfcd.model.samples import columns_at
from mfcd.posterior.collapsed.choices import Pick, apart
from mfcd.profiling import step

CANDIDATES = 8
NODES = 24  # of the quadrature over a cut value
SURPRISING = 1e-3  # a reading is not suspected of being wild unless it is in so far a tail
EDGE = 1e-12  # keeps a probability from 0 and 1


class Completion:
    """A model's cells while they are being redrawn under one graph's mechanisms."""

    def __init__(self, model: Model, graph: Graph, mechanisms: list[sampler.Mechanism]) -> None:
        samples = model.samples
        self.cells, self.data, self.bias = samples.cells, samples.data, samples.bias
        self.graph, self.children, self.mechanisms = graph, children_of(graph), mechanisms
        self.x, self.y = samples.x.copy("F"), {v: y.copy() for v, y in samples.y.items()}
        columns, rows = self.cells.columns, samples.rows
        self.values, self.wild = (
            np.array(part(each, rows)) for each in (self.cells.values, self.cells.wild)
        )
        self.below, self.above = part(columns.below, rows), part(columns.above, rows)
        self.readings = part(columns.values, rows)
        self.latent = part(columns.blank, rows) | self.below | self.above | self.wild

    def redraw(self, v: int, random: np.random.Generator) -> None:
        rows = np.flatnonzero(self.latent[:, v])
        drawn = self.candidates(v, rows, random.random((len(rows), CANDIDATES)))
        values = np.column_stack([self.values[rows, v], drawn])
        weights = self.explains(v, rows, values) + random.gumbel(size=values.shape)
        self._put(v, rows, values[np.arange(len(rows)), weights.argmax(axis=1)])

    def surprising(self, v: int) -> np.ndarray:
        """The rows in which the variable is in a far tail of its mechanism."""
        rows = np.flatnonzero(~self.data.hard[:, v])
        shares = self.mechanisms[v].cdf(self._cases(v, rows, 1), np.zeros(len(rows)))
        return rows[np.minimum(shares, 1 - shares) < SURPRISING]

    def judge(self, v: int, rows: np.ndarray, random: np.random.Generator, drawing: bool) -> None:
        """Take each of some readings for true or for wild: at random, or whichever is likelier."""
        readings, scale = self.readings[rows, v], self.cells.scales[v]
        drawn = self.candidates(v, rows, random.random((len(rows), CANDIDATES)))
        drawn[:, 0] = np.where(self.wild[rows, v], self.values[rows, v], drawn[:, 0])
        values = np.column_stack([readings, drawn])
        weights = self.explains(v, rows, values)
        cases = self._cases(v, rows, 1, outcomes=scale(readings))
        weights[:, 0] += self.mechanisms[v].log_density(cases) + scale.log_slopes(readings)
        others = self.wild[rows].sum(axis=1) - self.wild[rows, v]
        wild = log_wild_density(readings) + self.cells.log_wild_odds(others) - np.log(CANDIDATES)
        weights[:, 1:] += wild[:, None]
        odds = logsumexp(weights[:, 1:], axis=1) - weights[:, 0]
        self.wild[rows, v] = is_wild = odds > drawing * random.logistic(size=len(rows))
        place = 1 + (weights[:, 1:] + random.gumbel(size=drawn.shape)).argmax(axis=1)
        self._put(v, rows, values[np.arange(len(rows)), place * is_wild])

    def _put(self, v: int, rows: np.ndarray, values: np.ndarray) -> None:
        self.values[rows, v] = values
        self.x[rows, v] = self.cells.input(v, values) - self.bias[self.data.level[rows], v]
        if v in self.y:
            self.y[v][rows] = self.cells.outcome(v, values)

    def applied(self, model: Model) -> Model:
        values, wild = self.cells.values.copy("F"), self.cells.wild.copy()
        values[model.samples.rows], wild[model.samples.rows] = self.values, self.wild
        return model.on_cells(replace(self.cells, values=values, wild=wild))

    def candidates(self, v: int, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(rows, N) quantiles of the variable given its parents, beyond any limit it sat on."""
        variable, bias = self.cells.columns.variables[v], self.bias[self.data.level[rows], v]
        below, above = self.below[rows, v], self.above[rows, v]
        limit = np.where(below, variable.floor, np.where(above, variable.ceiling, 0))
        if (below | above).any():
            cases = self._cases(v, rows, 1, outcomes=self.cells.outcome(v, limit) - bias)
            mass = self.mechanisms[v].cdf(cases, np.zeros(len(rows)))
            low, high = np.where(above, mass, 0)[:, None], np.where(below, mass, 1)[:, None]
            shares = low + (high - low) * shares
        normal = ndtri(shares.clip(EDGE, 1 - EDGE)).ravel()
        drawn = self.mechanisms[v].quantile(self._cases(v, rows, shares.shape[1]), normal)
        values = self.cells.value(v, drawn.reshape(shares.shape) + bias[:, None])
        ends = np.where(above, limit, -np.inf), np.where(below, limit, np.inf)
        return values.clip(ends[0][:, None], ends[1][:, None])

    def explains(self, v: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(rows, N): the log density of the variable's children if it had these values."""
        inputs = self.cells.input(v, values) - self.bias[self.data.level[rows], v, None]
        total = np.zeros(values.shape)
        for child in self.children[v]:
            cases = self._cases(child, rows, values.shape[1], instead=(v, inputs.ravel()))
            density = self.mechanisms[child].log_density(cases).reshape(values.shape)
            total += np.where(self.data.hard[rows, child, None], 0, density)
        return total

    def children_evidence(self, v: int) -> float:
        """The log density of the variable's children, with its cut values integrated out."""
        cut = self.below[:, v] | self.above[:, v]
        rows, others = np.flatnonzero(cut), np.flatnonzero(~cut & ~self.data.hard[:, v])
        nodes = self.candidates(v, rows, np.tile((np.arange(NODES) + 0.5) / NODES, (len(rows), 1)))
        integrals = logsumexp(self.explains(v, rows, nodes), axis=1) - np.log(NODES)
        return float(integrals.sum() + self.explains(v, others, self.values[others, v, None]).sum())

    def _cases(
        self,
        child: int,
        rows: np.ndarray,
        copies: int,
        instead: tuple[int, np.ndarray] | None = None,
        outcomes: np.ndarray | None = None,
    ) -> sampler.Cases:
        rows, parents, data = np.repeat(rows, copies), self.graph[child], self.data
        inputs = columns_at(self.x, parents, rows)
        if instead:
            inputs[:, parents.index(instead[0])] = instead[1]
        y = self.y.get(child, self.x[:, child])[rows] if outcomes is None else outcomes
        return sampler.Cases(inputs, y, data.level[rows], data.batch[rows], data.soft[rows, child])


def redrawn(model: Model, graph: Graph, random: np.random.Generator) -> Model:
    """The model after one draw of the mechanisms' parameters, and then of every latent cell."""
    return refilled(model, graph, random) if model.samples.has_latents else model


@step("latent cells")
def refilled(model: Model, graph: Graph, random: np.random.Generator) -> Model:
    """The same, also where the scores need no draw because the blanks are integrated out."""
    mechanisms = [each.drawn(random.integers(2**63)) for each in model.mechanisms(graph)]
    completion = Completion(model, graph, mechanisms)
    for v in np.flatnonzero(completion.latent.any(axis=0)).tolist():
        completion.redraw(v, random)
    return completion.applied(model)


@step("wild readings")
def pick_wild(model: Model, graph: Graph, random: np.random.Generator, drawing: bool) -> Model:
    """The model with each suspect reading judged anew. It is the same one if no verdict changes."""
    samples = model.samples
    # A family with a cell that is integrated out has no one value to judge by.
    fallible = model.cells.columns.fallible[samples.rows] & ~samples.incomplete[:, None]
    if not fallible.any() or model.cascade.noisy[samples.data.level.max()]:
        return model
    completion = Completion(model, graph, model.mechanisms(graph))
    for v in random.permutation(np.flatnonzero(fallible.any(axis=0))).tolist():
        rows = np.union1d(completion.surprising(v), np.flatnonzero(completion.wild[:, v]))
        if len(rows := rows[fallible[rows, v] | completion.wild[rows, v]]):
            completion.judge(v, rows, random, drawing)
    same = np.array_equal(completion.wild, model.cells.wild[samples.rows])
    return model if same else completion.applied(model)


def acquitted(model: Model, graph: Graph) -> Model:
    """The model with wild readings taken for true, all or one variable's, if that is likelier.

    A mechanism that was fitted without some extreme rows misses them, and so keeps them wild.
    """
    children, everyone = children_of(graph), np.arange(len(graph))
    for chosen in [everyone >= 0, *(everyone == v for v in everyone[model.cells.wild.any(axis=0)])]:
        cells = model.cells
        variables = np.flatnonzero((own := cells.wild & chosen).any(axis=0)).tolist()
        if not variables:
            break
        values = np.where(own, cells.columns.values, cells.values)
        trial = model.on_cells(replace(cells, values=values, wild=cells.wild & ~own))
        touched = sorted({u for v in variables for u in (v, *children[v])})
        after, before = (
            each.family_scores(graph, touched).sum()
            + each.log_scale_terms().sum()
            + each.cells.log_wild_terms()
            for each in (trial, model)
        )
        if after > before - log_latent_density(model, graph, own):
            model = trial
    return model


def log_latent_density(model: Model, graph: Graph, some: np.ndarray) -> float:
    """Of the values in `some` cells. Dividing by it is about the same as integrating them out."""
    cells, samples, total = model.cells, model.samples, 0.0
    variables = np.flatnonzero(some.any(axis=0)).tolist()
    mechanisms = model.scorer.mechanisms([(v, graph[v]) for v in variables], thread_count())
    for v, mechanism in zip(variables, mechanisms, strict=True):
        cases = samples.cases(v, graph[v], np.flatnonzero(some[samples.rows, v]))
        total += mechanism.log_density(cases).sum()
        total += cells.scales[v].log_slopes(cells.values[some[:, v], v]).sum()
    return float(total)


def pick_cuts(model: Model, graph: Graph, pick: Pick) -> Model:
    """Whether each variable with a limit passes on the cut value, or the true one."""
    children = children_of(graph)
    limited = [v for v in np.flatnonzero(model.cells.columns.censored).tolist() if children[v]]
    for members in apart(graph, limited):
        before = model.cells.passes_cut
        flipped = before ^ np.isin(np.arange(len(graph)), members)
        options = [model, model.on_cells(replace(model.cells, passes_cut=flipped))]
        sides = [Completion(each, graph, each.mechanisms(graph)) for each in options]
        after = before.copy()
        for v in members:
            after[v] ^= pick(np.array([side.children_evidence(v) for side in sides])) == 1
        if (after != before).any():
            model = model.on_cells(replace(model.cells, passes_cut=after))
    return model

"""Continuing an earlier fit on more rows, for as long as the model that it chose can be trusted."""

from dataclasses import replace
from functools import partial

import numpy as np

from mfcd._native import sampler
from mfcd.model.cells import Cells, first_cells, first_values
from mfcd.model.model import Graph, Model
from mfcd.model.samples import Samples
from mfcd.posterior.base import State
from mfcd.posterior.collapsed import checks, choices, fidelities, gibbs, storage
from mfcd.posterior.collapsed.checkpoint import (
    Checkpoint,
    graph_rows,
    graphs_from,
    places_of_rows,
    premises_of,
    scale_arrays,
)
from mfcd.posterior.collapsed.explore import Explorer
from mfcd.posterior.collapsed.graphs import Graphs
from mfcd.posterior.collapsed.hidden import Found, HiddenCauses
from mfcd.posterior.collapsed.start import Start
from mfcd.posterior.collapsed.surprise import surprise, was_remote
from mfcd.profiling import step

# A full fit comes when a fidelity's rows have grown by more than this share since the last one.
# Evidence that builds up with no single surprise, as for a slight curve, grows with the rows.
MOST_GROWTH = 0.25
SEARCH_SHARE = 0.05  # of a full search's kicks
CHAIN_SHARE = 0.25  # of a full chain's sweeps
CLOSE = 7.0  # nats behind, up to which other switches could catch up without a surprise


def checkpoint_of(start: Start, chains: gibbs.Chains | None, hidden: Found | None) -> Checkpoint:
    """That of a finished fit."""
    model, graph, columns = start.model, start.graph, start.model.cells.columns
    if isinstance(start, Resumed):
        known, known_graph, jumps = start.known, start.known_graph, start.earlier.jumps
        switches, lost = start.close_switches, start.entropy_lost
    else:
        known, known_graph, lost = np.ones(len(start.rows), bool), graph, np.nan
        jumps = _jumps(chains.modes if chains else [])
        switches = _close(model, graph, chains.switches) if chains else []
    return Checkpoint(
        _premises(start),
        np.array([columns.center, columns.unit]),
        known,
        start.rows,
        np.flatnonzero(columns.far),
        start.trust,
        np.array(model.prior.expected),
        np.array(list(dict.fromkeys([(model.curves, model.shapes), *switches]))),
        *scale_arrays(model.cells.scales, start.dictionary),
        graph_rows([known_graph]),
        jumps,
        graph_rows([graph, *(chains.last if chains else [graph] * start.explorer.chains)]),
        graph_rows([hidden.modes[0][0]] if hidden else []),
        np.array(bool(hidden and hidden.wins)),
        np.array(lost),
    )


def _premises(start: Start) -> np.ndarray:
    options = start.mechanism, start.explorer.chains, start.explorer.effort
    return premises_of(start._columns, options)


def _jumps(modes: list[sampler.Mode]) -> np.ndarray:
    """The jumps of all modes, numbered as if they were one's."""
    parts, first = [np.empty((0, 3), np.int32)], 0
    for rows in (mode.jumps for mode in modes):
        rows[:, 0] += first
        parts.append(rows)
        first = rows[:, 0].max(initial=first) // 2 * 2 + 2
    return np.vstack(parts)


def _close(model: Model, graph: Graph, switches: choices.Switches) -> choices.Switches:
    def worth(each: Model) -> float:
        return float(each.family_scores(graph).sum() + each.log_switch_prior)

    return [each for each in switches if worth(model.switched(*each)) > worth(model) - CLOSE]


@step("resume")
def resumed(start: Start, state: State, seed: int) -> "Resumed | None":
    """The earlier fit's model on the data of a `start` that has not begun, which is left as it is.
    None unless those are the earlier rows and a few more, read in the same way."""
    earlier, columns = Checkpoint.of(state), start._columns
    data, d = columns.data, len(columns.unit)
    if not earlier or not np.array_equal(earlier.premises, _premises(start)):
        return None
    if not np.array_equal(state["log_odds"], start._prior.log_odds, equal_nan=True):
        return None
    if (places := places_of_rows(state, data)) is None:
        return None
    far = places[earlier.far_cells // d] * d + earlier.far_cells % d
    if not np.array_equal(np.sort(far), np.flatnonzero(columns.far)):
        return None
    if not np.array_equal(start.rows[places], earlier.usable):
        return None
    known = np.zeros(len(start.rows), bool)
    known[places] = earlier.known
    before, now = (
        np.bincount(data.level[rows], minlength=len(data.fidelities))
        for rows in (start.rows & known, start.rows)
    )
    if (now > (1 + MOST_GROWTH) * before).any():
        return None
    return Resumed(start, state, earlier, places, known, seed)


class Resumed(Start):
    """A start whose model an earlier fit chose."""

    def __init__(
        self,
        start: Start,
        state: State,
        earlier: Checkpoint,
        places: np.ndarray,
        known: np.ndarray,
        seed: int,
    ) -> None:
        """`places` are those of the earlier fit's rows; the last full fit had the `known` ones."""
        vars(self).update(vars(start))
        # Each round has random numbers of its own, or their errors would be alike.
        self.explorer = Explorer(seed + len(known), start.explorer.chains, start.explorer.effort)
        self.earlier, self.known, self.trust = earlier, known, earlier.trust.copy()
        self.close_switches = list(map(tuple, earlier.switches.tolist()))
        self.dictionary = earlier.dictionary(self._columns)
        d = len(self.dictionary)
        (self.known_graph,) = graphs_from(earlier.known_graph, 1, d)
        self.graph, *self._last = graphs_from(earlier.graphs, 1 + self.explorer.chains, d)
        self._hidden_switches = tuple(state["switches"].tolist())
        self._places, self._modes = places, list[sampler.Mode]()
        curves, shapes = self.close_switches[0]
        self.model = fidelities.affordable(
            Model(
                Samples(self._cells(state, places), self.rows_trusted(0.5), state["bias"]),
                replace(self._prior, expected=int(earlier.expected_edges)),
                storage.cascade_from(state),
                curves,
                shapes,
                storage.networks_from(state),
            )
        )
        lost = float(earlier.entropy_lost)
        self.entropy_lost = self._entropy_lost(state) if np.isnan(lost) else lost
        self.figures = {"continued": 1.0}

    def _entropy_lost(self, state: State) -> float:
        """By the chains of the full fit whose `state` this is, if they were as short as these."""
        full, short = (self.explorer.schedule(self.model, each).draws for each in (1, CHAIN_SHARE))
        count = int(storage.diagnostics_from(state).figures["draws"])
        pieces = min(round(full / short), count // self.explorer.chains)
        if pieces <= 1 or self.earlier.hidden_wins:
            return 0.0
        return Graphs(state["edges"], count, len(self.graph)).entropy_lost(
            self.explorer.chains, pieces
        )

    def _cells(self, state: State, places: np.ndarray) -> Cells:
        """The earlier rows keep their latent values and their verdicts."""
        columns, d = self._columns, len(self.dictionary)
        scales = tuple(options[0] for options in self.dictionary)
        cells = first_cells(columns, first_values(columns), scales)
        if not (len(state["latent_cells"]) or cells.wild.any()):
            return replace(cells, passes_cut=state["passes_cut"])
        values = np.asfortranarray(np.where(cells.wild, columns.values, cells.values))
        rows, v = np.divmod(state["latent_cells"], d)
        values[places[rows], v] = self.earlier.in_units(columns, state["latent_values"], v)
        wild, (rows, v) = np.zeros(values.shape, bool, "F"), np.divmod(state["wild_cells"], d)
        wild[places[rows], v] = True
        return Cells(columns, values, scales, state["passes_cut"], wild)

    def catch_up(self) -> tuple[bool, Found | None]:
        """Take in the new rows. Returns whether the model stands, and any hidden causes."""
        chosen = self._choices()
        self._complete()
        if self.model.curves:
            with step("networks"):
                everyone = list(range(len(self.graph)))
                self.model = self.model.with_networks(self.graph, everyone, self.explorer.seed())
        starts = [self.graph, *self._last[1:]]
        self._modes = self.explorer.search(self.model, starts, SEARCH_SHARE)
        self.graph = self._modes[0].graph
        self._weigh_fidelities()
        self.model = choices.pick_switches(
            self.model, self.close_switches, lambda each: each.score(self.graph), choices.likeliest
        )
        if self._choices() != chosen:
            return False, None
        if self.earlier.hidden_wins:
            return self._with_hidden_causes()
        with step("surprise"):
            earlier = self._on_known_rows(self.model)
            signs = surprise(self.model, self.graph, earlier)
            if signs.misfit or was_remote(self.graph, self.known_graph, earlier):
                return False, None
        if not (np.delete(signs.doubting, self._places).any() or len(self.earlier.hidden_graph)):
            return True, None
        found = self._hidden_causes()
        return not (found and found.wins), found

    def sample(self) -> gibbs.Chains:
        """Shorter chains, which need not find their way. If they disagree, full ones."""
        known = sampler.Mode(self.known_graph, self.earlier.jumps)
        run = partial(gibbs.run, self, self._modes, self.close_switches, further=[known])
        chains = run(CHAIN_SHARE)
        figures = checks.convergence(chains.draws, self._columns.data.variables, [])
        if figures["largest_disagreement"] > checks.MOST_DISAGREEMENT:
            return run(1)
        self.figures["entropy_lost"] = self.entropy_lost
        return chains

    def _on_known_rows(self, model: Model) -> Model:
        return model.on_rows(model.samples.rows & self.known)

    def _choices(self) -> list[object]:
        """The choices that are cheap to make again. A change in one bears on all the others."""
        cascade = self.model.cascade
        flaws = cascade.departure, cascade.offset, cascade.noise_ratio, cascade.loose
        return [self._now, *(each.tolist() for each in (self.trust > 0.5, *flaws))]

    def _with_hidden_causes(self) -> tuple[bool, Found | None]:
        found = self._hidden_causes()
        if not (found and found.wins):
            return False, None
        with step("surprise"):
            model, graph = HiddenCauses(self).revealed(found.modes[0][0])
            model = model.switched(*self._hidden_switches)
            signs = surprise(model, graph, self._on_known_rows(model))
        same = (found.model.curves, found.model.shapes) == self._hidden_switches
        return same and not signs.misfit, found

    def _hidden_causes(self) -> Found | None:
        (graph,) = graphs_from(self.earlier.hidden_graph, 1, len(self.graph))
        earlier = Found([(graph, 0.0)], 0.0, self.model) if any(graph) else None
        return HiddenCauses(self).confirmed(earlier)

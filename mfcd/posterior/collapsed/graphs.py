"""The graphs that the chains drew, with any hidden causes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr


@dataclass(frozen=True, eq=False)
class Graphs:
    edges: np.ndarray  # rows (draw, cause, effect), by draw; hidden causes are numbered from d
    count: int
    d: int

    def edges_of(self, draws: np.ndarray) -> np.ndarray:
        """The edges of some draws, numbered anew."""
        bounds = np.searchsorted(self.edges[:, 0], np.arange(self.count + 1))
        sizes = np.diff(bounds)[draws]
        starts = np.repeat(bounds[draws] - (np.cumsum(sizes) - sizes), sizes)
        edges = self.edges[starts + np.arange(sizes.sum())]
        edges[:, 0] = np.repeat(np.arange(len(draws)), sizes)
        return edges

    def distinct(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of the draws for each graph among them, and the share that are that graph. Hidden
        causes have no names, so graphs are alike if they confound the same variables."""
        code = np.random.default_rng(0).integers(2**63, size=(self.d + 1, self.d), dtype=np.uint64)
        draw, cause, effect = self.edges.T
        digest = np.zeros(self.count, np.uint64)
        np.add.at(digest, draw, code[cause.clip(max=self.d), effect])
        _, first, counts = np.unique(digest[draws], return_index=True, return_counts=True)
        return draws[first], counts / len(draws)

    def entropy_lost(self, chains: int, pieces: int) -> float:
        """How much lower the pairs' summed entropy comes out, on average, from one of so many
        `pieces` of every chain. Fewer draws miss more of the rare edges."""
        draw, cause, effect = self.edges[self.edges[:, 1] < self.d].astype(np.intp).T
        length = self.count // chains
        piece_of = np.arange(self.count) % length * pieces // length
        pair, pairs = pd.factorize(np.minimum(cause, effect) * self.d + np.maximum(cause, effect))
        cell = (piece_of[draw] * len(pairs) + pair) * 2 + (cause < effect)
        counts = np.bincount(cell, minlength=pieces * len(pairs) * 2).reshape(pieces, -1, 2)

        def entropy(shares: np.ndarray) -> float:
            return float(entr(shares).sum() + entr((1 - shares.sum(axis=-1)).clip(0)).sum())

        apart = entropy(counts / np.bincount(piece_of)[:, None, None]) / pieces
        return entropy(counts.sum(axis=0) / self.count) - apart

    def confounded(self) -> np.ndarray:
        """(d, d) the share of graphs in which a hidden cause acts on both variables."""
        shared, hidden = np.zeros((self.d, self.d)), self.edges[self.edges[:, 1] >= self.d]
        for own in np.split(hidden, np.flatnonzero(np.diff(hidden[:, 0])) + 1):
            children = np.zeros((own[:, 1].max(initial=self.d) + 1 - self.d, self.d))
            children[own[:, 1] - self.d, own[:, 2]] = 1
            shared += children.T @ children > 0
        np.fill_diagonal(shared, 0)
        return shared / self.count

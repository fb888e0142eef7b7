"""The graphs that the chains drew, with any hidden causes."""

from dataclasses import dataclass

import numpy as np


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

    def confounded(self) -> np.ndarray:
        """(d, d) the share of graphs in which a hidden cause acts on both variables."""
        shared, hidden = np.zeros((self.d, self.d)), self.edges[self.edges[:, 1] >= self.d]
        for own in np.split(hidden, np.flatnonzero(np.diff(hidden[:, 0])) + 1):
            children = np.zeros((own[:, 1].max(initial=self.d) + 1 - self.d, self.d))
            children[own[:, 1] - self.d, own[:, 2]] = 1
            shared += children.T @ children > 0
        np.fill_diagonal(shared, 0)
        return shared / self.count

"""One level's particles as the CUDA kernels read them. csrc/cuda/arguments.h is the twin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from mfcd.kernels import cuda_device
from mfcd.kernels.layout import RELU, Layout
from mfcd.profiling import stage

if TYPE_CHECKING:
    import torch

DIRECT, SUMMED, WHITENED = range(3)
# Estimated costs in multiply-adds, from the cards' data sheets: starting on a family; writing a
# table entry to device memory and reading it back; adding a cached number to a sum; and a step of
# a factorisation, which is in float64 and fills few lanes.
_FAMILY_COST, _TABLE_COST, _SUM_COST, _FACTOR_COST = 12, 200, 4, 200


@dataclass(frozen=True, eq=False)
class Model:
    """A level on one device."""

    native: Any
    method: int
    table_rows: int  # 0 if direct
    max_parents: int
    cells: int  # of all particles' Cholesky factors; 0 unless whitened
    most_cells: int  # of any one
    outcome_cost: float  # of evaluating one under all particles
    design_cost: float  # of factoring its covariances
    likelihood_cost: float  # of one row


_resident: WeakKeyDictionary[Layout, dict[tuple[torch.device, int], Model]] = WeakKeyDictionary()


def resident(layout: Layout, level: int, gpu: cuda_device.Gpu) -> Model:
    """The device's copy of a level, which is made once and lives as long as the layout does."""
    copies = _resident.setdefault(layout, {})
    if (gpu.device, level) not in copies:
        with stage("transfer"):
            model = _upload(layout, level, gpu)
            gpu.finish()  # Later calls may come on other streams.
        copies[gpu.device, level] = model
    return copies[gpu.device, level]


def _upload(layout: Layout, level: int, gpu: cuda_device.Gpu) -> Model:
    native, (_, count, d) = cuda_device.native(), layout.index.shape
    used, index = np.unique(layout.index[level].ravel(), return_inverse=True)
    families, index = layout.families[used], index.reshape(count, d).astype(np.int32)
    lines, starts = native.pack(families.view(np.uint8), layout.parents, layout.numbers)
    cost = (families["parent_count"] + 1.0) * (families["unit_count"] + 1) + _FAMILY_COST
    cost += (families["spread"] >= 0) * (1 + families["parent_count"] + families["unit_count"]) ** 2

    noisy = bool(layout.reading_std[level].any())
    method, terms, rows, outcome_cost = _plan(families, cost, index, noisy)
    order, group_weights = layout.order[level], layout.weights.reshape(-1, layout.group_size).sum(1)
    arrays = {
        "lines": lines,
        "steps": np.stack([starts[np.take_along_axis(index, order, 1)], order], axis=2),
        "terms": _terms(families, starts, index, terms),
        "rows": rows.astype(np.int32),
        "weights": layout.weights,
        "log_weights": np.log(layout.weights).astype(np.float32),
        "log_group_weights": np.log(group_weights).astype(np.float32),
        "reading_std": layout.reading_std[level],
    }
    sizes, design_cost = np.zeros(1, int), 0.0
    if noisy:
        pivots, cells = native.patterns(
            families.view(np.uint8), layout.parents, index, starts[index]
        )
        sizes, heights = pivots[:, d, 2], np.diff(pivots[..., 3]).astype(float)
        arrays["rows"] = np.take_along_axis(arrays["rows"], pivots[:, :d, 1], 1)
        arrays.update(probes=layout.probes, pivots=pivots, cells=cells)
        arrays["first_cell"] = np.append(0, sizes.cumsum(dtype=np.int64))
        outcome_cost += _SUM_COST * len(cells)
        design_cost = _FACTOR_COST * np.square(heights).sum()

    facts = dict(
        method=method,
        table_rows=0 if method == DIRECT else len(terms),
        max_parents=int(families["parent_count"].max()),
        most_cells=int(sizes.max()),
    )
    shape = dict(particles=count, variables=d, group_size=layout.group_size, width=rows.shape[1])
    tensors = {name: gpu.upload(array) for name, array in arrays.items()}
    return Model(
        native.Model(tensors | facts | shape),
        cells=int(sizes.sum()),
        outcome_cost=outcome_cost + cost[index[0]].sum(),
        design_cost=design_cost,
        likelihood_cost=cost[index].sum(),
        **facts,
    )


def _terms(
    families: np.ndarray, starts: np.ndarray, index: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """(terms + 1, 4) the structs of these terms, and a spare that the kernels read ahead into."""
    family, variable = np.divmod(np.append(terms, 0), index.shape[1])
    log_std = np.log(families["noise_std"], dtype=np.float64)
    excess = (log_std[family] - log_std[index].min(axis=0)[variable]).astype(np.float32)
    units, block = families["unit_count"], cuda_device.native().BLOCK_UNITS
    one_block = (families["activation"] == RELU) & (units > block // 2) & (units <= block)
    relu_parents = (families["parent_count"] * one_block)[family]
    columns = starts[family], variable, excess.view(np.int32), relu_parents
    return np.stack(columns, axis=1, dtype=np.int32)


def _plan(
    families: np.ndarray, cost: np.ndarray, index: np.ndarray, noisy: bool
) -> tuple[int, np.ndarray, np.ndarray, float]:
    """The method, the terms to evaluate, each particle's rows (P, width) of their table, and the
    cost for one outcome. A term is a family at a variable, coded as family · d + variable."""
    d = index.shape[1]
    terms = index.astype(np.int64) * d + np.arange(d)
    if not noisy:  # A term that all particles share cancels.
        terms = terms[:, (terms != terms[0]).any(axis=0)]
    distinct, rows = np.unique(terms.ravel(), return_inverse=True)
    rows = rows.reshape(terms.shape)
    tabulated = (cost[distinct // d] + _TABLE_COST).sum() + _SUM_COST * terms.size
    direct = cost[terms // d].sum()
    if noisy or tabulated < direct or (families["spread"][distinct // d] >= 0).any():
        return WHITENED if noisy else SUMMED, distinct, rows, tabulated
    return DIRECT, terms.ravel(), rows, direct

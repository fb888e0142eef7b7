"""Particles as the CUDA kernels read them. csrc/cuda/arguments.h is the twin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from mfcd.kernels import cuda_device
from mfcd.kernels.layout import Layout
from mfcd.profiling import stage

if TYPE_CHECKING:
    import torch

DIRECT, SUMMED, WHITENED = range(3)
# Estimated costs in multiply-adds, from the cards' data sheets: starting on a family; writing a
# table entry to device memory and reading it back; adding a cached entry to a particle's sum.
_FAMILY_COST, _TABLE_COST, _SUM_COST = 12, 200, 4


@dataclass(frozen=True, eq=False)
class Model:
    """A layout on one device."""

    native: Any
    log_weights: torch.Tensor
    methods: np.ndarray  # (M,)
    table_rows: np.ndarray  # (M,) 0 for a direct level
    max_parents: int


_resident: WeakKeyDictionary[Layout, dict[torch.device, Model]] = WeakKeyDictionary()


def resident(layout: Layout, gpu: cuda_device.Gpu) -> Model:
    """The device's copy of `layout`, which is made once and lives as long as the layout does."""
    copies = _resident.setdefault(layout, {})
    if gpu.device not in copies:
        with stage("transfer"):
            model = _upload(layout, gpu)
            gpu.finish()  # Later calls may come on other streams.
        copies[gpu.device] = model
    return copies[gpu.device]


def _upload(layout: Layout, gpu: cuda_device.Gpu) -> Model:
    native = cuda_device.native()
    _, count, d = layout.index.shape
    lines, starts = native.pack(layout.families.view(np.uint8), layout.parents, layout.numbers)
    rows = np.zeros_like(layout.index)
    levels, entries, first_entry = [], [], 0
    for level in range(len(rows)):
        method, terms, row_of = _plan_level(layout, level)
        rows[level, :, : row_of.shape[1]] = row_of
        levels.append((method, row_of.shape[1], first_entry, len(terms)))
        entries.append(np.column_stack([starts[terms // d], terms % d]))
        first_entry += len(terms)

    arrays = {
        "lines": lines,
        "records": starts[layout.index],
        "order": layout.order,
        "levels": np.array(levels, np.int64),
        "entries": np.concatenate(entries, dtype=np.int32),
        "rows": rows,
        "weights": layout.weights,
        "log_weights": np.log(layout.weights).astype(np.float32),
        "log_group_weights": np.log(layout.weights.reshape(-1, layout.group_size).sum(1)).astype(
            np.float32
        ),
        "reading_std": layout.reading_std,
        "probes": layout.probes,
    }
    tensors = {name: gpu.upload(array) for name, array in arrays.items()}
    max_parents = int(layout.families["parent_count"].max())
    sizes = dict(
        particles=count, variables=d, group_size=layout.group_size, max_parents=max_parents
    )
    methods, _, _, entry_counts = arrays["levels"].T
    table_rows = np.where(methods == DIRECT, 0, entry_counts)
    return Model(
        native.Model(tensors | sizes), tensors["log_weights"], methods, table_rows, max_parents
    )


def _plan_level(layout: Layout, level: int) -> tuple[int, np.ndarray, np.ndarray]:
    """A level's method, the terms to evaluate, and each particle's rows (P, width) of their table.

    A term is a family at a variable, coded as family · d + variable.
    """
    d = layout.index.shape[2]
    terms = layout.index[level].astype(np.int64) * d + np.arange(d)
    noisy = layout.reading_std[level].any()
    if not noisy:  # A term that all particles share cancels.
        terms = terms[:, (terms != terms[0]).any(axis=0)]
    distinct, rows, uses = np.unique(terms.ravel(), return_inverse=True, return_counts=True)
    rows = rows.reshape(terms.shape)
    if noisy:
        return WHITENED, distinct, rows
    families = layout.families[distinct // d]
    cost = (families["parent_count"] + 1.0) * (families["unit_count"] + 1) + _FAMILY_COST
    summed_cost = (cost + _TABLE_COST).sum() + _SUM_COST * terms.size
    if summed_cost < cost @ uses or (families["spread"] >= 0).any():
        return SUMMED, distinct, rows
    return DIRECT, terms.ravel(), rows

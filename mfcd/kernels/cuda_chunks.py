"""Dividing a call on the GPU into chunks that fit its memory, and whose launches end soon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mfcd.kernels import cuda_device, cuda_model, noise
from mfcd.kernels.layout import Layout

FLOAT, _DOUBLE = 4, 8  # bytes
_MOST_DRAWS = 65535  # a grid's second axis


@dataclass(frozen=True)
class Chunk:
    """How many designs, of their repeats and of their outcomes to take at a time, and the floats
    that each of a Batch's working arrays then needs."""

    designs: int
    repeats: int
    outcomes: int
    sizes: dict[str, int]

    def allocate(self, gpu: cuda_device.Gpu) -> dict[str, Any]:
        return {name: gpu.empty(size) for name, size in self.sizes.items()}


def fit(
    layout: Layout,
    models: Sequence[cuda_model.Model],
    whole: tuple[int, int, int],
    needs_prior: bool,
    gpu: cuda_device.Gpu,
) -> Chunk:
    """The largest chunk of the `whole` designs, repeats and outcomes: at least a tile of one draw.

    Outcomes come first, because every run of them factors each design's covariances again.
    """
    (designs, repeats, outcomes), count = whole, layout.index.shape[1]
    per_draw, per_design = _needs(layout, models, gpu)
    per_outcome = {"prior": count * needs_prior, "joint": count * (repeats > 1)}
    draw, design, outcome = (FLOAT * sum(x.values()) for x in (per_draw, per_design, per_outcome))
    draw_cost = max(each.outcome_cost for each in models)
    design_cost = max(each.design_cost for each in models)
    outcomes = padded(outcomes)
    room = gpu.scratch_bytes(designs * (design + repeats * outcomes * draw) + outcomes * outcome)

    most = min((room - design) // (draw + outcome), gpu.launch_cost // draw_cost)
    outcomes = min(outcomes, whole_tiles(most))
    room -= outcomes * outcome
    draws = min(_MOST_DRAWS, gpu.launch_cost // (outcomes * draw_cost))
    repeats = int(max(1, min(repeats, draws, (room - design) // (outcomes * draw))))
    most = min(draws // repeats, room // (design + repeats * outcomes * draw))
    most = min(most, gpu.launch_cost // max(design_cost, 1))
    designs = int(max(1, min(designs, most))) if repeats == whole[1] else 1

    per_outcome["joint"] *= repeats < whole[1]
    parts = (per_draw, designs * repeats * outcomes), (per_design, designs), (per_outcome, outcomes)
    sizes = {name: size * copies for own, copies in parts for name, size in own.items() if size}
    return Chunk(designs, repeats, outcomes, sizes)


def _needs(
    layout: Layout, models: Sequence[cuda_model.Model], gpu: cuda_device.Gpu
) -> tuple[dict[str, int], dict[str, int]]:
    """Floats for each outcome of a draw, and for each design."""
    native, (_, count, d) = cuda_device.native(), layout.index.shape
    per_draw = dict(truth=d, own=layout.group_size, table=max(x.table_rows for x in models))
    if not (most_cells := max(each.most_cells for each in models)):
        return per_draw, {}
    per_draw["seen"] = d
    per_design = dict(
        probed_truth=count * d * noise.PROBES,
        probed_seen=count * d * noise.PROBES,
        slopes=count * d * max(each.max_parents for each in models),
        centers=count * d,
        variances=count * d,
        factors=2 * max(each.cells for each in models),
        log_scales=count,
    )
    if FLOAT * d * native.SMALLEST_TILE > gpu.queue.shared_bytes:
        per_draw["white"] = d * native.WHITENING_WARPS
    if _DOUBLE * (d + most_cells) > gpu.queue.shared_bytes:
        per_design["factor_space"] = 2 * count * (d + most_cells)
    return per_draw, per_design


def padded(outcomes: int) -> int:
    return outcomes + -outcomes % int(cuda_device.native().OUTCOME_MULTIPLE)


def whole_tiles(outcomes: float) -> int:
    """`outcomes` rounded down to whole tiles, of which there is at least one."""
    tile = int(cuda_device.native().OUTCOME_MULTIPLE)
    return max(1, int(outcomes) // tile) * tile

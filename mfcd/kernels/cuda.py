"""The CUDA backend: allocate, divide the work into chunks that fit, and queue the kernels.

Everything runs on torch's current stream, and a call waits for that stream alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mfcd.kernels import cuda_device, cuda_model, noise
from mfcd.kernels.layout import Designs, Layout
from mfcd.profiling import stage

if TYPE_CHECKING:
    import torch

_FLOAT, _DOUBLE = 4, 8  # bytes
_MAX_DESIGNS = 65535  # a grid's second axis
# Covariances that each multiprocessor factors at a time, when they are held in device memory; and
# blocks queued for each, when they are held in shared memory and more cost nothing.
_FACTORS_IN_MEMORY, _FACTORS_IN_SHARED = 2, 64


def log_likelihood(layout: Layout, x: np.ndarray, intervened: np.ndarray) -> np.ndarray:
    gpu, native = cuda_device.Gpu(), cuda_device.native()
    model = cuda_model.resident(layout, gpu)
    levels, count, d = layout.index.shape
    result = np.empty((count, len(x)), np.float32)
    row_bytes = _FLOAT * (count + 2 * d)
    size = _whole_tiles(gpu.scratch_bytes(_padded(len(x)) * row_bytes) // row_bytes)
    for first in range(0, len(x), size):
        rows = slice(first, min(first + size, len(x)))
        used = rows.stop - first
        padded = _padded(used)
        columns = np.zeros((2, d, padded), np.float32)
        columns[0, :, :used], columns[1, :, :used] = x[rows].T, ~intervened[rows].T
        with stage("transfer"):
            values, free = gpu.upload(columns)
            gpu.finish_if_profiling()
        densities = gpu.empty(count * padded)
        fields = dict(level=levels - 1, padded=padded, x=values, free=free, result=densities)
        gpu.queue.log_likelihood(model.native, native.Data(fields))
        result[:, rows] = _download(gpu, densities.view(count, padded)[:, :used])
    return result


def information(
    layout: Layout, designs: Designs, given: Designs, samples: int, seed: int, repeats: int
) -> np.ndarray:
    gpu = cuda_device.Gpu()
    model = cuda_model.resident(layout, gpu)
    _, count, d = layout.index.shape
    level = np.concatenate([given.level, designs.level])
    outcomes = count * samples
    scratch = _Scratch.needed(layout, model, level, len(given), repeats, gpu)
    most_designs = min(max(len(given), len(designs)), _MAX_DESIGNS)
    design_count, padded = scratch.fit(most_designs, _padded(outcomes), gpu)

    fields: dict[str, Any] = scratch.allocate(design_count, padded, gpu)
    with stage("transfer"):
        fields["settings"] = gpu.upload(
            np.concatenate([_settings(given, d), _settings(designs, d)])
        )
        fields["level"] = gpu.upload(level)
        gpu.finish_if_profiling()
    fields["result"] = gpu.empty(len(level), "float64").zero_()
    fields.update(seed=seed, padded=padded, samples=samples, given=len(given))
    batch = cuda_device.native().Batch(fields)

    # A batch holds given designs or candidates, never both.
    runs = [
        (first, min(design_count, end - first))
        for start, end in [(0, len(given)), (len(given), len(level))]
        for first in range(start, end, design_count)
    ]
    for batch.first_outcome in range(0, outcomes, padded):
        batch.outcomes = min(padded, outcomes - batch.first_outcome)
        if given:
            fields["prior"].view(count, padded).copy_(model.log_weights[:, None])
        for batch.first_design, batch.designs in runs:
            if scratch.noisy:
                gpu.queue.prepare_reading_noise(model.native, batch)
            for repeat in range(repeats):
                gpu.queue.observe(model.native, batch, repeat, repeats)
                gpu.end_step()
    return _download(gpu, fields["result"][len(given) :])


@dataclass
class _Scratch:
    """A call's working arrays, by their names in a Batch, with their sizes in floats."""

    per_draw: dict[str, int]  # for each design and outcome
    per_design: dict[str, int]
    per_outcome: dict[str, int]
    factor_blocks: int = 0
    factor_doubles: int = 0  # for each of those blocks; 0 where shared memory serves

    @classmethod
    def needed(
        cls,
        layout: Layout,
        model: cuda_model.Model,
        level: np.ndarray,
        given: int,
        repeats: int,
        gpu: cuda_device.Gpu,
    ) -> _Scratch:
        native = cuda_device.native()
        _, count, d = layout.index.shape
        draw = dict(truth=d, shares=native.MAX_SHARES, own=layout.group_size)
        scratch = cls(draw, {}, {"prior": count} if given else {})
        if rows := int(model.table_rows[level].max()):
            draw["table"] = rows
        if repeats > 1:
            draw["joint"] = count
        if (model.methods[level] == cuda_model.WHITENED).any():
            draw["seen"] = d
            scratch.per_design = dict(
                probed_truth=count * d * noise.PROBES,
                probed_seen=count * d * noise.PROBES,
                slopes=count * d * model.max_parents,
                centers=count * d,
                variances=count * d,
                whiteners=count * native.panel_columns(1 + d) * native.PANEL_ROWS,
                log_scales=count,
            )
            scratch.factor_blocks = gpu.queue.multiprocessors * _FACTORS_IN_SHARED
            if _DOUBLE * native.factor_size(d) > gpu.queue.shared_bytes:
                scratch.factor_blocks = gpu.queue.multiprocessors * _FACTORS_IN_MEMORY
                scratch.factor_doubles = native.factor_size(d)
        return scratch

    @property
    def noisy(self) -> bool:
        return bool(self.per_design)

    def fit(self, designs: int, outcomes: int, gpu: cuda_device.Gpu) -> tuple[int, int]:
        """How many designs and outcomes to take at a time: never less than one and a tile.

        Outcomes come first, because every run of them factors each design's covariances again.
        """
        draw, design, outcome = (
            _FLOAT * sum(sizes.values())
            for sizes in (self.per_draw, self.per_design, self.per_outcome)
        )
        factor = _DOUBLE * self.factor_doubles
        wanted = designs * (design + outcomes * draw) + outcomes * outcome
        room = gpu.scratch_bytes(wanted + self.factor_blocks * factor)
        if factor:
            self.factor_blocks = max(1, min(self.factor_blocks, room // 2 // factor))
            room -= self.factor_blocks * factor
        outcomes = min(outcomes, _whole_tiles((room - design) // (draw + outcome)))
        designs = min(designs, max(1, (room - outcomes * outcome) // (design + outcomes * draw)))
        return designs, outcomes

    def allocate(self, designs: int, outcomes: int, gpu: cuda_device.Gpu) -> dict[str, Any]:
        fields: dict[str, Any] = {
            name: gpu.empty(size * copies)
            for sizes, copies in [
                (self.per_draw, designs * outcomes),
                (self.per_design, designs),
                (self.per_outcome, outcomes),
            ]
            for name, size in sizes.items()
        }
        if self.factor_doubles:
            fields["factor_space"] = gpu.empty(self.factor_blocks * self.factor_doubles, "float64")
        fields.update(table_rows=self.per_draw.get("table", 0), factor_blocks=self.factor_blocks)
        return fields


def _settings(designs: Designs, d: int) -> np.ndarray:
    """(C, d) the values that each design sets, and NaN elsewhere."""
    settings = np.full((len(designs), d + 1), np.nan, np.float32)
    np.put_along_axis(settings, designs.targets, designs.values, axis=1)  # Padding lands last.
    return settings[:, :d]


def _download(gpu: cuda_device.Gpu, tensor: torch.Tensor) -> np.ndarray:
    gpu.finish()
    with stage("transfer"):
        return tensor.cpu().numpy()


def _padded(outcomes: int) -> int:
    return outcomes + -outcomes % int(cuda_device.native().OUTCOME_MULTIPLE)


def _whole_tiles(outcomes: int) -> int:
    """`outcomes` rounded down to whole tiles, of which there is at least one."""
    tile = int(cuda_device.native().OUTCOME_MULTIPLE)
    return max(1, outcomes // tile) * tile

"""The CUDA backend: allocate, and queue the kernels chunk by chunk.

Everything runs on torch's current stream, and a call waits for that stream alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from mfcd.kernels import cuda_chunks, cuda_device, cuda_model, sums
from mfcd.kernels.cuda_chunks import FLOAT, padded, whole_tiles
from mfcd.kernels.layout import Designs, Layout
from mfcd.profiling import stage

if TYPE_CHECKING:
    import torch

MOST_SUM_BYTES = 128 << 20  # a batch's sums grow as P², so they are kept only up to this size


def log_likelihood(layout: Layout, x: np.ndarray, intervened: np.ndarray) -> np.ndarray:
    gpu, (levels, count, d) = cuda_device.Gpu(), layout.index.shape
    model = cuda_model.resident(layout, levels - 1, gpu)
    result = np.empty((count, len(x)), np.float32)
    row_bytes = FLOAT * (count + 2 * d)
    room = gpu.scratch_bytes(padded(len(x)) * row_bytes)
    size = whole_tiles(min(room // row_bytes, gpu.launch_cost // model.likelihood_cost))
    for first in range(0, len(x), size):
        rows = slice(first, min(first + size, len(x)))
        used = rows.stop - first
        columns = np.zeros((2, d, padded(used)), np.float32)
        columns[0, :, :used], columns[1, :, :used] = x[rows].T, ~intervened[rows].T
        values, free = _upload(gpu, columns)
        densities = gpu.empty(count * padded(used))
        fields = dict(padded=padded(used), x=values, free=free, result=densities)
        gpu.queue.log_likelihood(model.native, cuda_device.native().Data(fields))
        result[:, rows] = _download(gpu, densities.view(count, -1)[:, :used])
    return result


def information(
    layout: Layout, designs: Designs, given: Designs, samples: int, seed: int, repeats: int
) -> np.ndarray:
    gpu, native, (_, count, d) = cuda_device.Gpu(), cuda_device.native(), layout.index.shape
    outcomes, order = count * samples, np.argsort(designs.level, kind="stable")
    designs = designs[order]
    level = [*given.level.tolist(), *designs.level.tolist()]
    models = {each: cuda_model.resident(layout, each, gpu) for each in set(level)}

    size, draws = count * padded(outcomes), (samples, seed, repeats)
    keeps = bool(given) and FLOAT * size <= MOST_SUM_BYTES
    store = sums.kept(layout, (gpu.device, *draws), given, lambda: gpu.empty(size))
    with store if keeps else nullcontext((None, 0)) as (prior, summed):
        whole = max(len(given) - summed, len(designs)), repeats, outcomes
        chunk = cuda_chunks.fit(layout, [*models.values()], whole, bool(given) and not keeps, gpu)
        result = gpu.empty(len(designs) * chunk.outcomes // native.SMALLEST_TILE, "float64").zero_()
        fields = chunk.allocate(gpu) | ({"prior": prior} if keeps else {})
        fields.update(
            settings=_upload(gpu, np.concatenate([_settings(given, d), _settings(designs, d)])),
            result=result,
            prior_stride=padded(outcomes) if keeps else chunk.outcomes,
            padded=chunk.outcomes,
            given=len(given),
            samples=samples,
            seed=seed,
            all_repeats=repeats,
        )
        batch = native.Batch(fields)
        runs = [
            run
            for start, end in [(summed, len(given)), (len(given), len(level))]
            for run in _runs(level, start, end, chunk.designs)
        ]
        for batch.first_outcome in range(0, outcomes, chunk.outcomes):
            batch.outcomes = min(chunk.outcomes, outcomes - batch.first_outcome)
            batch.prior_offset, batch.conditioned = batch.first_outcome * keeps, summed > 0
            for batch.first_design, batch.designs in runs:
                for batch.first_repeat in range(0, repeats, chunk.repeats):
                    batch.repeats = min(chunk.repeats, repeats - batch.first_repeat)
                    gpu.begin_step()
                    gpu.queue.observe(models[level[batch.first_design]].native, batch)
                    batch.conditioned |= batch.first_design < len(given)
        estimates = np.empty(len(designs))
        estimates[order] = _download(gpu, result).reshape(len(designs), -1).sum(axis=1)
    return estimates


def _runs(level: list[int], first: int, end: int, longest: int) -> Iterator[tuple[int, int]]:
    """The start and length of each run of designs of one level."""
    for _, same in groupby(level[first:end]):
        last = first + len(list(same))
        yield from ((at, min(longest, last - at)) for at in range(first, last, longest))
        first = last


def _settings(designs: Designs, d: int) -> np.ndarray:
    """(C, d) the values that each design sets, and NaN elsewhere."""
    settings = np.full((len(designs), d + 1), np.nan, np.float32)
    settings[np.arange(len(designs))[:, None], designs.targets] = designs.values
    return settings[:, :d]  # Padding landed last.


def _upload(gpu: cuda_device.Gpu, array: np.ndarray) -> torch.Tensor:
    with stage("transfer"):
        tensor = gpu.upload(array)
        gpu.finish_if_profiling()
    return tensor


def _download(gpu: cuda_device.Gpu, tensor: torch.Tensor) -> np.ndarray:
    gpu.finish()
    with stage("transfer"):
        return tensor.cpu().numpy()

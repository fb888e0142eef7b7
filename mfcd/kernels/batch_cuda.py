"""The information of batches on a GPU, chunk by chunk. csrc/gradient/batches.h is the twin."""

import numpy as np

from mfcd.kernels import cuda_device, cuda_model
from mfcd.kernels.cuda_chunks import FLOAT
from mfcd.kernels.layout import Layout

_MOST_EXPERIMENTS = 65535  # a grid's second axis


def information(
    layout: Layout,
    mask: np.ndarray,
    values: np.ndarray,
    samples: int,
    seed: int,
    differentiate: bool,
) -> tuple[np.ndarray, np.ndarray]:
    gpu, native = cuda_device.Gpu(), cuda_device.native()
    model = cuda_model.resident(layout, len(layout.index) - 1, gpu)
    (candidates, size, d), count, tile = mask.shape, len(layout.weights), native.BATCH_TILE
    outcomes, arrays = count * samples, 1 + differentiate

    # Floats for one tile of one candidate. `by_x` follows `x`, so that one sum serves both.
    needs = {"x": arrays * size * d * tile, "bounds": size * tile, "costs": count * tile}
    if differentiate:
        needs["direct"] = size * d
        if FLOAT * d * native.SLAB_FLOATS > gpu.queue.shared_bytes:
            needs["slabs"] = size * d * native.SLAB_FLOATS
    tile_bytes, tiles = FLOAT * (sum(needs.values()) + 2 * tile), -(-outcomes // tile)
    room = gpu.scratch_bytes(candidates * tiles * tile_bytes) // tile_bytes
    most = max(1, int(min(room, gpu.launch_cost // (arrays * size * tile * model.likelihood_cost))))
    tiles = min(tiles, most)
    together = min(candidates, most // tiles, _MOST_EXPERIMENTS // size)
    fields = {name: gpu.empty(together * tiles * floats) for name, floats in needs.items()}
    fields["gains"] = gpu.empty(together * tiles * tile, "float64")

    design = gpu.upload(np.stack([mask, values]))
    nats = gpu.empty(candidates, "float64").zero_()
    gradients = gpu.empty(2 * differentiate * mask.size, "float64").zero_()
    gradients = gradients.view(2 * differentiate, *mask.shape)
    shares = fields["x"].view(arrays, together, size, d, tiles * tile)
    if differentiate:
        fields["by_x"] = shares[1]
    facts = dict(seed=seed, experiments=size, padded=tiles * tile, samples=samples)
    for first in range(0, candidates, together):
        own = min(together, candidates - first)
        rows = slice(first, first + own)
        fields.update(mask=design[0, rows], values=design[1, rows])
        for first_outcome in range(0, outcomes, tiles * tile):
            used = min(tiles * tile, outcomes - first_outcome)
            run = dict(candidates=own, first_outcome=first_outcome, outcomes=used)
            gpu.begin_step()
            gpu.queue.score_batches(model.native, native.Batches(fields | facts | run))
            nats[rows].add_(fields["gains"].view(together, -1)[:own].sum(1))
            if differentiate:
                gradients[:, rows].add_(shares[:, :own].sum(4))
    gpu.finish()
    return nats.cpu().numpy(), gradients.cpu().numpy()

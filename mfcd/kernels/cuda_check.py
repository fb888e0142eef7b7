"""Before `auto` relies on a GPU, the GPU must agree with the CPU on a tiny case."""

from types import ModuleType

import numpy as np

from mfcd.kernels import layout

# In nats. Float32 rounding leaves about 1e-5 on this case, and a wrong term about 0.1.
_TOLERANCE = 2e-3


def fault() -> str | None:
    """What is wrong with the current GPU's results, or None."""
    from mfcd.kernels import cpu, cuda

    try:
        found = _results(cuda)
    except RuntimeError as error:  # torch's CUDA errors too, running out of memory among them
        return str(error)
    gap = np.abs(found - _results(cpu)).max()
    return None if gap <= _TOLERANCE else f"its results differ from the CPU's by {gap:.2g}"


def _results(backend: ModuleType) -> np.ndarray:
    """Numbers that pass through every kernel."""
    particles = _particles()
    targets = np.array([[0], [1], [2]], np.int32)
    values = np.array([[1.0], [-1.5], [0.5]], np.float32)
    mixed = layout.Designs(targets, values, np.arange(3, dtype=np.int32))
    direct = layout.Designs(targets, values, np.ones(3, np.int32))
    x = np.linspace(-1, 1, 15, dtype=np.float32).reshape(5, 3)
    return np.concatenate(
        [
            backend.information(particles, mixed, direct, 8, 1, 2),
            backend.information(particles, direct, direct, 8, 2, 1),
            backend.log_likelihood(particles, x, x > 0.8).ravel(),
        ]
    )


def _particles() -> layout.Layout:
    """Four particles of the chain 0 → 1 → 2, at three levels: noisy, plain, and with spread."""
    random = np.random.default_rng(0)
    shape = levels, count, d = 3, 4, 3
    level, _, variable = np.indices(shape).reshape(3, -1)
    parent_count = np.minimum(variable, 1)
    unit_count = 2 * parent_count
    width = 1 + parent_count + unit_count
    families, numbers = layout.pack(
        layout.SMOOTH,
        parent_count,
        unit_count,
        units=random.normal(size=(unit_count * (1 + parent_count)).sum()),
        coefficients=0.3 * random.normal(size=width.sum()),
        noise_std=random.uniform(0.7, 1.3, len(width)),
        spread=0.1 * random.normal(size=(width**2).sum()) * np.repeat(level == 2, width**2),
    )
    return layout.assemble(
        families,
        variable[variable > 0] - 1,
        numbers,
        np.arange(levels * count * d).reshape(shape),
        reading_std=np.outer([0.5, 0, 0], np.ones(d)),
        group_size=2,
    )

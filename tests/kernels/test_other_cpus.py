"""Under qemu, an older x86 and an ARM each choose instructions that they have, and agree."""

import pickle
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mfcd import _native
from mfcd.kernels import Designs, Particles, information
from mfcd.kernels.layout import checked_designs

HERE = Path(__file__).parent
SAMPLES = 9
# It loads the built module alone, because emulating the rest of mfcd's imports is slow.
SCRIPT = """
import pickle, sys
from _native import cpu
layout, designs, none = pickle.load(sys.stdin.buffer)
class Designs:
    def __init__(self, arrays): vars(self).update(arrays)
    def __len__(self): return len(self.level)
levels = {level: cpu.Level(layout, level, True, 2) for level in range(len(layout.index))}
for name in cpu.instruction_sets():
    job = Designs(designs), Designs(none), int(sys.argv[1]), 0, 1
    print(name, *cpu.information(name, 2, levels, layout, *job, None, 0)[0])
"""


def needs(*programs):
    missing = ", ".join(name for name in programs if not shutil.which(name))
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


@pytest.fixture(scope="module")
def job(make):
    """A level with noisy readings, one with shared families, and one with nothing shared."""
    shared = {name: array[[0, 1, 2] * 2] for name, array in make.mlp_arrays(3, 8).items()}
    levels = [make.mlp(6, 8, seed=1), Particles.mlp(**shared), make.mlp(6, 8)]
    particles = Particles._stack(levels, make.identity(8), np.outer([0.4, 0, 0], np.ones(8)), 2)
    number = np.arange(24)[:, None]
    designs = checked_designs(Designs(number % 8, number % 5, number[:, 0] // 8), particles._layout)
    expected = information(particles, designs, samples=SAMPLES, seed=0, backend="torch")
    assert expected.min() > 0.01
    arrays = vars(particles._layout) | {"probes": particles._layout.probes}
    return SimpleNamespace(layout=SimpleNamespace(**arrays), designs=designs, expected=expected)


def assert_prints(command, names, expected, **options):
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout
    lines = [line.split() for line in output.decode().splitlines()]
    assert [line[0] for line in lines] == names
    for name, *estimates in lines:
        np.testing.assert_allclose(np.array(estimates, float), expected, atol=2e-5, err_msg=name)


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a module built for x86-64")
@pytest.mark.parametrize(
    "model, names",
    [("Nehalem", ["baseline"]), ("SandyBridge", ["baseline"]), ("Haswell", ["avx2", "baseline"])],
)
def test_an_older_x86(job, model, names):
    python = ["qemu-x86_64", "-cpu", model, sys.executable, "-c"]
    if subprocess.run([*python, "import numpy"]).returncode == -signal.SIGILL:
        pytest.skip(f"NumPy itself cannot run on {model}, as when OPENBLAS_CORETYPE is a later CPU")
    designs = vars(job.designs)
    none = {name: array[:0] for name, array in designs.items()}
    script = f"import sys; sys.path.append({str(Path(_native.__file__).parent)!r})\n{SCRIPT}"
    command = [*python, script, str(SAMPLES)]
    assert_prints(command, names, job.expected, input=pickle.dumps((job.layout, designs, none)))


@needs("qemu-aarch64", "aarch64-linux-gnu-g++")
def test_arm(job, tmp_path):
    csrc = HERE.parents[1] / "csrc"

    def build(*arguments):
        compiler = ["aarch64-linux-gnu-g++", "-std=c++17", f"-I{csrc}", f"-I{HERE / 'arm'}"]
        subprocess.run([*compiler, *arguments], cwd=tmp_path, check=True)

    for name, *options in [("neon",), ("baseline", "-DMFCD_PORTABLE")]:
        source = csrc / "cpu/simd/kernels.cpp"
        build("-c", f"-DMFCD_INSTRUCTIONS={name}", *options, source, "-o", f"{name}.o")
    build(HERE / "arm/main.cpp", "neon.o", "baseline.o", "-static", "-pthread", "-o", "main")
    sizes = np.int32([*job.layout.index.shape, job.layout.group_size, len(job.designs), SAMPLES])
    for name, array in (vars(job.layout) | vars(job.designs) | {"sizes": sizes}).items():
        np.asarray(array).tofile(tmp_path / name)
    assert_prints(["qemu-aarch64", "main"], ["neon", "baseline"], job.expected, cwd=tmp_path)

"""Runs the CUDA backend on a GPU if there is one, and on the host in any case.

The host build is csrc/cuda itself, compiled against the imitation of CUDA's runtime in host/, and
driven by the package's own Python. MFCD_SANITIZE adds sanitizers to it: see ./sanitize.
"""

import functools
import hashlib
import importlib.util
import os
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pybind11
import pytest
import torch

from mfcd.kernels import cuda_auto, cuda_device

HOST = Path(__file__).parent / "host"
CSRC = Path(__file__).parents[3] / "csrc"
FOLDERS = HOST, CSRC / "cuda", CSRC / "common", CSRC / "gradient"
STREAM = 0xBEEF


def compile_cached(folder, inputs, *arguments):
    """The compiler's output for `arguments`, made again only when they or the `inputs` change."""
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fPIC", *map(str, arguments)]
    key = hashlib.sha256(b"".join([repr(command).encode(), *map(Path.read_bytes, inputs)]))
    output = folder / f"{key.hexdigest()[:16]}.so"
    if not output.exists():
        partial = output.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", partial], check=True, env=os.environ | {"LD_PRELOAD": ""})
        partial.replace(output)
    return output


@pytest.fixture(scope="session")
def host_module(pytestconfig):
    folder = pytestconfig.cache.mkdir("cuda-on-host")
    sanitizers = os.environ.get("MFCD_SANITIZE")
    checked = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-g1"] if sanitizers else []
    sources = sorted(path for each in FOLDERS for path in each.iterdir())
    plain = [source for source in sources if source.suffix not in (".cu", ".cuh")]
    flags = ["-c", "-fvisibility=hidden", f"-I{HOST}", f"-I{CSRC}"]
    python = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
    objects = [
        compile_cached(folder, plain, *flags, *python, HOST / "module.cpp"),
        compile_cached(folder, plain, *flags, "-O1", HOST / "runtime.cpp"),
        compile_cached(folder, plain, *flags, "-O1", CSRC / "common/sparsity.cpp"),
        compile_cached(folder, plain, *flags, "-O1", *checked, CSRC / "cuda/patterns.cpp"),
        compile_cached(folder, plain, *flags, "-O1", *checked, CSRC / "cuda/records.cpp"),
        compile_cached(folder, sources, *flags, "-O1", *checked, "-xc++", CSRC / "cuda/launch.cu"),
    ]
    library = compile_cached(folder, [], "-shared", *checked, *objects)
    spec = importlib.util.spec_from_file_location("cuda_on_host", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def first_use(monkeypatch):
    """Sets aside what is known of the GPU, for the length of the test."""
    monkeypatch.setattr(cuda_device, "_missing", functools.cache(cuda_device._missing.__wrapped__))
    monkeypatch.setattr(cuda_auto, "choice", cuda_auto.Choice())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def host(host_module, first_use, monkeypatch):
    """Makes the host stand in for a GPU, and gives that imagined device."""
    device = host_module.new_device()
    device.stream = STREAM
    event = SimpleNamespace(query=lambda: True)
    stream = SimpleNamespace(cuda_stream=STREAM, record_event=lambda: event)
    monkeypatch.setattr(cuda_device, "native", lambda: host_module)
    monkeypatch.setattr(cuda_device, "current_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (8 << 30, 8 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
    return device


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(cuda_auto, "choice", cuda_auto.Choice())
    if reason := cuda_device.unavailable():
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(params=["host", "gpu"])
def device(request, monkeypatch):
    """Either of them, with all working memory poisoned so that a read before a write shows."""
    request.getfixturevalue(request.param)
    empty = cuda_device.Gpu.empty
    monkeypatch.setattr(cuda_device.Gpu, "empty", lambda *size: empty(*size).fill_(torch.nan))

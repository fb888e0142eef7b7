import platform

import mfcd
from mfcd.cli.output import count, out


def info() -> None:
    """Show the backends that were built, and the hardware that they found."""
    from importlib.metadata import version

    from mfcd import _native
    from mfcd.core.threads import thread_count
    from mfcd.kernels import cpu

    supported = ", ".join(_native.cpu.instruction_sets())
    threads = count(thread_count(), "thread")
    cuda, usable = _describe_cuda()
    lines = {
        "mfcd": f"{mfcd.__version__} on Python {platform.python_version()}, {platform.machine()}",
        "cpu": f"{cpu.instruction_set()}, {threads} (this CPU runs {supported})",
        "cuda": cuda,
        "torch": f"the reference, on torch {version('torch')}",
        "auto": "cpu for small work, cuda for large" if usable else "cpu",
    }
    for name, text in lines.items():
        out.print(f"{name:<7}" + text.replace("\n", "\n" + " " * 7))


def _describe_cuda() -> tuple[str, bool]:
    from mfcd.kernels import cuda_check, cuda_device

    lines = []
    if native := cuda_device.native():
        toolkit = cuda_device.version(native.toolkit_version())
        lines.append(f"built with CUDA {toolkit} for architectures {native.ARCHITECTURES}")
    if reason := cuda_device.unavailable():
        return "\n".join([*lines, f"unavailable: {reason}"]), False

    import torch

    card = torch.cuda.get_device_properties(cuda_device.current_device())
    fault = cuda_check.fault()
    lines += [
        f"{card.name}, architecture {card.major}{card.minor}, {card.total_memory / 2**30:.0f} GB",
        f"failed its check: {fault}" if fault else "passed its check against the CPU",
    ]
    return "\n".join(lines), fault is None

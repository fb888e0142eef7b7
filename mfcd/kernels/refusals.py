"""Gradients that are not offered raise when they are asked for, and values stay readable."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from mfcd.core.errors import InputError
from mfcd.kernels.handles import Keyed, tracked

_READERS = "numpy __array__ __dlpack__ __float__ __format__ __deepcopy__ __reduce_ex__".split()


def refused(result: Tensor, what: str, *arrays: Any) -> Tensor:
    """`result`, which now raises if it is asked for its gradient in one of `arrays`."""
    for array in arrays:
        if tracked(array):
            result = result + _Refusal.apply(array, what).to(result)
    return result


def without_parameters(result: Tensor, particles: Keyed) -> Tensor:
    what = "a gradient in the particles' parameters (detach them when making the particles)"
    return refused(result, what, *particles._sources)


def refuse(what: str) -> NoReturn:
    raise InputError(f"mfcd does not offer {what}")


class _Refusal(torch.autograd.Function):
    """A zero. It is a branch of its own, so other gradients can be taken without reaching it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(source: Tensor, what: str) -> Tensor:
        return source.new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, str], output: Tensor) -> None:
        ctx.what = inputs[1]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> NoReturn:
        refuse(ctx.what)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> NoReturn:
        refuse(ctx.what)


class Readable(Tensor):
    """A tensor with a gradient that can still be read like one without, as by `.numpy()`."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in _READERS:
            return func(args[0].detach().as_subclass(Tensor), *args[1:], **(kwargs or {}))
        return super().__torch_function__(func, types, args, kwargs)

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.as_subclass(Tensor))


def readable(result: Tensor) -> Tensor:
    if result.requires_grad and not torch.compiler.is_compiling():
        return result.as_subclass(Readable)
    return result

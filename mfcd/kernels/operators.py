"""The differentiable kernels as torch operators, `torch.ops.mfcd.*`.

They take the particles' key, and a seed as the signed number of the same 64 bits. A candidate's
score depends on its own row alone, so a backward pass only scales the rows of a gradient.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from mfcd.kernels import backends, batch, checks, estimates, handles, refusals

_CALL = "SymInt samples, SymInt seed, str backend"
_SECOND = "second derivatives"
_SIGN = 2**63
# The kernels wait for their results, which a CUDA graph cannot do. The oldest torch lacks the tag.
_TAGS: Any = getattr(torch.Tag, "cudagraph_unsafe", ())
_ops: Any = torch.ops.mfcd


def batch_information(key: int, mask: Any, values: Any, *call: Any) -> Tensor:
    mask, values = _as_tensor("mask", mask), _as_tensor("values", values)
    wanted = [torch.is_grad_enabled() and each.requires_grad for each in (mask, values)]
    run = _ops.batch_information if torch.compiler.is_compiling() else _Batch.apply
    return run(key, mask, values, *_signed(*call), *wanted)[0]


def mutual_information(key: int, targets: Any, values: Any, *call: Any) -> Tensor:
    targets, values = _as_tensor("targets", targets), _as_tensor("values", values)
    run = _ops.mutual_information if torch.compiler.is_compiling() else _Mutual.apply
    return run(key, targets.detach(), values, *_signed(*call))


def _as_tensor(name: str, array: Any) -> Tensor:
    if isinstance(array, Tensor) or torch.compiler.is_compiling():
        return torch.as_tensor(array)
    array = checks.numbers(name, array)
    return torch.from_numpy(array.astype({"b": bool, "f": float}.get(array.dtype.kind, int)))


def _signed(samples: int, seed: int, backend: str) -> tuple[int, int, str]:
    if not torch.compiler.is_compiling() or seed < 0:  # there the operator checks the rest
        samples, seed = backends.draws(samples, seed)
        backends.check(backend)
    return samples, seed if seed < _SIGN else seed - 2 * _SIGN, backend


def _gradient_like(tensor: Tensor, wanted: bool = True) -> Tensor:
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    return tensor.new_empty(tensor.shape if wanted else (0,), dtype=dtype)


def _fake_mutual(key: int, targets: Tensor, values: Tensor, *call: Any) -> Tensor:
    return values.new_empty(values.shape[:1], dtype=torch.float32)


def _fake_batch(key: int, mask: Tensor, values: Tensor, *call: Any) -> tuple[Tensor, ...]:
    gradients = map(_gradient_like, (mask, values), call[-2:])
    return _fake_mutual(key, mask, values), *gradients


def _fake_mutual_gradient(key: int, targets: Tensor, values: Tensor, *call: Any) -> Tensor:
    return _gradient_like(values)


def _define(name: str, schema: str, compute: Callable[..., Any], fake: Callable[..., Any]) -> None:
    """An operator that fills the tensors that `fake` makes with the arrays from `compute`."""

    def kernel(key: int, *arguments: Any) -> Any:
        where, values, samples, seed, *rest = arguments
        arrays = compute(handles.find(key), where, values, samples, seed % (2 * _SIGN), *rest)
        tensors = fake(key, *arguments)
        if isinstance(tensors, Tensor):
            return tensors.copy_(torch.from_numpy(arrays))
        return tuple(map(Tensor.copy_, tensors, map(torch.from_numpy, arrays)))

    torch.library.define(f"mfcd::{name}", schema, tags=_TAGS)
    torch.library.impl(f"mfcd::{name}", "CompositeExplicitAutograd", kernel)
    torch.library.register_fake(f"mfcd::{name}", fake)


def _mutual_gradient(
    particles: Any, targets: Tensor, values: Tensor, samples: int, seed: int, backend: str
) -> np.ndarray:
    """A candidate is a batch of one experiment with a hard mask. Padding gets a spare column."""
    count, d = len(targets), particles._layout.index.shape[2]
    at = np.arange(count), 0, checks.numbers("targets", targets).astype(np.intp).T
    mask, settings, gradient = np.zeros((3, count, 1, d + 1))
    mask[at], settings[at] = 1, checks.numbers("values", values).T
    design = mask[..., :d], settings[..., :d]
    scored = batch.evaluate(particles, *design, samples, seed, backend, by_values=True)
    gradient[..., :d] = scored.by_values
    return gradient[at].T


def _remember(ctx: Any, inputs: tuple[Any, ...], *gradients: Tensor) -> None:
    ctx.key, where, values, *ctx.call = inputs
    ctx.save_for_backward(where, values, *gradients)
    ctx.mark_non_differentiable(*gradients)
    if isinstance(ctx.key, int):  # the backward pass may need them
        ctx.particles = handles.find(ctx.key)


def _scaled(gradient: Tensor, factors: Tensor, *inputs: Tensor) -> Tensor:
    factors = factors.to(gradient.device).reshape(factors.shape + (1,) * (gradient.ndim - 1))
    return refusals.refused(gradient * factors, _SECOND, *inputs)


class _Eager(torch.autograd.Function):
    """Outside torch.compile, an operator is called through one of these. Its own registration
    would not serve torch.func, and would drop a forward-mode derivative in silence."""

    generate_vmap_rule = True

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        refusals.refuse("forward-mode derivatives in torch")


class _Batch(_Eager):
    """The gradients come with the value, in one pass."""

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _ops.batch_information(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _remember(ctx, inputs, *output[1:])

    @staticmethod
    def backward(ctx: Any, factors: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        mask, values, *gradients = ctx.saved_tensors
        *call, has_mask, has_values = ctx.call
        needed = ctx.needs_input_grad[1:3]
        if needed[0] > has_mask or needed[1] > has_values:  # vmap hides that a tensor needs one
            arguments = ctx.key, mask.detach(), values.detach(), *call, *needed
            gradients = _ops.batch_information(*arguments)[1:]
        by_mask, by_values = (
            _scaled(gradient, factors, mask, values) if need else None
            for gradient, need in zip(gradients, needed, strict=True)
        )
        return None, by_mask, by_values, *[None] * len(ctx.call)


class _Mutual(_Eager):
    """The value has a quicker kernel of its own, so the gradient waits until it is asked for."""

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _ops.mutual_information(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _remember(ctx, inputs)

    @staticmethod
    def backward(ctx: Any, factors: Tensor) -> tuple[Tensor | None, ...]:
        targets, values = ctx.saved_tensors
        if ctx.needs_input_grad[1]:
            refusals.refuse("a gradient in targets")
        gradient = _ops._mutual_gradient(ctx.key, targets, values.detach(), *ctx.call)
        return None, None, _scaled(gradient, factors, values), *[None] * len(ctx.call)


_define(
    "batch_information",
    f"(SymInt particles, Tensor mask, Tensor values, {_CALL}, bool by_mask, bool by_values)"
    " -> (Tensor, Tensor, Tensor)",
    batch.evaluate,
    _fake_batch,
)
_MUTUAL = f"(SymInt particles, Tensor targets, Tensor values, {_CALL}) -> Tensor"
_define("mutual_information", _MUTUAL, estimates.targeted_information, _fake_mutual)
_define("_mutual_gradient", _MUTUAL, _mutual_gradient, _fake_mutual_gradient)
for _name, _rules in [("batch_information", _Batch), ("mutual_information", _Mutual)]:
    torch.library.register_autograd(
        f"mfcd::{_name}", _rules.backward, setup_context=_rules.setup_context
    )

"""Softmax as autograd functions and as registered operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from onstream import _native

Backward = Callable[[Tensor, Tensor, int, bool, torch.dtype | None], Tensor]


@torch.library.custom_op("onstream::softmax", mutates_args=(), device_types=("cpu", "cuda"))
def _forward_op(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    return _native.forward(x, dim, log, dtype)


@torch.library.custom_op(
    "onstream::softmax_backward", mutates_args=(), device_types=("cpu", "cuda")
)
def _backward_op(y: Tensor, dy: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    return _native.backward(y, dy, dim, log, dtype)


@_forward_op.register_fake
def _forward_shape(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    rank = max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise IndexError(f"axis {dim} is not in -{rank}..={rank - 1}")
    return x.new_empty(x.shape, dtype=dtype)


@_backward_op.register_fake
def _backward_shape(
    y: Tensor, dy: Tensor, dim: int, log: bool, dtype: torch.dtype | None
) -> Tensor:
    return y.new_empty(y.shape, dtype=dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.dim, ctx.log, _ = inputs
    ctx.dtype = x.dtype
    ctx.save_for_backward(output)


def _formula(y: Tensor, dy: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    """The backward pass in PyTorch's own operators, which can be differentiated again."""
    total = (dy if log else dy * y).sum(dim, keepdim=True)
    return (dy - y.exp() * total if log else y * (dy - total)).to(dtype)


def _gradients(ctx: Any, dy: Tensor, kernel: Backward) -> tuple[Tensor, None, None, None]:
    (y,) = ctx.saved_tensors
    backward = _formula if torch.is_grad_enabled() else kernel
    return backward(y, dy, ctx.dim, ctx.log, ctx.dtype), None, None, None


_forward_op.register_autograd(
    lambda ctx, dy: _gradients(ctx, dy, _backward_op), setup_context=_remember
)


def traced_softmax(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    """Through the dispatcher, where torch.compile, export and tensor subclasses can see it."""
    y: Tensor = torch.ops.onstream.softmax(x, dim, log, dtype)
    return y


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
        y = _native.forward(x, dim, log, dtype)
        _remember(ctx, (x, dim, log, dtype), y)
        return y

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None, None]:
        (dy,) = grad_outputs
        # A batched or otherwise wrapped gradient has no memory to borrow.
        return _gradients(ctx, dy, _native.backward if torch._C._has_storage(dy) else _formula)


class _Transformable(torch.autograd.Function):
    """For `torch.func` and forward-mode differentiation, whose form of `apply` is slower."""

    @staticmethod
    def forward(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
        return traced_softmax(x, dim, log, dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _remember(ctx, inputs, output)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None, None]:
        return _gradients(ctx, grad_outputs[0], _formula)

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        tangent = grad_inputs[0].to(y.dtype)
        centred = tangent - (tangent * (y.exp() if ctx.log else y)).sum(ctx.dim, keepdim=True)
        result: Tensor = centred if ctx.log else y * centred
        return result

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        x, dim, log, dtype = args
        batched = x.movedim(in_dims[0], 0)
        lines = batched if batched.dim() > 1 else batched.unsqueeze(1)
        y = Softmax.transformable(lines, dim + 1 if dim >= 0 else dim, log, dtype)
        return y.view(batched.shape), 0


class Softmax:
    """The two autograd functions' `apply`, with their types."""

    eager: Callable[[Tensor, int, bool, torch.dtype | None], Tensor] = _Eager.apply
    transformable: Callable[[Tensor, int, bool, torch.dtype | None], Tensor] = _Transformable.apply

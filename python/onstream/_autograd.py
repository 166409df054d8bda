"""Softmax as autograd functions and as registered operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from onstream import _native

Options = tuple[int, bool, torch.dtype | None]
Forward = Callable[[Tensor, int, bool, torch.dtype | None], Tensor]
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
    x, dim, log, _ = inputs
    ctx.options = dim, log, x.dtype
    ctx.save_for_backward(output)


def _formula(y: Tensor, dy: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    """The backward pass in PyTorch's own operators, which can be differentiated again."""
    total = (dy if log else dy * y).sum(dim, keepdim=True)
    return (dy - y.exp() * total if log else y * (dy - total)).to(dtype)


def _gradient(ctx: Any, dy: Tensor, kernel: Backward) -> Tensor:
    (y,) = ctx.saved_tensors
    backward = _formula if torch.is_grad_enabled() else kernel
    return backward(y, dy, *ctx.options)


_forward_op.register_autograd(
    lambda ctx, dy: (_gradient(ctx, dy, _backward_op), None, None, None), setup_context=_remember
)


def traced_softmax(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    """Through the dispatcher, where torch.compile, export and tensor subclasses can see it."""
    y: Tensor = torch.ops.onstream.softmax(x, dim, log, dtype)
    return y


class _Eager(torch.autograd.Function):
    """Takes its options as one argument, since autograd spends time on each."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, options: Options) -> Tensor:
        dim, log, dtype = options
        y = _native.forward(x, dim, log, dtype)
        _remember(ctx, (x, dim, log, dtype), y)
        return y

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None]:
        (dy,) = grad_outputs
        # A batched or otherwise wrapped gradient has no memory to borrow.
        kernel = _native.backward if torch._C._has_storage(dy) else _formula
        return _gradient(ctx, dy, kernel), None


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
        return _gradient(ctx, grad_outputs[0], _formula), None, None, None

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        dim, log, _ = ctx.options
        tangent = grad_inputs[0].to(y.dtype)
        centred = tangent - (tangent * (y.exp() if log else y)).sum(dim, keepdim=True)
        result: Tensor = centred if log else y * centred
        return result

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        x, dim, log, dtype = args
        batched = x.movedim(in_dims[0], 0)
        lines = batched if batched.dim() > 1 else batched.unsqueeze(1)
        y = transformable_softmax(lines, dim + 1 if dim >= 0 else dim, log, dtype)
        return y.view(batched.shape), 0


# The `apply` beneath `Function.apply`, whose own work is all for `torch.func`.
recorded_softmax: Callable[[Tensor, Options], Tensor] = super(torch.autograd.Function, _Eager).apply
transformable_softmax: Forward = _Transformable.apply

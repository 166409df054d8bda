"""Softmax for PyTorch at the GPU's memory limit, on PyTorch's current stream."""

import torch
from torch import Tensor

from onstream import _native
from onstream._autograd import recorded_softmax, traced_softmax, transformable_softmax
from onstream._native import KernelPanic

__all__ = ["KernelPanic", "log_softmax", "softmax"]

_PLAIN = (Tensor, torch.nn.Parameter)
_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32, torch.float64)

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_is_any_autocast_enabled = torch._C._is_any_autocast_enabled
_are_transforms_active = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_tracing = torch._C._is_tracing
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead
_forward_ad = torch.autograd.forward_ad


def softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.softmax`: `exp(input) / exp(input).sum(dim)`, after a cast to `dtype`."""
    return _run(input, dim, False, dtype)


def log_softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.log_softmax`: the logarithm of `softmax`, without its underflow."""
    return _run(input, dim, True, dtype)


def _run(x: Tensor, dim: int, log: bool, dtype: torch.dtype | None) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a torch.Tensor, not {type(x).__name__}")
    if dtype is not None:
        if dtype not in _FLOATS:
            raise TypeError(f"softmax gives float16, bfloat16, float32 or float64, not {dtype}")
        # The kernels themselves widen 16-bit inputs.
        if not (dtype is torch.float32 and x.dtype in _HALVES):
            x = x.to(dtype)
    elif (
        _is_any_autocast_enabled()
        and x.is_cuda
        and x.dtype in _HALVES
        and torch.is_autocast_enabled("cuda")
    ):
        dtype = torch.float32

    # A registered operator costs several microseconds, so it is only for those who watch calls.
    if _is_dynamo_compiling():
        return traced_softmax(x, dim, log, dtype)
    if _are_transforms_active() or _forward_ad._current_level >= 0:
        if torch.compiler.is_compiling():
            return traced_softmax(x, dim, log, dtype)
        return transformable_softmax(x, dim, log, dtype)
    if type(x) not in _PLAIN or _dispatch_modes() or _is_tracing() or x.is_meta:
        return traced_softmax(x, dim, log, dtype)
    if x.requires_grad and torch.is_grad_enabled():
        # A tensor that outlived a `torch.func` transform is still in that transform's wrapper.
        return recorded_softmax(_unwrap_if_dead(x), (dim, log, dtype))
    return _native.forward(x, dim, log, dtype)

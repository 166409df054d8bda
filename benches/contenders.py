"""Softmax by us and by each peer, behind one signature."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from onstream import _native


@dataclass(frozen=True)
class Case:
    """A softmax over the middle axis of `shape`."""

    family: str
    dtype: torch.dtype
    shape: tuple[int, int, int]
    backward: bool
    log: bool = False


# Forward it takes x twice, and backward y and dy. Tensors whose last size is 1 have two axes.
Call = Callable[[Tensor, Tensor], Tensor]


def ours(case: Case) -> Call:
    if case.backward:
        return lambda y, dy: _native.backward(y, dy, 1, case.log, None)
    return lambda x, _: _native.forward(x, 1, case.log, None)


def elementwise(case: Case) -> Call:
    return torch.add if case.backward else lambda x, _: torch.neg(x)


def pytorch(case: Case) -> Call:
    if case.backward:
        backward = torch._log_softmax_backward_data if case.log else torch._softmax_backward_data
        return lambda y, dy: backward(dy, y, 1, case.dtype)
    forward = torch.log_softmax if case.log else torch.softmax
    return lambda x, _: forward(x, 1)


def compiled(case: Case) -> Call:
    torch.compiler.reset()
    return torch.compile(pytorch(case), dynamic=False)


def triton(case: Case) -> Call | None:
    if case.shape[2] > 1 or case.shape[1] > 65536 or case.log:
        return None
    import triton_softmax

    return functools.partial(triton_softmax.run, backward=case.backward)


@functools.cache
def _cudnn() -> tuple[Any, ctypes.c_void_p]:
    library, handle = ctypes.CDLL("libcudnn.so.9"), ctypes.c_void_p()
    _succeed(library.cudnnCreate(ctypes.byref(handle)))
    return library, handle


def _succeed(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"cuDNN failed with status {status}")


def cudnn(case: Case) -> Call:
    library, handle = _cudnn()
    layout = ctypes.c_void_p()
    dtype = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 9}[case.dtype]
    _succeed(library.cudnnCreateTensorDescriptor(ctypes.byref(layout)))
    _succeed(library.cudnnSetTensor4dDescriptor(layout, 0, dtype, *case.shape, 1))
    function = library.cudnnSoftmaxBackward if case.backward else library.cudnnSoftmaxForward
    algorithm, by_channel = (2 if case.log else 1), 1
    one, zero = ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))

    def call(first: Tensor, second: Tensor) -> Tensor:
        result = torch.empty_like(first)
        a, b, c = ((layout, ctypes.c_void_p(t.data_ptr())) for t in (first, second, result))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _succeed(library.cudnnSetStream(handle, stream))
        inputs = a + b if case.backward else a
        _succeed(function(handle, algorithm, by_channel, one, *inputs, zero, *c))
        return result

    return call


PEERS: dict[str, Callable[[Case], Call | None]] = {
    "pytorch": pytorch,
    "compile": compiled,
    "cudnn": cudnn,
    "triton": triton,
}

"""A Triton peer that keeps whole rows in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit  # type: ignore[untyped-decorator]
def _kernel(
    first: tl.tensor,
    second: tl.tensor,
    result: tl.tensor,
    rows: int,
    width: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, WIDTH)[None, :]
    at, inside = row * width + column, (row < rows) & (column < width)
    if BACKWARD:
        y = tl.load(first + at, inside, 0.0).to(tl.float32)
        dy = tl.load(second + at, inside, 0.0).to(tl.float32)
        tl.store(result + at, y * (dy - tl.sum(y * dy, 1)[:, None]), inside)
    else:
        x = tl.load(first + at, inside, -float("inf")).to(tl.float32)
        exps = tl.exp(x - tl.max(x, 1)[:, None])
        tl.store(result + at, exps / tl.sum(exps, 1)[:, None], inside)


def run(first: Tensor, second: Tensor, backward: bool) -> Tensor:
    rows, width = first.shape
    result, padded = torch.empty_like(first), triton.next_power_of_2(width)
    together = max(1, 2048 // padded)
    warps = min(32, max(4, padded // 1024))
    _kernel[(triton.cdiv(rows, together),)](
        first, second, result, rows, width, together, padded, backward, num_warps=warps
    )
    return result

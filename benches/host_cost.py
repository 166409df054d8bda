"""The host's cost of one small softmax from Python, beside `torch.softmax`."""

import statistics
import time
from collections.abc import Callable

import torch

import onstream
from onstream import _native

CALLS = 200


def main() -> None:
    x = torch.randn(8, 128, device="cuda")
    leaf = x.clone().requires_grad_()
    contenders: dict[str, Callable[[], object]] = {
        "torch.softmax": lambda: torch.softmax(x, -1),
        "onstream.softmax": lambda: onstream.softmax(x, -1),
        "onstream, its Rust part": lambda: _native.forward(x, -1, False, None),
        "torch, forward with autograd": lambda: torch.softmax(leaf, -1),
        "onstream, forward with autograd": lambda: onstream.softmax(leaf, -1),
        "torch, forward and backward": lambda: torch.autograd.grad(
            torch.softmax(leaf, -1), leaf, x
        ),
        "onstream, forward and backward": lambda: torch.autograd.grad(
            onstream.softmax(leaf, -1), leaf, x
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(30):
        for name, call in contenders.items():
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            times[name].append((time.perf_counter() - start) / CALLS * 1e6)
            torch.cuda.synchronize()
    for name, each in times.items():
        print(f"{name:34}{statistics.median(each):7.2f} us")


if __name__ == "__main__":
    main()

"""Times softmax beside its floor and its peers, on the same data in one run.

Each figure is device time for a call: the median of 9 replays of a CUDA graph that rotates over
200 MB of random inputs and their outputs, or for a small random shape over 256 sets of them.
"""

import argparse
import csv
import math
import multiprocessing
import random
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import contenders
import torch
from contenders import Call, Case
from torch import Tensor

ROTATION_BYTES = 200e6
# The best rate that any forward kernel has reached on an H100, in bytes a microsecond.
FLOOR_RATE = 3.0e6
ELEMENTS = 1 << 26

FAMILIES = {
    "warp": [(ELEMENTS // width, width, 1) for width in (8, 32, 128, 512, 1024, 2048)],
    "odd": [(ELEMENTS // width, width, 1) for width in (10, 77, 197, 1023, 4097, 50257)],
    "long": [(ELEMENTS // width, width, 1) for width in (4096, 8192, 32768, 131072, 262144)],
    "few": [(1, 131072, 1), (8, 151936, 1), (64, 32000, 1), (1, 4194304, 1)],
    "inner": [(16, 21, 262144), (4096, 4096, 4), (1, 8192, 8192)],
}


@dataclass
class Result:
    case: Case
    floor: float
    ours: float
    peers: dict[str, float]

    def is_behind(self) -> bool:
        best = min(self.peers.values())
        return self.ours > best + max(0.03 * best, 0.3)


def standard_cases() -> list[Case]:
    return [
        Case(family, dtype, shape, backward)
        for backward in (False, True)
        for dtype in (torch.float32, torch.bfloat16)
        for family, shapes in FAMILIES.items()
        for shape in shapes
    ]


def random_cases(count: int, seed: int) -> list[Case]:
    """Sizes are uniform in their logarithms, and half are rounded to multiples of 8."""
    draw, cases = random.Random(seed), list[Case]()

    def size(most: float) -> int:
        value = int(most ** draw.random())
        return value - value % 8 if value >= 8 and draw.random() < 0.5 else value

    for _ in range(count):
        elements = 10 ** draw.uniform(4, 8)
        length = size(min(1 << 20, elements))
        inner = 1 if draw.random() < 0.5 else size(elements / length)
        shape = (max(1, int(elements / length / inner)), length, inner)
        dtype = draw.choice([torch.float32, torch.bfloat16, torch.float16])
        log = draw.random() < 0.3
        cases += [Case("random", dtype, shape, backward, log) for backward in (False, True)]
    return cases


def inputs(case: Case, most_sets: int) -> list[tuple[Tensor, Tensor]]:
    shape = case.shape if case.shape[2] > 1 else case.shape[:2]
    size = math.prod(shape) * case.dtype.itemsize * (2 if case.backward else 1)

    def draw() -> tuple[Tensor, Tensor]:
        x = torch.randn(shape, dtype=case.dtype, device="cuda")
        if not case.backward:
            return x, x
        return contenders.ours(Case("", case.dtype, case.shape, False, case.log))(x, x), x

    return [draw() for _ in range(min(most_sets, math.ceil(ROTATION_BYTES / size)))]


def device_time(call: Call, sets: list[tuple[Tensor, Tensor]]) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(10)]  # type: ignore[no-untyped-call]
    for event in events[:2]:
        call(*sets[0])
        event.record()
    events[1].synchronize()
    # A peer that takes milliseconds is timed well enough by fewer calls.
    affordable = max(1, int(4 / events[0].elapsed_time(events[1])))
    calls = max(len(sets), 8) if affordable >= 64 else min(affordable, max(len(sets), 8))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=POOL[0])
    # Outputs rotate too; one that every call reused would stay in the cache.
    outputs = [call(*sets[index % len(sets)]) for index in range(calls)]
    graph.capture_end()
    del outputs
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    POOL[:] = [graph.pool(), graph]
    times = [start.elapsed_time(end) for start, end in zip(events, events[1:], strict=False)]
    return float(statistics.median(times)) * 1e3 / calls


# The last graph's memory pool and that graph, so that the next reuses its outputs' memory.
POOL: list[Any] = [None]


def measure(case: Case, peers: list[str]) -> Result:
    sets = inputs(case, 256 if case.family == "random" else 1024)
    ours, times = contenders.ours(case), dict[str, float]()
    found = ours(*sets[0]).float()
    for name in peers:
        if (call := contenders.PEERS[name](case)) is not None:
            times[name] = device_time(call, sets)
    expected = contenders.pytorch(Case("", torch.float32, case.shape, case.backward, case.log))(
        *(tensor.float() for tensor in sets[0])
    )
    expected = expected.to(case.dtype).float()
    if not (found - expected).norm() <= 1e-2 * expected.norm():
        raise AssertionError(f"our result for {case} is wrong")
    if case.backward or case.family in ("few", "random"):
        floor = device_time(contenders.elementwise(case), sets)
    else:
        floor = 2 * sets[0][0].nbytes / FLOOR_RATE
    return Result(case, floor, device_time(ours, sets), times)


def precompile(case: Case) -> None:
    """Fills the compilers' caches, which takes far longer than the timing."""
    data = inputs(case, 1)[0]
    for call in filter(None, (contenders.compiled(case), contenders.triton(case))):
        call(*data)
    del data
    torch.cuda.empty_cache()


def summarise(results: list[Result], peers: list[str]) -> None:
    mean = statistics.geometric_mean
    for backward in (False, True):
        some = [result for result in results if result.case.backward == backward]
        print(f"{'backward' if backward else 'forward'}: geometric mean of time over floor")
        for family in [*dict.fromkeys(result.case.family for result in some), "all"]:
            rows = [result for result in some if family in ("all", result.case.family)]
            columns = {"onstream": [row.ours / row.floor for row in rows]}
            for name in peers:
                columns[name] = [row.peers[name] / row.floor for row in rows if name in row.peers]
            columns["best peer"] = [min(row.peers.values()) / row.floor for row in rows]
            figures = (f"{name} {mean(ratios):.3f}" for name, ratios in columns.items() if ratios)
            print(f"  {family:7}", *figures, sep="  ")
    behind = [result for result in results if result.is_behind()]
    print(f"behind the best peer by over 3% and 0.3 us: {len(behind)} of {len(results)}")
    for result in sorted(behind, key=lambda row: min(row.peers.values()) / row.ours)[:40]:
        best = min(result.peers, key=result.peers.__getitem__)
        print(" ", *describe(result.case), f"{result.ours:.2f}, {best} {result.peers[best]:.2f}")


def describe(case: Case) -> list[str]:
    function = ("log_" if case.log else "") + ("backward" if case.backward else "forward")
    dtype, shape = str(case.dtype).removeprefix("torch."), "x".join(map(str, case.shape))
    return [case.family, dtype, shape, function]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, metavar="N", help="N random shapes instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="+", choices=contenders.PEERS)
    parser.add_argument("--csv", default="softmax.csv", help="where to write every figure")
    options = parser.parse_args()
    cases = random_cases(options.random, options.seed) if options.random else standard_cases()
    peers = options.peers or (["pytorch", "cudnn"] if options.random else list(contenders.PEERS))
    if "compile" in peers:
        # Each worker holds a CUDA context, so there cannot be one for each core of a large host.
        with ProcessPoolExecutor(12, multiprocessing.get_context("spawn")) as workers:
            list(workers.map(precompile, cases))

    print(torch.cuda.get_device_name(), "with torch", torch.__version__, file=sys.stderr)
    results = []
    with open(options.csv, "w", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["family", "dtype", "shape", "function", "floor", "onstream", *peers])
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for case in cases:
                results.append(row := measure(case, peers))
                times = [row.floor, row.ours, *map(row.peers.get, peers)]
                table.writerow(describe(case) + [f"{time:.2f}" if time else "" for time in times])
    summarise(results, peers)


if __name__ == "__main__":
    main()

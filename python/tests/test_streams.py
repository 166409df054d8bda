"""Our kernels follow PyTorch's streams and graphs, and so do an extension's."""

import json
import subprocess
import sys

import embedding
import pytest
import torch
from torch.testing import assert_close

import onstream

# About a third of a second.
STALL_CYCLES = 600_000_000


@pytest.mark.gpu
def test_both_passes_run_on_the_current_stream_alone(tmp_path):
    source, dy = torch.randn(2, 64, 1000, device="cuda")
    x, stream = torch.zeros_like(source), torch.cuda.Stream()

    def step():
        leaf = x.copy_(source).detach().requires_grad_()
        y = onstream.softmax(leaf, -1)
        return y, torch.autograd.grad(y, leaf, dy)[0]

    step()
    x.zero_()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(STALL_CYCLES)
            y, dx = step()
            assert not stream.query()
        stream.synchronize()
    expected = torch.softmax(source, -1)
    assert_close((y, dx), (expected, torch._softmax_backward_data(dy, expected, 1, dy.dtype)))

    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    assert sum(event["name"].startswith("onstream_softmax") for event in kernels) == 2
    assert len(kernels) > 2 and len({event["args"]["stream"] for event in kernels}) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(32, 100), (4, 200_000), (1, 1 << 22)])
def test_f2_capture_in_torchs_graph(shape):
    x, graph = torch.zeros(shape, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = onstream.log_softmax(x, -1)
    for _ in range(3):
        other = onstream.softmax(x.normal_(), -1)
        graph.replay()
        assert_close((y, other), (torch.log_softmax(x, -1), torch.softmax(x, -1)))


@pytest.mark.parametrize("side_stream", [False, True])
def test_an_extension_borrows_tensors_that_are_then_freed(device, side_stream):
    table, indices = torch.randn(50, 300, device=device), torch.randint(50, (70,), device=device)
    embedding.lookup(table, indices)
    if device == "cuda":
        torch.cuda._sleep(STALL_CYCLES)
    found = embedding.lookup(2 * table, indices, side_stream)
    torch.full_like(table, torch.nan)
    assert_close(found + 1, 2 * table[indices] + 1)


def test_an_extension_refuses_wrong_tensors(device):
    table, indices = torch.randn(5, 3, device=device), torch.zeros(2, device=device).long()
    with pytest.raises(TypeError, match=r"torch\.int64, not of torch\.int32"):
        embedding.lookup(table, indices.int())
    with pytest.raises(ValueError, match="contiguous"):
        embedding.lookup(table.T, indices)
    if device == "cuda":
        with pytest.raises(ValueError, match="on cuda:0, not on cpu:0"):
            embedding.lookup(table, indices.cpu())


PANIC = """
import embedding, pytest, sys, torch
table, bad = torch.ones(5, 3, device=sys.argv[1]), torch.tensor([5], device=sys.argv[1])
if table.is_cuda:
    y = embedding.lookup(table, bad)
    with pytest.raises(RuntimeError, match="CUDA error"):
        y.cpu()
with pytest.raises(RuntimeError, match=r"`lookup` failed at .*lib.rs:14.*no such row") as caught:
    embedding.lookup(table, bad)
assert caught.typename == "KernelPanic"
"""


def test_f4_a_panic_is_an_exception_with_its_line(device):
    subprocess.run([sys.executable, "-c", PANIC, device], check=True)

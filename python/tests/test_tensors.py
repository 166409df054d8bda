"""Tensors are read and made alike through PyTorch's shortcuts and through its Python methods."""

import subprocess
import sys

import embedding
import pytest
import torch
from torch.testing import assert_close

import onstream


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize("shape", [(), (3,), (2, 1, 3), (2, 0, 3), (2,) * 8])
def test_an_output_is_an_ordinary_tensor(device, kind, shape):
    x = torch.randn(shape, device=device)
    y = onstream._native.forward(x.as_subclass(kind), 0, False, None)
    assert type(y) is kind and not y.is_inference()
    assert_close(y.as_subclass(torch.Tensor), torch.softmax(x, 0), check_stride=True)
    assert y.resize_(1000).fill_(1).sum() == 1000
    with torch.inference_mode():
        assert onstream.softmax(x, 0).is_inference()


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_contiguous_means_what_it_does_in_pytorch(device, kind):
    memory, indices = torch.randn(40, device=device), torch.zeros(1, device=device).long()
    for shape in [(1, 1), (1, 3), (3, 1), (3, 3), (0, 3)]:
        for strides in [(3, 1), (1, 3), (1, 1), (0, 1), (7, 1), (1, 7), (6, 2)]:
            table, rows = memory.as_strided(shape, strides, 5), indices[: shape[0]]
            if table.is_contiguous():
                assert embedding.lookup(table.as_subclass(kind), rows).equal(table[rows])
            else:
                with pytest.raises(ValueError, match="contiguous"):
                    embedding.lookup(table.as_subclass(kind), rows)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "uint16", "bool", "float64"])
def test_a_wrong_dtype_is_named(device, dtype):
    indices = torch.empty(1, device=device, dtype=getattr(torch, dtype))
    with pytest.raises(TypeError, match=rf"torch\.{dtype}\b"):
        embedding.lookup(torch.ones(1, 1, device=device), indices)


def test_what_cannot_be_read_or_made_is_an_error(device):
    table, indices = torch.ones(2, 2, device=device), torch.zeros(8, device=device).long()
    with pytest.raises(TypeError, match="not list"):
        embedding.lookup([1.0], indices)
    with pytest.raises(RuntimeError, match="storage"):
        embedding.lookup(table.to_sparse(), indices)
    with pytest.raises(RuntimeError, match="overflow"):
        embedding.lookup(table.new_empty(0, 1 << 62), indices)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_output_is_on_the_inputs_gpu_and_not_the_current_one():
    x = torch.randn(4, 9, device="cuda:1")
    assert_close(onstream.softmax(x, 1), torch.softmax(x, 1))


WITHOUT_SHORTCUTS = """
import sys, torch, onstream
torch.Tensor.__dlpack_c_exchange_api__ = None
del torch._C._dynamo.guards._empty_strided_cuda
x = torch.randn(4, 9, device=sys.argv[1])
for x in x, x.T, torch._neg_view(x):
    assert onstream.softmax(x, 1).allclose(torch.softmax(x, 1))
"""


def test_a_pytorch_without_the_shortcuts(device):
    subprocess.run([sys.executable, "-c", WITHOUT_SHORTCUTS, device], check=True)

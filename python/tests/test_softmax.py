"""`onstream.softmax` stands in for `torch.softmax`."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import onstream

PAIRS = [(onstream.softmax, torch.softmax), (onstream.log_softmax, torch.log_softmax)]
each_function = pytest.mark.parametrize(("ours", "theirs"), PAIRS)
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def both_passes(function, x, dy, *arguments):
    x = x.detach().requires_grad_()
    y = function(x, *arguments)
    return y.detach(), torch.autograd.grad(y, x, dy.to(y.dtype))[0]


@each_function
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_axis_and_layout(device, ours, theirs, dtype):
    base = torch.randn(6, 40, 9, device=device, dtype=dtype)
    views = [base, base.transpose(0, 2), base[:, ::3], base[1:], base[0, 0, 0], base[:, :0]]
    for x in [*views, base[:1].expand(3, 40, 9), torch._neg_view(base)]:
        for dim in range(-max(x.dim(), 1), max(x.dim(), 1)):
            dy = torch.randn_like(x)
            assert_close(both_passes(ours, x, dy, dim), both_passes(theirs, x, dy, dim))


@each_function
@pytest.mark.parametrize("source", [*FLOATS, torch.int32])
@pytest.mark.parametrize("target", FLOATS)
def test_dtype_argument(device, ours, theirs, source, target):
    x = (3 * torch.randn(5, 33, device=device)).to(source)
    # In float64, since PyTorch's own 16-bit log_softmax rounds its sum on the CPU.
    assert_close(ours(x, 1, dtype=target), theirs(x.to(target).double(), 1).to(target))
    if source.is_floating_point:
        assert both_passes(ours, x, x, 1, target)[1].dtype == source


@each_function
def test_first_and_second_gradients(device, ours, theirs):
    x = torch.randn(3, 5, 2, device=device, dtype=torch.float64, requires_grad=True)
    checks = {"check_forward_ad": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(lambda x: ours(x, 1), x, **checks)
    assert torch.autograd.gradgradcheck(lambda x: ours(x, 1), x)
    for transform in (torch.func.vmap, torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(lambda x: ours(x, 0))(x), transform(lambda x: theirs(x, 0))(x))


@pytest.mark.parametrize("log", [False, True])
def test_opcheck(device, log):
    x = torch.randn(4, 7, 3, device=device, requires_grad=True)
    torch.library.opcheck(torch.ops.onstream.softmax.default, (x, 1, log, None))
    plain = x.detach().transpose(0, 2)
    torch.library.opcheck(torch.ops.onstream.softmax_backward.default, (plain, plain, 1, log, None))


def test_compiles_without_a_graph_break(device):
    def model(x, dim, function=onstream.softmax):
        return function(2 * x, dim).square()

    compiled = torch.compile(model, fullgraph=True)
    x, dy = torch.randn(2, 8, 50, device=device)
    assert_close(both_passes(compiled, x, dy, 1), both_passes(model, x, dy, 1, torch.softmax))


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(model, x):
    return str(torch.export.export(model, (x,), strict=False).graph)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracers_see_the_operator(device):
    x = torch.randn(3, 4, device=device)
    of_input = Model(lambda input: onstream.softmax(input, 0))
    of_constant = Model(lambda input: input + onstream.softmax(x, 0))
    for model in of_input, of_constant:
        assert "onstream.softmax" in exported(model, x + 1)
    assert "onstream.softmax" in str(make_fx(of_input)(x).graph)
    assert "onstream::softmax" in str(torch.jit.trace(of_input, x).graph)


@pytest.mark.skipif(torch.__version__ < "2.11", reason="older PyTorch may not export vmap")
def test_export_sees_the_operator_under_a_transform(device):
    model = Model(torch.func.vmap(lambda x: onstream.softmax(x, 0)))
    assert "onstream.softmax" in exported(model, torch.randn(3, 4, device=device))


def test_a_tensor_that_outlived_its_transform(device):
    x, escaped = torch.randn(5, device=device, requires_grad=True), []
    torch.func.grad(lambda x: escaped.append(x) or x.sum())(x)
    assert_close(onstream.softmax(escaped[0], 0), torch.softmax(x, 0))


@each_function
def test_autocast(device, ours, theirs):
    x = torch.randn(4, 20, device=device, dtype=torch.bfloat16)
    with torch.autocast(device, dtype=torch.bfloat16):
        assert_close(ours(x, -1), theirs(x, -1))


def test_parameters_and_meta_tensors():
    weight = torch.nn.Parameter(torch.randn(3, 4))
    assert_close(onstream.softmax(weight, 0), torch.softmax(weight, 0))
    assert onstream.softmax(torch.empty(3, 4, device="meta"), 1).shape == (3, 4)


def test_errors_name_their_cause(device):
    x = torch.zeros(2, 3, device=device)
    for error, words, call in [
        (TypeError, "torch.int64", lambda: onstream.softmax(x.long(), 0)),
        (TypeError, "torch.complex64", lambda: onstream.softmax(x.cfloat(), 0)),
        (TypeError, "torch.int32", lambda: onstream.softmax(x, 0, torch.int32)),
        (TypeError, "not list", lambda: onstream.softmax([1.0], 0)),
        (IndexError, "axis 2", lambda: onstream.softmax(x, 2)),
        (IndexError, "axis -3", lambda: onstream.log_softmax(x, -3)),
        (ValueError, "not on meta", lambda: onstream._native.forward(x.to("meta"), 0, False, None)),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.gpu
@each_function
@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_error_is_at_most_twice_pytorchs(ours, theirs, dtype):
    for shape in [(4096, 10), (512, 1024), (64, 50257), (2, 1 << 21), (8, 300, 512)]:
        x, dy = (3 * torch.randn(2, *shape, device="cuda")).to(dtype)
        exact = both_passes(theirs, x.double(), dy.double(), 1)
        results = zip(
            exact, both_passes(ours, x, dy, 1), both_passes(theirs, x, dy, 1), strict=True
        )
        for truth, mine, peer in results:
            assert (mine - truth).norm() <= 2 * (peer - truth).norm(), shape


def test_a_transformer_trains_as_with_torchs_softmax(device):
    def losses(softmax, log_softmax):
        torch.manual_seed(1)
        sizes = [(16, 32), (32, 96), (32, 64), (64, 32), (32, 16)]
        weights = [(torch.randn(size, device=device) / 6).requires_grad_() for size in sizes]
        embed, project, up, down, unembed = weights
        optimiser, history = torch.optim.Adam(weights, 3e-3), []
        mask = torch.full((12, 12), -torch.inf, device=device).triu(1)
        for _ in range(100):
            tokens = (
                torch.randint(16, (8, 1), device=device) + torch.arange(13, device=device)
            ) % 16
            h = embed[tokens[:, :-1]]
            q, k, v = (h @ project).chunk(3, -1)
            h = h + softmax(q @ k.mT / 32**0.5 + mask, -1) @ v
            h = h + torch.nn.functional.gelu(h @ up) @ down
            loss = -log_softmax(h @ unembed, -1).gather(-1, tokens[:, 1:, None]).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            history.append(loss.item())
        return torch.tensor(history)

    ours = losses(onstream.softmax, onstream.log_softmax)
    assert ours[-1] < ours[0] / 10
    assert_close(ours, losses(torch.softmax, torch.log_softmax), rtol=1e-3, atol=1e-5)

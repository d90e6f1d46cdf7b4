"""What a program can observe besides values: memory, changes in place, errors and random numbers."""

import copy

import pytest
import torch
from eager import assert_as_in_eager, asserts_small, compile
from torch import nn
from torch._higher_order_ops import scan
from torch.nn import functional


def test_results_share_memory_as_in_eager():
    def function(x):
        y = x + 1
        return x[1], y, y.t()[1:], y.clone(), x + 1, (x * 2)[:, ::2], x.sum(0).expand(4, -1), x.t() * 3

    compiled = compile(function, dynamic=True)
    for rows, start in ((3, 2), (5, 4)):
        observed = []
        for each in (function, compiled):
            results = each(x := torch.arange(60.0)[start : start + rows * 6].view(rows, 6))
            for number, y in enumerate(results[:3]):
                y.add_(10**number)
            observed.append([(y.tolist(), y.stride(), y.storage_offset()) for y in (x, *results)])
        assert observed[0] == observed[1]


def test_inputs_that_shared_memory_once_need_not_again():
    def function(a, b):
        return a + b.as_strided((3,), (1,))

    compiled, x = compile(function), torch.arange(8.0)
    for inputs in ((x[:3], x[2:5]), (torch.randn(3), torch.randn(3))):
        assert_as_in_eager(compiled, function, *inputs)


def test_a_change_of_grad_mode_lasts():
    def function(x):
        torch.set_grad_enabled(False)
        return x * 2

    with torch.enable_grad():
        assert not compile(function)(torch.ones(2, requires_grad=True)).requires_grad
        assert not torch.is_grad_enabled()


def test_as_strided_reads_pytorchs_memory():
    def function(x):
        return (
            x.as_strided((2, 2), (1, 3)) + 0,
            x[1].as_strided((3,), (2,), 1) + 0,
            (x * 2).as_strided((2,), (3,), 1) + 0,
        )

    compiled = compile(function)
    for start in (0, 5):
        assert_as_in_eager(compiled, function, torch.arange(20.0)[start : start + 6].view(2, 3).t())


def test_inputs_and_buffers_change_in_place(compiles):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)
            self.register_buffer("rows", torch.zeros(6, 4))

        def forward(self, x, alias, at):
            x[1:].mul_(2)
            self.rows[at] = self.norm(alias)
            return self.rows.sum(0)

    module = Cache()
    compiled = compile(twin := copy.deepcopy(module))
    for step in range(3):
        ours, theirs, at = (x := torch.randn(3, 4)), x.clone(), torch.tensor([step, -1])
        torch.testing.assert_close((compiled(ours, ours[:2], at), ours), (module(theirs, theirs[:2], at), theirs))
    torch.testing.assert_close(twin.state_dict(), module.state_dict())
    assert len(compiles) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: functional.embedding(i, x),
        lambda x, i: x[i],
        lambda x, i: x[i[1].item()],
        lambda x, i: x[i, i + 0][:1],
        lambda x, i: x[0].index_select(0, i),
        lambda x, i: x[0].gather(0, i),
        lambda x, i: x[0].scatter(0, i, 1.0),
        lambda x, i: x.index_put((i,), x[0, 0]),
        lambda x, i: x.index_copy(0, i, x[:2]),
        lambda x, i: functional.cross_entropy(x[:2], i),
        lambda x, i: functional.one_hot(i, 4),
        lambda x, i: 7 // (i + 1),
        lambda x, i: torch.cond(i[1] > 0, lambda: x[0].gather(0, i), lambda: x[0, :2] + 1),
        asserts_small,
    ],
)
def test_errors_are_as_in_eager(function):
    compiled, x = compile(function), torch.randn(4, 4)
    for index in torch.tensor([[0, 2], [1, -1], [1, 4], [1, -5], [-1, 1]]).unbind():
        try:
            function(x, index)
        except (AssertionError, IndexError, RuntimeError) as error:
            with pytest.raises(type(error)):
                compiled(x, index)
        else:
            assert_as_in_eager(compiled, function, x, index)


def test_random_numbers_are_eagers():
    def function(x):
        torch.rand(3)
        p = x.softmax(-1)
        return [
            x + torch.randn_like(x),
            torch.rand_like(x.t()),
            torch.randint(3, 100, x.shape),
            torch.randperm(x.shape[1]),
            functional.dropout(x.t(), 0.3),
            torch.normal(x, p),
            torch.bernoulli(p),
            torch.multinomial(p, 1),
            torch.multinomial(p, 3),
            torch.multinomial(p, 3, True),
            x.clone().exponential_(2),
        ]

    compiled = compile(function, dynamic=True)
    for x in (torch.randn(3, 5), torch.randn(4, 17)):
        observed = []
        for each in (compiled, function):
            torch.manual_seed(1)
            observed.append([each(x), each(x), torch.rand(2)])
        torch.testing.assert_close(*observed)


def test_sizes_that_depend_on_data(compiles):
    def function(x):
        kept = x[x > 0]
        count = (x < 0).sum().item()
        return kept * 2, x.nonzero(), kept.shape[0] - 1, torch.arange(count), x / x.max().item()

    compiled = compile(function, dynamic=True)
    for x in (torch.randn(3, 5), torch.randn(4, 7), -torch.rand(2, 3)):
        assert_as_in_eager(compiled, function, x)
    assert len(compiles) == 1


def test_arithmetic_on_sizes_is_pythons(compiles):
    def function(x, k):
        n = x.shape[0]
        return x + -(-n // 8), x + (3 - n) % 5, x + k // 3 + k % -4, x[: n // 2] * n**-0.5, x[: int(n * 0.7)] + n / 3

    compiled = compile(function, dynamic=True)
    for n, k in ((12, 5), (13, -7), (16, 9)):
        assert_as_in_eager(compiled, function, torch.randn(n), k)
    assert len(compiles) == 1


def test_branches_and_loops(compiles):
    def function(x):
        def double(trips, y):
            return trips + 1, y * 2 + x.abs()

        return [
            torch.cond(x.sum() > 0, lambda: x[x > 0].sum() + x, lambda: x - 1),
            torch.while_loop(lambda trips, y: y.sum() < 100, double, (0, x.abs())),
            scan(lambda total, row: (total + row, total * row), x[0].clone(), x),
        ]

    compiled = compile(function, dynamic=True)
    for x in (torch.rand(3, 5), -torch.rand(4, 7), torch.full((2, 6), 20.0)):
        assert_as_in_eager(compiled, function, x)
    assert len(compiles) == 1

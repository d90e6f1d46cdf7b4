"""Holds compiled functions against eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves


def compile(function, **settings):
    return torch.compile(function, backend="pliant", **{"fullgraph": True} | settings)


def assert_as_in_eager(compiled, function, *inputs, rtol=1e-4, atol=1e-5):
    got, expected = compiled(*inputs), function(*inputs)
    torch.testing.assert_close(got, expected, rtol=rtol, atol=atol, equal_nan=True)
    assert strides(got) == strides(expected)


def strides(results):
    tensors = [x for x in tree_leaves(results) if torch.is_tensor(x)]
    return [[stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1] for x in tensors]


def input_count(model):
    return len(model.inspect()["inputs"])


def asserts_small(x, index):
    """Not in a test's file, whose assertions pytest rewrites into a form that Dynamo does not know."""
    assert (index < 3).all(), "small"
    return x + 1

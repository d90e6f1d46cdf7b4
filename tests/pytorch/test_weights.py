"""A weight is compiled in where that is safe, and is never used stale."""

import copy
import gc
import io
import weakref

import numpy as np
import pytest
import torch
from eager import assert_as_in_eager, compile, input_count
from torch import nn

X = torch.arange(16.0).view(2, 8)


def layer():
    return nn.Linear(8, 8, bias=False)


def check(compiled, module):
    assert_as_in_eager(compiled, module, X, atol=1e-4)


def in_inference_mode(module):
    with torch.inference_mode():
        module.weight.data[3, 5] += 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m.weight.data[3, 5].add_(1),
        lambda m: m.load_state_dict(layer().state_dict()),
        lambda m: setattr(m, "weight", layer().weight),
        lambda m: setattr(m.weight, "data", torch.randn(8, 8)),
        lambda m: m.weight.detach().numpy().fill(2),
        lambda m: m.weight.untyped_storage().fill_(0),
        in_inference_mode,
    ],
)
def test_an_edit_is_noticed(edit, compiles):
    compiled = compile(module := layer())
    check(compiled, module)
    edit(module)
    check(compiled, module)
    assert [input_count(model) for model in compiles] == [1, 1]


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(
    "alias",
    [
        lambda w: w.detach().numpy(),
        lambda w: np.from_dlpack(w.detach()),
        lambda w: torch.from_dlpack(torch.utils.dlpack.to_dlpack(w)),
        lambda w: w.detach()[2:],
    ],
)
def test_an_edit_through_an_alias_is_noticed(alias, is_early):
    compiled = compile(module := layer())
    if not is_early:
        check(compiled, module)
    held = alias(module.weight)
    for _ in range(2):
        check(compiled, module)
        held[3, 5] += 1
    check(compiled, module)


@pytest.mark.parametrize("alias", [np.asarray, np.from_dlpack])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_alias_of_a_frozen_weight_itself_is_noticed(alias, mode):
    with mode():
        compiled = compile(module := layer().requires_grad_(False))
        held = alias(module.weight)
        for _ in range(2):
            check(compiled, module)
            held[3, 5] += 1


@pytest.mark.parametrize("is_mapped", [False, True])
def test_numpys_memory_is_an_input(is_mapped, compiles, tmp_path):
    np.save(tmp_path / "w.npy", np.ones((8, 8), np.float32))
    array, module = np.load(tmp_path / "w.npy", "c" if is_mapped else None), layer()
    module.weight = nn.Parameter(torch.from_numpy(array))
    compiled = compile(module)
    check(compiled, module)
    array[3, 5] = 7
    check(compiled, module)
    assert module.weight[3, 5] == 7
    assert [input_count(model) for model in compiles] == [2]


def test_a_mapped_checkpoint_is_compiled_in(compiles, tmp_path):
    torch.save(layer().state_dict(), tmp_path / "w.pt")
    (module := layer()).load_state_dict(torch.load(tmp_path / "w.pt", mmap=True), assign=True)
    check(compiled := compile(module), module)
    module.weight.data[3, 5] = 7
    check(compiled, module)
    assert [input_count(model) for model in compiles] == [1, 1]


def test_reading_a_weight_compiles_nothing(compiles):
    state = (module := layer()).state_dict()
    check(compiled := compile(module), module)
    torch.save(state, io.BytesIO())
    check(compiled, module)
    assert [input_count(model) for model in compiles] == [1]


def test_one_graph_does_not_hide_an_edit_from_another():
    module = layer()
    functions = [lambda x: module(x) + 1, lambda x: module(x) * 2]
    compiled = [compile(function) for function in functions]
    for _ in range(2):
        for pair in zip(compiled, functions, strict=True):
            check(*pair)
        module.weight.data[3, 5] += 1


@pytest.mark.parametrize("edit", [lambda m: m.bias.add_(1), lambda m: setattr(m, "bias", nn.Parameter(m.bias + 1))])
def test_a_weight_that_keeps_changing_becomes_an_input(edit, compiles):
    compiled = compile(module := nn.Linear(8, 8))
    for _ in range(8):
        check(compiled, module)
        edit(module)
    assert [input_count(model) for model in compiles] == [1, 1, 2]


def test_weights_that_change_together_become_inputs_together_until_they_settle(compiles):
    compiled = compile(module := nn.Linear(8, 8))
    for _ in range(5):
        check(compiled, module)
        module.reset_parameters()
    assert [input_count(model) for model in compiles] == [1, 1, 3]
    for _ in range(600):
        module.bias.add_(0.01)
        compiled(X)
    check(compiled, module)
    assert [input_count(model) for model in compiles] == [1, 1, 3, 2]


def test_modules_of_one_class_keep_their_own_weights_while_they_live(compiles):
    modules = [layer(), layer()]
    for module in modules * 2:
        check(compile(module), module)
    twin = copy.deepcopy(modules[0])
    check(compile(twin), twin)
    assert len(compiles) == 3
    model = weakref.ref(compiles.pop())
    del twin
    gc.collect()
    assert model() is None

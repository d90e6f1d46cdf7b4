"""A pytest plug-in that gives an older PyTorch the two functions that the backend takes from 2.16.

The kit cannot choose the machine's PyTorch, and without this the backend's CUDA path would go untried there. Both are
right but slower: the first only orders axes, and the second makes each weight look as if it may have changed.
"""

import torch
from torch.fx.experimental import symbolic_shapes


def _hint(size: int | torch.SymInt, fallback: int) -> int:
    hint = size if isinstance(size, int) else size.node.hint
    return fallback if hint is None else int(hint)


if not hasattr(symbolic_shapes, "optimization_hint"):
    symbolic_shapes.optimization_hint = _hint
if not hasattr(torch.Tensor, "const_data_ptr"):
    torch.Tensor.const_data_ptr = torch.Tensor.data_ptr

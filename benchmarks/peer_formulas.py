"""PyTorch's side of the kind formula: an activation, a norm and a loss as a user would write them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor


def gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))


def layernorm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5) * weight + bias


def dice(x: Tensor, target: Tensor) -> Tensor:
    p = x.sigmoid()
    return 1 - (2 * (p * target).sum() + 1) / (p.sum() + target.sum() + 1)


# Each takes so many matrices, and then vectors.
FORMULAS: dict[str, tuple[Callable[..., Tensor], int, int]] = {
    "gelu": (gelu, 1, 0), "layernorm": (layernorm, 1, 2), "dice": (dice, 2, 0)}


def formula(w: dict, dtype: torch.dtype, compiled: bool) -> Iterator[tuple[str, Callable[[], object]]]:
    f, matrices, vectors = FORMULAS[w["formula"]]
    shapes = [[w["rows"], w["width"]]] * matrices + [[w["width"]]] * vectors
    inputs = [torch.rand(shape, dtype=dtype) for shape in shapes]
    dy = torch.rand_like(f(*inputs))
    wrt = [x.requires_grad_() for x in inputs[:1] + inputs[matrices:]]
    yield "eager", lambda: torch.autograd.grad(f(*inputs), wrt, dy)
    if compiled:
        torch.compiler.reset()
        fast = torch.compile(f, dynamic=False)
        yield "+compile", lambda: torch.autograd.grad(fast(*inputs), wrt, dy)

"""PyTorch's side of the kind op. Run by itself, it prints the workloads: each op at three sizes, with its gradients too.

Where PyTorch would return a view, it makes the elements contiguous, as nn does.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

Variants = Iterator[tuple[str, Callable[[], object]]]
# About that many elements, as a matrix and as images.
SIZES = {"1e3": ([25, 40], [1, 4, 16, 16]), "1e5": ([250, 400], [2, 12, 64, 64]), "1e7": ([2500, 4000], [10, 16, 250, 250])}


def drawn(shape: list[int], low: float = -3, high: float = 3, elements: str = "") -> dict:
    """Uniform values: of the workload's type, or else int64 or bool."""
    return {"shape": shape, "low": low, "high": high, "elements": elements}


Inputs = Callable[[list[int], list[int]], list[dict]]


def matrices(count: int = 1, low: float = -3, high: float = 3, elements: str = "") -> Inputs:
    return lambda matrix, _: [drawn(matrix, low, high, elements)] * count


def images(_: list[int], shape: list[int]) -> list[dict]:
    return [drawn(shape)]


def sampled(_: list[int], shape: list[int]) -> list[dict]:
    return [drawn(shape), drawn([shape[0], *shape[2:], 2], -1.1, 1.1)]


def indexed(matrix: list[int], _: list[int]) -> list[dict]:
    count = math.prod(matrix) // 4
    return [drawn(matrix), drawn([count, 2], 0, matrix[0], "int64"), drawn([count])]


def batches(matrix: list[int], _: list[int]) -> list[dict]:
    return [drawn([matrix[0] // 5, 5, matrix[1] // 40, 40]), drawn([5, 40, 40])]


MATRIX = matrices()


@dataclass
class Op:
    call: Callable[..., Tensor]
    inputs: Inputs = MATRIX
    gradient: bool = True


UNIT, POSITIVE, NEAR_ONE = matrices(1, -0.99, 0.99), matrices(1, 1.01, 9), matrices(1, 0.99, 1.01)
BOOLS, INTEGERS = matrices(2, 0, 2, "bool"), matrices(2, 0, 31, "int64")
OPS = {
    **{name: Op(getattr(torch, name.lower())) for name in
       ("Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Asinh", "Expm1", "Erf", "Reciprocal")},
    **{name: Op(getattr(torch, name.lower()), UNIT) for name in ("Asin", "Acos", "Atanh")},
    **{name: Op(getattr(torch, name.lower()), POSITIVE) for name in ("Acosh", "Log1p", "Rsqrt")},
    **{name: Op(getattr(torch, name.lower()), gradient=False) for name in ("Sign", "Floor", "Ceil", "Round", "IsNaN", "IsInf")},
    **{name: Op(getattr(torch, name.lower()), matrices(2)) for name in ("Maximum", "Minimum", "Atan2", "FMod")},
    **{name: Op(getattr(F, name.lower())) for name in ("SELU", "Mish", "HardSigmoid", "HardSwish", "LogSigmoid", "GLU")},
    "Mod": Op(torch.remainder, matrices(2)),
    "Power": Op(torch.pow, matrices(2, 0.1, 3)),
    "Add-number": Op(lambda x: x + 2),
    "LogicalAnd": Op(torch.logical_and, BOOLS, False),
    "LogicalNot": Op(torch.logical_not, matrices(1, 0, 2, "bool"), False),
    "BitwiseXor": Op(torch.bitwise_xor, INTEGERS, False),
    "BitwiseLeftShift": Op(torch.bitwise_left_shift, INTEGERS, False),
    "GELUTanh": Op(partial(F.gelu, approximate="tanh")),
    "SELU-positive": Op(F.selu, POSITIVE),
    "PReLU": Op(F.prelu, lambda _, shape: [drawn(shape), drawn(shape[1:2])]),
    "Mean-keep": Op(lambda x: x.mean(-1, keepdim=True)),
    "ArgMax": Op(lambda x: x.argmax(-1), gradient=False),
    "ArgMin": Op(lambda x: x.argmin(-1), gradient=False),
    "TopK": Op(lambda x: x.topk(5).values),
    "Sort": Op(lambda x: x.sort(stable=True).values),
    "Var": Op(lambda x: x.var(-1)),
    "Std": Op(lambda x: x.std(-1)),
    "Norm": Op(partial(torch.linalg.vector_norm, dim=-1)),
    "Normalize": Op(F.normalize),
    "CosineSimilarity": Op(F.cosine_similarity, matrices(2)),
    "LogSumExp": Op(lambda x: x.logsumexp(-1)),
    "Prod": Op(lambda x: x.prod(-1), NEAR_ONE),
    "Prod-first": Op(lambda x: x.prod(0), NEAR_ONE),
    "CumSum": Op(lambda x: x.cumsum(-1)),
    "CumProd": Op(lambda x: x.cumprod(-1), NEAR_ONE),
    "Any": Op(lambda x: x.any(-1), matrices(1, 0, 1, "bool"), False),
    "All": Op(lambda x: x.all(-1), matrices(1, 1, 2, "bool"), False),
    "Unsqueeze": Op(lambda x: x.unsqueeze(1).clone()),
    "Transpose": Op(lambda x: x.T.contiguous()),
    "Expand": Op(lambda x: x.expand(25, -1).contiguous(), lambda m, _: [drawn([1, math.prod(m) // 25])]),
    "Repeat": Op(lambda x: x.repeat(1, 4), lambda m, _: [drawn([m[0], m[1] // 4])]),
    **{f"Pad-{mode}": Op(partial(F.pad, pad=(2, 2, 2, 2), mode=mode), images)
       for mode in ("constant", "reflect", "replicate", "circular")},
    "Flip": Op(lambda x: x.flip(-1)),
    "Flip-first": Op(lambda x: x.flip(0)),
    "Roll": Op(lambda x: x.roll(3, -1)),
    "Tril": Op(torch.tril),
    "SliceStep": Op(lambda x: x[:, 1:-1:2].contiguous()),
    "GatherND": Op(lambda x, index: x[index.unbind(-1)], lambda m, shape: indexed(m, shape)[:2]),
    "ScatterND": Op(lambda x, index, src: x.index_put(index.unbind(-1), src, accumulate=True), indexed),
    "PixelShuffle": Op(partial(F.pixel_shuffle, upscale_factor=2), images),
    "PixelUnshuffle": Op(partial(F.pixel_unshuffle, downscale_factor=2), images),
    "ResizeBicubic": Op(partial(F.interpolate, scale_factor=2, mode="bicubic"),
                        lambda _, shape: [drawn([*shape[:2], shape[2] // 2, shape[3] // 2])]),
    **{f"GridSample-{mode}": Op(partial(F.grid_sample, mode=mode, align_corners=False), sampled)
       for mode in ("bilinear", "nearest", "bicubic")},
    "MatMul": Op(torch.matmul, batches),
    "Einsum": Op(partial(torch.einsum, "bhqd,hkd->bhqk"), batches),
    "Full": Op(lambda x: torch.full_like(x, 2), gradient=False),
    "Arange": Op(lambda x: torch.arange(x.numel(), dtype=x.dtype), gradient=False),
    "Eye": Op(lambda x: torch.eye(*x.shape, dtype=x.dtype), gradient=False),
    "Rand": Op(torch.rand_like, gradient=False),
    "Randn": Op(torch.randn_like, gradient=False),
    "Bernoulli": Op(torch.bernoulli, matrices(1, 0, 1), False),
    "Categorical": Op(lambda x: torch.multinomial(x.softmax(-1), 1), gradient=False),
}


def draw(spec: dict, dtype: torch.dtype) -> Tensor:
    if spec["elements"]:
        return torch.randint(spec["low"], spec["high"], spec["shape"], dtype=getattr(torch, spec["elements"]))
    return torch.empty(spec["shape"], dtype=dtype).uniform_(spec["low"], spec["high"])


def op(w: dict, dtype: torch.dtype) -> Variants:
    inputs = [draw(spec, dtype) for spec in w["inputs"]]
    call = partial(OPS[w["op"]].call, *inputs)
    if w["mode"] == "grad":
        dy = torch.rand_like(call())
        wrt = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        # The gradient of a sum or a view may be a view too.
        yield "eager", lambda: [grad.contiguous() for grad in torch.autograd.grad(call(), wrt, dy)]
    else:
        yield "eager", call


if __name__ == "__main__":
    print(json.dumps([
        {"name": f"{name}/{size}/{mode}", "kind": "op", "mode": mode, "op": name, "inputs": row.inputs(*shapes)}
        for size, shapes in SIZES.items() for name, row in OPS.items() for mode in ["infer", "grad"][:1 + row.gradient]]))

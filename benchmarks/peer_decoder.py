"""PyTorch's side of the kind decoder_lm."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class DecoderBlock(nn.Module):
    """Pre-RMSNorm, rotary positions, grouped keys and values, and a gated SiLU layer; no biases."""

    def __init__(self, w: dict) -> None:
        super().__init__()
        width, self.heads = w["width"], (w["heads"], w["groups"], w["groups"])
        self.norm1, self.norm2 = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, width // w["heads"] * sum(self.heads), False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 2 * w["hidden"], False), nn.Linear(w["hidden"], width, False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Tensor | None, at: int) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (sum(self.heads), -1)).transpose(1, 2).split(self.heads, 1)
        q, k = (a * cos + a.roll(a.shape[3] // 2, 3) * sin for a in (q, k))
        if cache is not None:
            end = at + x.shape[1]
            cache[0, :, :, at:end], cache[1, :, :, at:end] = k, v
            k, v = cache[:, :, :, :end]
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=at == 0, enable_gqa=True)
        x = x + self.out(seen.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norm2(x)).chunk(2, 2)
        return x + self.down(F.silu(gate) * value)


class DecoderLM(nn.Module):
    def __init__(self, w: dict) -> None:
        super().__init__()
        self.table, self.head = nn.Embedding(w["vocab"], w["width"]), nn.Linear(w["width"], w["vocab"], False)
        self.blocks, self.norm = nn.ModuleList(DecoderBlock(w) for _ in range(w["layers"])), nn.RMSNorm(w["width"])
        half = w["width"] // w["heads"] // 2
        angles = torch.arange(w["steps"])[:, None] * 10000 ** (-torch.arange(half) / half)
        self.cos, self.sin = angles.cos().repeat(1, 2), torch.cat([-angles.sin(), angles.sin()], 1)

    def forward(self, ids: Tensor, caches: Tensor | None = None, at: int = 0) -> Tensor:
        x, now = self.table(ids), slice(at, at + ids.shape[1])
        for i, block in enumerate(self.blocks):
            x = block(x, self.cos[now], self.sin[now], None if caches is None else caches[i], at)
        return self.head(self.norm(x if caches is None else x[:, -1:])).flatten(0, 1)


def generation(w: dict) -> Callable[[], object]:
    """Reads a prompt, then takes the best token until there are `steps` in all."""
    model, prompt = DecoderLM(w).eval(), torch.randint(w["vocab"], (w["batch"], w["prompt"]))
    caches = torch.zeros(w["layers"], 2, w["batch"], w["groups"], w["steps"], w["width"] // w["heads"])

    @torch.inference_mode()
    def step() -> Tensor:
        ids = model(prompt, caches).argmax(1, keepdim=True)
        for at in range(w["prompt"], w["steps"] - 1):
            ids = model(ids, caches, at).argmax(1, keepdim=True)
        return ids
    return step

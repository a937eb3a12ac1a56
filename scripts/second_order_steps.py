"""Prints PyTorch's SGD steps, in float64, on losses that hold a gradient. internal/conformance repeats them.

    python scripts/second_order_steps.py > internal/conformance/testdata/second_order_steps.json
"""

import json
from collections.abc import Callable

import torch
from torch import Tensor, nn

RATE, STEPS = 0.01, 2


def rand(*shape: int) -> Tensor:
    """Multiples of 1/256, which are exact in float32."""
    return torch.randint(-256, 257, shape) / 256


def slope(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def wgan_gp(critic: nn.Module, batch: list[Tensor]) -> Tensor:
    real, fake, share = batch
    mixed = (fake + share * (real - fake)).requires_grad_()
    penalty = (slope(critic(mixed), mixed).flatten(1).norm(dim=1) - 1).square().mean()
    return critic(fake).mean() - critic(real).mean() + 10 * penalty


def burgers(net: nn.Module, batch: list[Tensor]) -> Tensor:
    """The residual of u_t + u u_x = u_xx / 10, and the error at known points."""
    x, t, known, values = (v.clone().requires_grad_() for v in batch)
    u = net(torch.cat([x, t], 1))
    u_x = slope(u, x)
    residual = slope(u, t) + u * u_x - 0.1 * slope(u_x, x)
    return residual.square().mean() + (net(known) - values).square().mean()


def stored(x: Tensor) -> dict:
    return {"shape": list(x.shape), "data": x.flatten().tolist()}


def weights(net: nn.Module) -> dict:
    return {name: stored(p) for name, p in net.named_parameters()}


def steps(net: nn.Module, cost: Callable[[nn.Module, list[Tensor]], Tensor], batch: list[Tensor]) -> dict:
    for p in net.parameters():
        p.data = rand(*p.shape)
    before, losses, solver = weights(net), [], torch.optim.SGD(net.parameters(), RATE)
    for _ in range(STEPS):
        solver.zero_grad()
        loss = cost(net, batch)
        loss.backward()
        solver.step()
        losses.append(loss.item())
    return {"rate": RATE, "batch": [stored(v) for v in batch], "before": before, "losses": losses, "after": weights(net)}


def main() -> None:
    torch.manual_seed(1)
    torch.set_default_dtype(torch.float64)
    critic = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(2, 4, 2), nn.GroupNorm(2, 4),
                           nn.LeakyReLU(0.2), nn.Flatten(), nn.LayerNorm(16), nn.Linear(16, 1))
    field = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 1))
    print(json.dumps({
        "wgan-gp": steps(critic, wgan_gp, [rand(3, 1, 6, 6), rand(3, 1, 6, 6), rand(3, 1, 1, 1).abs()]),
        "burgers": steps(field, burgers, [rand(6, 1), rand(6, 1), rand(6, 2), rand(6, 1)]),
    }, separators=(",", ":")))


if __name__ == "__main__":
    main()

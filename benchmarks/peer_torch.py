"""Times PyTorch on a workloads file: one JSON line per workload, for its fastest formulation.

On a GPU, "seconds" is the fastest eager one and "graph_seconds" the fastest replayed as one CUDA graph.
"""

import argparse
import ctypes
import itertools
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from peer_decoder import DecoderLM, generation
from peer_formulas import formula
from peer_ops import op
from peer_wide import KINDS
from torch import Tensor, nn

Step = Callable[[], object]
Variants = Iterator[tuple[str, Step]]
CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
GRAPH = "+graph"
GATES = {"rnn": 1, "lstm": 4, "gru": 3}


class Block(nn.Module):
    def __init__(self, c_in: int, c_out: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(c_in, c_out, 3, stride, 1, bias=False), nn.BatchNorm2d(c_out), nn.ReLU(inplace=True),
            nn.Conv2d(c_out, c_out, 3, 1, 1, bias=False), nn.BatchNorm2d(c_out))
        self.skip = nn.Identity() if stride == 1 and c_in == c_out else nn.Sequential(
            nn.Conv2d(c_in, c_out, 1, stride, bias=False), nn.BatchNorm2d(c_out))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x))


class FusedLM(nn.Module):
    """PyTorch's fused recurrent layer, which needs the one-hot batch written out."""

    def __init__(self, cell: str, vocab: int, hidden: int) -> None:
        super().__init__()
        self.rnn, self.head = CELLS[cell](vocab, hidden), nn.Linear(hidden, vocab)

    def forward(self, ids: Tensor) -> Tensor:
        x = torch.zeros(*ids.shape, self.rnn.input_size, device=ids.device).scatter_(2, ids[..., None], 1.0)
        return self.head(self.rnn(x)[0]).flatten(0, 1)


class GatherLM(nn.Module):
    """The same model with the input product as a row gather and the recurrence as a loop."""

    def __init__(self, cell: str, vocab: int, hidden: int) -> None:
        super().__init__()
        self.cell = cell
        self.table = nn.Embedding(vocab, GATES[cell] * hidden)
        self.recur, self.head = nn.Linear(hidden, GATES[cell] * hidden), nn.Linear(hidden, vocab)

    def forward(self, ids: Tensor) -> Tensor:
        h = c = torch.zeros(ids.shape[1], self.recur.in_features, device=ids.device)
        out = []
        for x in self.table(ids).unbind():
            if self.cell == "lstm":
                i, f, g, o = (x + self.recur(h)).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
            elif self.cell == "gru":
                (xr, xz, xn), (hr, hz, hn) = x.chunk(3, 1), self.recur(h).chunk(3, 1)
                h = torch.lerp((xn + (xr + hr).sigmoid() * hn).tanh(), h, (xz + hz).sigmoid())
            else:
                h = (x + self.recur(h)).tanh()
            out.append(h)
        return self.head(torch.stack(out)).flatten(0, 1)


class TransformerLM(nn.Module):
    """Learned positions, pre-norm causal blocks with a 4x GELU layer, a final norm and a head."""

    def __init__(self, w: dict) -> None:
        super().__init__()
        width = w["width"]
        self.table, self.positions = nn.Embedding(w["vocab"], width), nn.Parameter(torch.randn(w["steps"], width))
        block = nn.TransformerEncoderLayer(width, w["heads"], 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(block, w["layers"], nn.LayerNorm(width), enable_nested_tensor=False)
        self.head, self.mask = nn.Linear(width, w["vocab"]), nn.Transformer.generate_square_subsequent_mask(w["steps"])

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.blocks(self.table(ids) + self.positions, self.mask, is_causal=True)).flatten(0, 1)


def mlp(w: dict) -> nn.Module:
    parts: list[nn.Module] = []
    for a, b in zip(w["sizes"], w["sizes"][1:]):
        parts += [nn.Linear(a, b), nn.ReLU(inplace=True)]
    return nn.Sequential(*parts[:-1])


def cnn(w: dict) -> nn.Module:
    parts: list[nn.Module] = []
    c, side = w["in"], w["side"]
    for out in w["channels"]:
        parts += [nn.Conv2d(c, out, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        c, side = out, side // 2
    return nn.Sequential(*parts, nn.Flatten(), nn.Linear(c * side * side, w["hidden"]), nn.ReLU(inplace=True),
                         nn.Linear(w["hidden"], w["classes"]))


def resnet(w: dict) -> nn.Module:
    c = w["widths"][0]
    parts: list[nn.Module] = [nn.Conv2d(3, c, 3, padding=1, bias=False), nn.BatchNorm2d(c), nn.ReLU(inplace=True)]
    for stage, width in enumerate(w["widths"]):
        for block in range(w["blocks"]):
            parts.append(Block(c, width, 2 if stage > 0 and block == 0 else 1))
            c = width
    return nn.Sequential(*parts, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(c, w["classes"]))


def models(w: dict) -> Iterator[tuple[str, nn.Module, Tensor, int, bool]]:
    """Yields each formulation's name, model, input, class count and whether torch.compile takes it."""
    batch = w["batch"]
    if w["kind"] == "mlp":
        yield "eager", mlp(w), torch.randn(batch, w["sizes"][0]), w["sizes"][-1], True
    elif w["kind"] == "rnn_lm":
        ids = torch.randint(w["vocab"], (w["steps"], batch))
        for name, cls in (("fused", FusedLM), ("gather", GatherLM)):
            yield name, cls(w["cell"], w["vocab"], w["hidden"]), ids, w["vocab"], False
    elif w["kind"] == "transformer_lm":
        yield "eager", TransformerLM(w), torch.randint(w["vocab"], (batch, w["steps"])), w["vocab"], True
    elif w["kind"] == "decoder_lm":
        yield "eager", DecoderLM(w), torch.randint(w["vocab"], (batch, w["steps"])), w["vocab"], True
    else:
        build = {"cnn": cnn, "resnet": resnet}[w["kind"]]
        x = torch.randn(batch, w.get("in", 3), w["side"], w["side"])
        last = torch.channels_last
        yield "nchw", build(w), x, w["classes"], False
        yield "nhwc", build(w).to(memory_format=last), x.to(memory_format=last), w["classes"], True


def graphed(step: Step) -> Step:
    """Records a step as a CUDA graph, after the warm-up that PyTorch asks for. Replays return what it returned."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    def replay(_owner_of_its_memory: Step = step) -> object:
        graph.replay()
        return result
    return replay


def cross_entropy(model: nn.Module, x: Tensor, target: Tensor, mixed: bool) -> Tensor:
    if not mixed:
        return F.cross_entropy(model(x), target)
    # A graph cannot record autocast's cache of weights.
    with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=not x.is_cuda):
        return F.cross_entropy(model(x), target)


def graphed_training_step(model: nn.Module, x: Tensor, classes: int, mixed: bool) -> Step:
    """Forward, backward and Adam as one graph. Only the target is copied in, and the loss read back."""
    targets = torch.randint(classes, (16, x.numel() if x.dtype == torch.int64 else len(x)))
    target, turns = targets[0].clone(), itertools.cycle(targets.unbind())
    adam = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True, capturable=True)

    def recorded() -> Tensor:
        adam.zero_grad()
        loss = cross_entropy(model, x, target, mixed)
        loss.backward()
        adam.step()
        return loss.detach()
    replay = graphed(recorded)

    def step() -> float:
        target.copy_(next(turns))
        return cast(Tensor, replay()).item()
    return step


def model_step(model: nn.Module, x: Tensor, classes: int, train: bool, mixed: bool) -> Step:
    model.train(train)
    if not train:
        return torch.inference_mode()(lambda: model(x))
    samples = x.numel() if x.dtype == torch.int64 else len(x)
    targets = torch.randint(classes, (16, samples))
    adam = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    count = 0

    def step() -> float:
        nonlocal count
        count += 1
        adam.zero_grad()
        loss = cross_entropy(model, x, targets[count % 16], mixed)
        loss.backward()
        adam.step()
        return loss.item()
    return step


def conv_gradients(conv: nn.Conv2d, x: Tensor, dy: Tensor) -> object:
    return torch.autograd.grad(conv(x), (x, *conv.parameters()), dy)


def plain_mlp(weights: list[tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
    for weight, bias in weights[:-1]:
        x = F.linear(x, weight, bias).relu_()
    return F.linear(x, *weights[-1])


def variants(w: dict, compiled: bool) -> Variants:
    dtype = getattr(torch, w.get("dtype", "float32"))
    match w["kind"]:
        case kind if kind in KINDS:
            yield from KINDS[kind](w, dtype)
        case "decoder_lm" if w["mode"] == "generate":
            yield "eager", generation(w)
        case "onnx":
            yield from variants({**w["of"], "mode": w["mode"]}, compiled)
        case "formula":
            yield from formula(w, dtype, compiled)
        case "op":
            yield from op(w, dtype)
        case "conv":
            for name, layout in (("nchw", torch.contiguous_format), ("nhwc", torch.channels_last)):
                conv = nn.Conv2d(w["in"], w["out"], w["kernel"], w["stride"], w["pad"], groups=w["groups"])
                conv = conv.to(memory_format=layout)
                x = torch.randn(w["batch"], w["in"], w["side"], w["side"]).to(memory_format=layout).requires_grad_()
                dy = torch.randn_like(conv(x))
                yield name, partial(conv_gradients, conv, x, dy)
        case "onehot_matmul":
            table, ids = torch.randn(w["depth"], w["out"], dtype=dtype), torch.randint(w["depth"], (w["batch"],))
            yield "index_select", lambda: table.index_select(0, ids)
        case "onecold":
            scores = torch.randn(w["batch"], w["classes"], dtype=dtype)
            yield "argmax", lambda: scores.argmax(1)
            yield "max", lambda: scores.max(1).indices
        case "scatter_add":
            src, into = torch.randn(w["rows"], w["width"]), torch.zeros(w["into"], w["width"])
            index = torch.randint(w["into"], src.shape)
            columns = torch.arange(w["width"])
            yield "scatter_add", lambda: into.scatter_add(0, index, src)
            yield "flat", lambda: into.flatten().scatter_add(0, (index * w["width"] + columns).flatten(), src.flatten())
        case "loader":
            data, labels = torch.randn(w["samples"], w["features"]), torch.randint(10, (w["samples"],))

            def epoch() -> None:
                for rows in torch.randperm(len(data), device=data.device).split(w["batch"]):
                    data.index_select(0, rows), labels.index_select(0, rows)
            yield "index_select", epoch
        case _:
            mixed = w.get("mixed", False)
            for name, model, x, classes, compilable in models(w):
                yield name, model_step(model, x, classes, w["mode"] == "train", mixed)
                if w["mode"] == "train" and x.is_cuda:
                    yield name + GRAPH, graphed_training_step(model, x, classes, mixed)
                if w["mode"] == "infer" and w["kind"] == "mlp":
                    weights = [(m.weight.data, m.bias.data) for m in model.modules() if isinstance(m, nn.Linear)]
                    yield "functional", partial(plain_mlp, weights, x)
                if w["mode"] == "infer" and compilable and not x.is_cuda:
                    torch.jit.enable_onednn_fusion(w["kind"] != "mlp")
                    with torch.no_grad():
                        frozen = torch.jit.freeze(torch.jit.trace(model, x))
                    yield name + "+freeze", torch.inference_mode()(lambda: frozen(x))
                if compiled and compilable:
                    torch.compiler.reset()
                    fast = torch.compile(model, mode="reduce-overhead" if x.is_cuda else None)
                    yield name + "+compile", model_step(fast, x, classes, w["mode"] == "train", mixed)


def median_seconds(step: Step, budget: float, sync: Callable[[], None]) -> float:
    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            step()
        sync()
        return (time.perf_counter() - start) / calls

    timed(3)
    calls = max(1, int(0.005 / timed(1)))
    samples: list[float] = []
    end = time.perf_counter() + budget
    while len(samples) < 5 or time.perf_counter() < end:
        samples.append(timed(calls))
    return statistics.median(samples)


def tune() -> None:
    torch.manual_seed(0)
    if sys.platform == "linux":  # keep freed tensors in the heap, or each step faults them in again
        libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("workloads")
    cli.add_argument("-only", default="", help="comma-separated workload names")
    cli.add_argument("-device", default="cpu", choices=["cpu", "cuda", "cuda-tf32"])
    cli.add_argument("-seconds", type=float, default=1.0, help="timing budget for each formulation")
    cli.add_argument("-compile", action="store_true", help="also try torch.compile (minutes on a cold cache)")
    args = cli.parse_args()
    warnings.filterwarnings("ignore", message=".*torch.jit")
    tune()
    if args.device == "cuda-tf32":
        args.device, torch.backends.cuda.matmul.allow_tf32 = "cuda", True
    sync = torch.cuda.synchronize if args.device == "cuda" else lambda: None
    with open(args.workloads) as f:
        workloads = json.load(f)
    for w in workloads:
        if args.only and w["name"] not in args.only.split(","):
            continue
        times, pending = {}, variants(w, args.compile)
        while True:
            with torch.device(args.device):  # hooks every call, so it stays out of the timing
                variant = next(pending, None)
            if variant is None:
                break
            name, step = variant
            times[name] = median_seconds(step, args.seconds, sync)
            if args.device == "cuda" and w["mode"] != "train" and not name.endswith("+compile"):
                times[name + GRAPH] = median_seconds(graphed(step), args.seconds, sync)
        best = min((name for name in times if not name.endswith(GRAPH)), key=times.__getitem__)
        row = {"name": w["name"], "seconds": times[best], "variant": best, "all": times}
        if args.device == "cuda":
            row["graph_seconds"] = min(seconds for name, seconds in times.items() if name.endswith(GRAPH))
        print(json.dumps(row))
        sys.stdout.flush()


if __name__ == "__main__":
    main()

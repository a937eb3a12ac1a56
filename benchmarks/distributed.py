"""Times training on one process and on several ranks of this machine, each with one thread.

nn runs under mpirun, and PyTorch's fastest formulation under DistributedDataParallel on gloo, on loopback.
"""

import argparse
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from compare import timings
from peer_torch import Step, model_step, models, tune
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel


def median_in_step(step: Step, budget: float, ranks: int) -> float:
    """Ranks add up their times, outside the timing, so that all stop together."""
    samples: list[float] = []
    while len(samples) < 8 or sum(samples[3:]) < budget:
        start = time.perf_counter()
        step()
        seconds = torch.tensor(time.perf_counter() - start)
        if ranks > 1:
            dist.all_reduce(seconds)
        samples.append(seconds.item() / ranks)
    return statistics.median(samples[3:])


def peer_rank(rank: int, ranks: int, w: dict, budget: float, folder: str) -> None:
    tune()
    torch.set_num_threads(1)
    if ranks > 1:
        dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=ranks)
    times = []
    for _, model, x, classes, _ in models(w):
        shared = DistributedDataParallel(model, gradient_as_bucket_view=True) if ranks > 1 else model
        times.append(median_in_step(model_step(shared, x, classes, train=True, mixed=False), budget, ranks))
    if rank == 0:
        Path(folder, "seconds").write_text(str(min(times)))
    if ranks > 1:
        dist.destroy_process_group()


def peer(w: dict, ranks: int, args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        spawn(peer_rank, (ranks, w, args.seconds, folder), ranks)
        return float(Path(folder, "seconds").read_text())


def product(w: dict, ranks: int, args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workloads.json")
        path.write_text(json.dumps([w]))
        start = [*shlex.split(args.mpirun), "-n", str(ranks), args.product, "-mpi"] if ranks > 1 else [args.product]
        return timings([*start, "-seconds", str(args.seconds), str(path)], [w["name"]])[0]["seconds"]


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("product", help="benchmarks/run, built with the tag mpi")
    cli.add_argument("workloads")
    cli.add_argument("-only", default="char-lstm", help="comma-separated names of workloads that train a model")
    cli.add_argument("-ranks", type=int, default=2)
    cli.add_argument("-split", action="store_true", help="share one batch among the ranks; by default each has a whole one")
    cli.add_argument("-rounds", type=int, default=3)
    cli.add_argument("-seconds", type=float, default=1.0, help="timing budget for each formulation")
    cli.add_argument("-mpirun", default="mpirun --bind-to none", help="the launcher and its options")
    args = cli.parse_args()
    os.environ.update(GOMAXPROCS="1", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    workloads = {w["name"]: w for w in json.loads(Path(args.workloads).read_text())}
    print(f"| workload | | one process ms | {args.ranks} ranks ms | throughput | its range |\n|---|---|---|---|---|---|")
    for name in args.only.split(","):
        w = workloads[name]
        share = {**w, "batch": w["batch"] // args.ranks} if args.split else w
        work = args.ranks * share["batch"] / w["batch"]
        sides = {"nn": product, "PyTorch": peer}
        rounds = [[(run(w, 1, args), run(share, args.ranks, args)) for run in sides.values()] for _ in range(args.rounds)]
        for side, pairs in zip(sides, zip(*rounds)):
            one, many = (statistics.median(seconds) * 1e3 for seconds in zip(*pairs))
            gains = [work * alone / together for alone, together in pairs]
            print(f"| {name} | {side} | {one:.4g} | {many:.4g} | {statistics.median(gains):.2f} | {min(gains):.2f} to {max(gains):.2f} |",
                  flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Times nn and a peer, PyTorch or ONNX Runtime, in turn on each workload and prints how many times faster nn is.

On a GPU it compares with both eager PyTorch and PyTorch replaying a CUDA graph.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PEERS = {"torch": "PyTorch", "onnx": "ONNX Runtime"}


def timings(command: list[str], names: list[str]) -> list[dict]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = {row["name"]: row for row in map(json.loads, output.splitlines())}
    if set(rows) != set(names) or not all(0 < row["seconds"] < math.inf for row in rows.values()):
        sys.exit(f"want one timing for each of {names} from {command[0]}, got {output!r}")
    return [rows[name] for name in names]


def fastest(peers: list[list[str]], tail: list[str], names: list[str]) -> list[dict]:
    by_name = zip(*(timings(peer + tail, names) for peer in peers))
    return [min(rows, key=lambda row: row["seconds"]) for rows in by_name]


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("product", help="the built benchmarks/run")
    cli.add_argument("workloads")
    cli.add_argument("-only", default="", help="comma-separated workload names")
    cli.add_argument("-device", default="cpu", help="cpu, cuda, cuda-unordered or cuda-tf32")
    cli.add_argument("-peer", default="torch", choices=PEERS)
    cli.add_argument("-rounds", type=int, default=3)
    cli.add_argument("-seconds", default="1", help="timing budget for each formulation")
    cli.add_argument("-together", type=int, default=1, help="workloads in a turn, for which PyTorch starts once")
    cli.add_argument("-compile", action="store_true", help="let the peer try torch.compile too")
    cli.add_argument("-python", action="append", help="an interpreter with the peer; of several, the fastest counts")
    cli.add_argument("-mean", type=float, default=0, help="fail below this geometric mean")
    cli.add_argument("-worst", type=float, default=0, help="fail if any ratio is below this")
    args = cli.parse_args()
    script = [str(Path(__file__).with_name(f"peer_{args.peer}.py"))] + ["-compile"] * args.compile
    product = [args.product, "-device", args.device]
    peers = [[python, *script, "-device", args.device.removesuffix("-unordered")] for python in args.python or [sys.executable]]
    names = args.only.split(",") if args.only else [w["name"] for w in json.loads(Path(args.workloads).read_text())]
    on_gpu = args.device.startswith("cuda")
    columns = {"seconds": PEERS[args.peer]} | ({"graph_seconds": "PyTorch graph"} if on_gpu else {})
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    print("| workload | nn ms |" + "".join(f" {columns[c]} ms | times faster |" for c in columns))
    print("|---|---|" + "---|---|" * len(columns))
    # A CPU's speed drifts, so the two take turns on each workload. On a GPU, starting PyTorch takes too long for that.
    for group in [names] if on_gpu else [names[i:i + args.together] for i in range(0, len(names), args.together)]:
        tail = ["-only", ",".join(group), "-seconds", args.seconds, args.workloads]
        rounds = [zip(timings([*product, *tail], group), fastest(peers, tail, group)) for _ in range(args.rounds)]
        for name, pairs in zip(group, zip(*rounds)):
            line = f"| {name} | {statistics.median(ours['seconds'] for ours, _ in pairs) * 1e3:.4g} |"
            for c in columns:
                ratios[c][name] = statistics.median(theirs[c] / ours["seconds"] for ours, theirs in pairs)
                line += f" {statistics.median(theirs[c] for _, theirs in pairs) * 1e3:.4g} | {ratios[c][name]:.2f} |"
            print(line, flush=True)
    for c, ratio in ratios.items():
        worst = min(ratio, key=ratio.__getitem__)
        print(f"against {columns[c]}: geometric mean {statistics.geometric_mean(ratio.values()):.2f}, worst {ratio[worst]:.2f} ({worst})")
    eager = ratios["seconds"].values()
    return int(statistics.geometric_mean(eager) < args.mean or min(eager) < args.worst)


if __name__ == "__main__":
    sys.exit(main())

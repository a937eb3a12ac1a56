"""Times ONNX Runtime on the CPU, on the workloads of kind "onnx", whose folders are in NN_MODELS."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
from peer_torch import median_seconds


def read_inputs(folder: Path, session: onnxruntime.InferenceSession) -> dict:
    tensors = (onnx.load_tensor(folder / f"input_{i}.pb") for i in range(len(session.get_inputs())))
    return {value.name: onnx.numpy_helper.to_array(tensor) for value, tensor in zip(session.get_inputs(), tensors)}


def runs(folder: Path, every_set: bool) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    sets = sorted(folder.glob("test_data_set_*" if every_set else "test_data_set_0"))
    feeds = [read_inputs(inputs, session) for inputs in sets]
    return lambda: [session.run(None, feed) for feed in feeds]


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("workloads", type=Path)
    cli.add_argument("-only", default="", help="comma-separated workload names")
    cli.add_argument("-device", default="cpu", choices=["cpu"])
    cli.add_argument("-seconds", type=float, default=1.0, help="timing budget for each model")
    args = cli.parse_args()
    for w in json.loads(args.workloads.read_text()):
        if args.only and w["name"] not in args.only.split(","):
            continue
        if w["kind"] != "onnx" or "precision" in w:
            cli.error(f"{w['name']} is not an ONNX file to run as it is")
        step = runs(Path(os.environ["NN_MODELS"], w["name"]), w.get("all", False))
        print(json.dumps({"name": w["name"], "seconds": median_seconds(step, args.seconds, lambda: None)}), flush=True)


if __name__ == "__main__":
    main()

"""Writes the models of the ONNX workloads that are "of" another kind, with random weights, for NN_MODELS.

It needs PyTorch alone, so a machine without a network can make models that are too large to take there.
"""

import argparse
import json
import warnings
from pathlib import Path
from unittest import mock

import torch
from peer_torch import models
from torch import Tensor

ELEMENT_TYPES = {torch.float32: 1, torch.int64: 7}
# The exporter imports the onnx package only here, to add functions that these models do not have.
ADD_FUNCTIONS = "torch.onnx._internal.torchscript_exporter.onnx_proto_utils._add_onnxscript_fn"


def varint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n // 128)


def tensor_proto(x: Tensor) -> bytes:
    """The fields dims, data_type and raw_data."""
    data = bytes(x.flatten().view(torch.uint8).tolist())
    dims = b"".join(b"\x08" + varint(n) for n in x.shape)
    return dims + b"\x10" + varint(ELEMENT_TYPES[x.dtype]) + b"\x4a" + varint(len(data)) + data


def export(w: dict, folder: Path) -> None:
    _, model, x, _, _ = next(models(w))
    inputs = folder / "test_data_set_0"
    inputs.mkdir(parents=True, exist_ok=True)
    (inputs / "input_0.pb").write_bytes(tensor_proto(x))
    with mock.patch(ADD_FUNCTIONS, lambda proto, _: proto):
        torch.onnx.export(model.eval(), (x,), str(folder / "model.onnx"), dynamo=False, opset_version=17)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("workloads", type=Path)
    cli.add_argument("folder", type=Path)
    cli.add_argument("-only", default="", help="comma-separated workload names")
    args = cli.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for w in json.loads(args.workloads.read_text()):
        if "of" in w and (not args.only or w["name"] in args.only.split(",")):
            export(w["of"], args.folder / w["name"])


if __name__ == "__main__":
    main()

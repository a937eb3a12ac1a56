"""Writes onnx/testdata: small exported networks, with PyTorch's outputs and gradients.

usage: onnx_gradients.py DIR    (needs torch, transformers and onnx)

Each folder has the layout of ONNX's own cases, and a gradient of the output in seed.pb. gradients.pb has,
one after another, those of the initialisers that weights.txt lists.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from torch import Tensor, nn


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs)[0]


def save(values: Tensor, path: Path) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(values.detach().contiguous().numpy()), path)


def gradient_of(stored: np.ndarray, net: nn.Module) -> Tensor | None:
    """Finds a weight by its values, since the exporter renames those that it transposes."""
    for p in net.parameters():
        if p.grad is not None and np.array_equal(stored, p.detach().numpy()):
            return p.grad
        if p.grad is not None and p.dim() == 2 and np.array_equal(stored, p.detach().numpy().T):
            return p.grad.T
    return None


def write(folder: Path, model: nn.Module, inputs: tuple[Tensor, ...], opset: int, fold: bool) -> None:
    net = FirstOutput(model).eval()
    with torch.no_grad():
        for name, values in net.state_dict().items():
            if values.dim() == 1 and values.is_floating_point():
                values.add_((1 if name.endswith("running_var") else 0.3) * torch.rand_like(values))
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(net, inputs, folder / "model.onnx", dynamo=False, opset_version=opset, do_constant_folding=fold)
    y = net(*inputs)
    seed = torch.randn_like(y)
    y.backward(seed)
    for i, x in enumerate(inputs):
        save(x, data / f"input_{i}.pb")
    save(y, data / "output_0.pb")
    save(seed, folder / "seed.pb")
    stored = onnx.load(folder / "model.onnx").graph.initializer
    found = [(t.name, gradient_of(onnx.numpy_helper.to_array(t), net)) for t in stored]
    gradients = {name: gradient for name, gradient in found if gradient is not None}
    assert len(gradients) == sum(p.grad is not None for p in net.parameters())
    (folder / "weights.txt").write_text("".join(name + "\n" for name in gradients))
    save(torch.cat([g.flatten() for g in gradients.values()]), folder / "gradients.pb")


def main() -> None:
    root = Path(sys.argv[1])
    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 2], layer_type="basic", num_labels=3)
    write(root / "resnet", transformers.ResNetForImageClassification(resnet), (torch.randn(2, 3, 24, 20),), 17, False)
    bert = transformers.BertConfig(vocab_size=20, hidden_size=12, num_hidden_layers=2, num_attention_heads=3,
                                   intermediate_size=16, max_position_embeddings=8, initializer_range=0.3)
    tokens, mask = torch.randint(1, 20, (2, 6)), torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    write(root / "bert", transformers.BertModel(bert), (tokens, mask), 14, True)  # which spells out layer norm


if __name__ == "__main__":
    main()

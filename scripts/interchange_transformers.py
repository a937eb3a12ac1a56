"""Saves a small BERT and a small Llama with random weights, as the transformers library does, for internal/interchange.

Each gets a folder NAME, and NAME.json has a padded batch, its logits, and the tokens that greedy decoding gives.
"""

import argparse
import json
from pathlib import Path

import torch
from interchange import encode
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM, LlamaConfig, LlamaForCausalLM
from transformers.utils import logging

TOKENS, STEPS, NEW_TOKENS = 23, 7, 24
LENGTHS = torch.tensor([7, 3, 1])
SIZES: dict = {"vocab_size": TOKENS, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
PRESENT = torch.arange(STEPS) < LENGTHS[:, None]


def randomise(model: nn.Module) -> None:
    """The first values are too small, or all ones or zeros, to show a mistake."""
    for name, weight in model.named_parameters():
        weight.normal_(float("norm.weight" in name.lower()), 0.3)
    model.eval()


def bert(folder: Path) -> tuple[list[Tensor], Tensor, list[list[int]]]:
    model = BertForMaskedLM(BertConfig(**SIZES, max_position_embeddings=12))
    randomise(model)
    model.save_pretrained(folder)
    ids, types = torch.randint(TOKENS, PRESENT.shape), torch.randint(2, PRESENT.shape)
    logits = model(ids, attention_mask=PRESENT.long(), token_type_ids=types).logits
    return [ids, types, LENGTHS], logits, [row[:n].tolist() for row, n in zip(logits.argmax(-1), LENGTHS)]


def llama(folder: Path) -> tuple[list[Tensor], Tensor, list[list[int]]]:
    model = LlamaForCausalLM(LlamaConfig(**SIZES, num_key_value_heads=2, head_dim=8, eos_token_id=None,
                                         rope_parameters={"rope_type": "default", "rope_theta": 500.0}))
    randomise(model)
    model.save_pretrained(folder)
    ids = torch.randint(TOKENS, PRESENT.shape)
    written = [model.generate(row[None, :n], max_new_tokens=NEW_TOKENS, do_sample=False)[0, n:].tolist() for row, n in zip(ids, LENGTHS)]
    return [ids], model(ids).logits, written


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("folder", type=Path)
    folder = cli.parse_args().folder
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    logging.disable_progress_bar()
    for save in (bert, llama):
        inputs, logits, tokens = save(folder / save.__name__)
        record = {"inputs": [encode(t) for t in inputs], "output": encode(logits), "lengths": LENGTHS.tolist(), "tokens": tokens}
        (folder / f"{save.__name__}.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()

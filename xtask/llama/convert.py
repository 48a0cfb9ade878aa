"""Download a SmolLM2 model and write it as an 8-bit GGUF file: convert.py REPO FILE.

llama.cpp's own converter needs PyTorch, which is larger than the models.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from gguf.constants import MODEL_ARCH, GGMLQuantizationType, TokenType
from gguf.gguf_writer import GGUFWriter
from gguf.quants import dequantize, quantize
from gguf.tensor_mapping import TensorNameMap
from gguf.utility import SafetensorsLocal
from gguf.vocab import SpecialVocab
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]

# GGUF's key for each size in config.json.
SIZES = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}


def describe(writer: GGUFWriter, config: dict[str, Any]) -> None:
    for key, setting in SIZES.items():
        writer.add_uint32(f"llama.{key}", config[setting])
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])


def add_vocabulary(writer: GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def pair_rotary_rows(weights: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Put side by side the rows that rotate together, which the source keeps half a head apart."""
    rows = np.arange(len(weights))
    within = rows % head_size
    paired: NDArray[Any] = weights[rows - within + within // 2 + within % 2 * (head_size // 2)]
    return paired


def add_weights(writer: GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = TensorNameMap(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items():
        if tensor.dtype != "BF16":
            sys.exit(f"{source} is {tensor.dtype}, and only BF16 is converted")
        name = f"{names[source.removesuffix('.weight')]}.weight"
        weights = dequantize(tensor.mmap_bytes(), GGMLQuantizationType.BF16).reshape(tensor.shape)
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = pair_rotary_rows(weights, head_size)
        kind = GGMLQuantizationType.Q8_0 if weights.ndim > 1 else GGMLQuantizationType.F32
        writer.add_tensor(name, quantize(weights, kind), raw_dtype=kind)


def main(repo: str, target: Path) -> None:
    # The file gets its name only when it is whole, so an interrupted run leaves nothing to trust.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder = Path(scratch)
        for file in FILES:
            hf_hub_download(repo, file, local_dir=folder)
        config = json.loads((folder / "config.json").read_bytes())
        writer = GGUFWriter(folder / "model.gguf", "llama")
        describe(writer, config)
        add_vocabulary(writer, folder)
        add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        (folder / "model.gguf").rename(target)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

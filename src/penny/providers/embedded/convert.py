"""Converts a release to a Q8_0 GGUF, one tensor at a time. Imported by the downloader's worker only."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Encoding
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from penny.providers.embedded.releases import Family


class _Part(NamedTuple):
    """The rows of a stored tensor that make one tensor of the GGUF."""

    name: str
    tensor: LocalTensor
    rows: range

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.tensor.shape[1:])

    @property
    def encoding(self) -> Encoding:
        # llama.cpp wants the normalisation vectors in full precision.
        return Encoding.Q8_0 if len(self.shape) > 1 else Encoding.F32


def convert(folder: Path, family: Family, target: Path, name: str) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    # Every family has Llama's tensors, once its `tensor_parts` are applied.
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with (
        SafetensorsLocal(folder / "model.safetensors") as tensors,
        closing(gguf.GGUFWriter(target, family.architecture)) as writer,
    ):
        writer.add_name(name)
        _describe_network(writer, config, family)
        _describe_tokenizer(writer, folder, family)
        parts = [part for stored_name, tensor in tensors.items() for part in _parts(stored_name, tensor, family)]
        # Declaring the tensors first lets each be written as it is made, instead of all being held in memory.
        for part in parts:
            size_bytes = math.prod(gguf.quant_shape_to_byte_shape(part.shape, part.encoding))
            gguf_name = gguf_names[part.name] + ".weight"
            writer.add_tensor_info(gguf_name, part.shape, np.dtype(np.float32), size_bytes, part.encoding)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        head_size = config["hidden_size"] // config["num_attention_heads"]
        for part in parts:
            values = _read(part.tensor)[part.rows.start : part.rows.stop]
            if part.name.endswith(("q_proj", "k_proj")):
                values = values[_rotary_row_order(len(values), head_size)]
            writer.write_tensor_data(gguf.quantize(values, part.encoding))


def _parts(stored_name: str, tensor: LocalTensor, family: Family) -> list[_Part]:
    name = stored_name.removesuffix(".weight")
    names = [name]
    for ending, part_endings in family.tensor_parts.items():
        if name.endswith(ending):
            names = [name.removesuffix(ending) + part_ending for part_ending in part_endings]
    rows = tensor.shape[0] // len(names)
    return [_Part(part_name, tensor, range(i * rows, (i + 1) * rows)) for i, part_name in enumerate(names)]


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any], family: Family) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config[family.feed_forward_key])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    for gguf_key, config_key in family.scales.items():
        writer.add_float32(f"{family.architecture}.{gguf_key}", config[config_key])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, family: Family) -> None:
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {token_id: text for text, token_id in vocabulary["model"]["vocab"].items()}
    tokens |= {added["id"]: added["content"] for added in vocabulary["added_tokens"]}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in vocabulary["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")  # llama.cpp's name for byte-level BPE.
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([tokens[token_id] for token_id in range(len(tokens))])
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)  # The chat template gives the whole prompt.
    # Adds the merges, the ids of the special tokens, and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _read(tensor: LocalTensor) -> NDArray[np.float32]:
    stored_rows = tensor.mmap_bytes().reshape(*tensor.shape[:-1], -1)
    return gguf.dequantize(stored_rows, Encoding[tensor.dtype])


def _rotary_row_order(rows: int, head_size: int) -> list[int]:
    """Within a head, Transformers rotates row i with row i + half; llama.cpp rotates neighbouring rows."""
    half = head_size // 2
    return [row for head in range(0, rows, head_size) for i in range(head, head + half) for row in (i, i + half)]

"""SmolLM2 and SmolLM3, from safetensors to GGUF at Q8_0, one tensor at a time and without torch."""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from ...errors import SettingError

# Q8_0 stores 32 weights in 34 bytes, against 64; the rest allows for the vocabulary.
SIZE_RATIO = 0.54


@dataclass(frozen=True, slots=True)
class _Family:
    name: str
    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str


# By model type and vocabulary size, since other Llama models split text by other rules.
_FAMILIES = {
    ("llama", 49152): _Family("SmolLM2", gguf.MODEL_ARCH.LLAMA, "smollm"),
    ("smollm3", 128256): _Family("SmolLM3", gguf.MODEL_ARCH.SMOLLM3, "llama-bpe"),
}


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """All of a model but its weights: enough to tell whether they are worth downloading."""

    name: str
    family: _Family
    config: dict[str, Any]
    tokenizer: dict[str, Any]

    @classmethod
    def read(cls, name: str, config_file: Path, tokenizer_file: Path) -> Self:
        try:
            config, tokenizer = json.loads(config_file.read_bytes()), json.loads(tokenizer_file.read_bytes())
        except ValueError as error:
            raise _damaged(config_file.parent) from error
        family = _FAMILIES.get((config.get("model_type"), config.get("vocab_size")))
        if family is None or config.get("rope_scaling") or "rope_theta" not in config:
            raise SettingError(
                f"{name} cannot be converted: only models laid out as SmolLM2 or SmolLM3 can. "
                "Name a GGUF file of it instead: local:OWNER/REPO/FILE.gguf."
            )
        return cls(name, family, config, tokenizer)

    @property
    def head_size(self) -> int:
        return int(self.config["hidden_size"] // self.config["num_attention_heads"])


@dataclass(frozen=True, slots=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def kind(self) -> gguf.GGMLQuantizationType:
        return gguf.GGMLQuantizationType.F32 if len(self.shape) == 1 else gguf.GGMLQuantizationType.Q8_0

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.shape, self.kind)

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        """These rows. A bfloat16 is the upper half of a float32."""
        width = math.prod(self.shape[1:])
        count = (min(stop, self.shape[0]) - start) * width
        halves = np.fromfile(self.file, "<u2", count, offset=self.offset + 2 * start * width)
        return (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, *self.shape[1:])


def convert(checkpoint: Checkpoint, shards: list[Path], output: Path) -> None:
    architecture = checkpoint.family.architecture
    tensors = [tensor for shard in shards for tensor in _index(shard)]
    names = gguf.get_tensor_name_map(architecture, checkpoint.config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        _add_shape(writer, checkpoint)
        _add_tokenizer(writer, checkpoint)
        sizes = [math.prod(tensor.byte_shape) for tensor in tensors]
        for tensor, size in zip(tensors, sizes, strict=True):
            name = names.get_name(tensor.name, try_suffixes=(".weight",))
            if name is None:
                raise _unsupported(tensor.file, f"an unknown tensor, {tensor.name}")
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, tensor.kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with tqdm(desc=f"Converting {checkpoint.name}", total=sum(sizes), unit="B", unit_scale=True) as bar:
            for tensor, size in zip(tensors, sizes, strict=True):
                writer.write_tensor_data(_encode(tensor, checkpoint.head_size))
                bar.update(size)


def _index(shard: Path) -> Iterator[_Tensor]:
    # The safetensors package cannot give bfloat16 to numpy.
    size = shard.stat().st_size
    with shard.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        try:
            entries = json.loads(file.read(start - 8) if start <= size else b"")
        except ValueError as error:
            raise _damaged(shard) from error
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        begin, end = entry["data_offsets"]
        if start + end > size:
            raise _damaged(shard)
        if entry["dtype"] != "BF16":
            raise _unsupported(shard, f"{entry['dtype']} weights rather than BF16")
        yield _Tensor(name, tuple(entry["shape"]), shard, start + begin)


def _encode(tensor: _Tensor, head_size: int) -> NDArray[Any]:
    if len(tensor.shape) == 1:
        return tensor.read(0, tensor.shape[0])
    encoded = np.empty(tensor.byte_shape, np.uint8)
    for start in range(0, len(encoded), head_size):
        rows = tensor.read(start, start + head_size)
        if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's first half against its second; llama.cpp rotates neighbours.
            rows = rows.reshape(2, head_size // 2, -1).swapaxes(0, 1).reshape(rows.shape)
        encoded[start : start + head_size] = gguf.quantize(rows, tensor.kind)
    return encoded


def _add_shape(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    writer.add_name(checkpoint.name)
    writer.add_basename(checkpoint.family.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(checkpoint.head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config, bpe = checkpoint.config, checkpoint.tokenizer["model"]
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in bpe["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in checkpoint.tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _damaged(path: Path) -> SettingError:
    return SettingError(
        f"The download at {path} is damaged. Remove that model with `hf cache rm`, and fetch it again."
    )


def _unsupported(shard: Path, what: str) -> SettingError:
    return SettingError(
        f"{shard} cannot be converted: it has {what}. Name a GGUF file instead: local:OWNER/REPO/FILE.gguf."
    )

"""Writes GGUF files of random weights, of any size, at the speed of the disk."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from loadscope._base.units import MIB
from loadscope._model.ggml_types import TENSOR_TYPES

_CODES = {kind.name: code for code, kind in TENSOR_TYPES.items()}
_HEAD_VALUES = 64
_CHUNK_BYTES = 4 * MIB
# Every 16-bit and 32-bit float made of such bytes is finite and below 2, wherever a type keeps its
# scales, so llama.cpp can run the model.
_SMALL_FLOATS = np.uint64(0xBFBF_BFBF_BFBF_BFBF)


@dataclass(frozen=True, slots=True)
class TensorSpec:
    name: str
    type_name: str
    shape: tuple[int, ...]  # the length of a row comes first

    @property
    def size_bytes(self) -> int:
        kind = TENSOR_TYPES[_CODES[self.type_name]]
        return math.prod(self.shape) // kind.block_values * kind.block_bytes


@dataclass(frozen=True, slots=True)
class Llama:
    """The least that llama.cpp accepts as a model of the llama architecture."""

    layers: int
    embedding: int
    feed_forward: int
    vocabulary: int
    type_name: str
    experts: int = 0
    tied: bool = False

    def metadata(self, name: str) -> dict[str, object]:
        metadata: dict[str, object] = {
            "general.architecture": "llama",
            "general.name": name,
            "llama.block_count": self.layers,
            "llama.context_length": 4096,
            "llama.embedding_length": self.embedding,
            "llama.feed_forward_length": self.feed_forward,
            "llama.attention.head_count": self._heads,
            "llama.attention.head_count_kv": self._kv_heads,
            "llama.attention.layer_norm_rms_epsilon": 1e-5,
            "llama.vocab_size": self.vocabulary,
            "tokenizer.ggml.model": "none",
        }
        if self.experts:
            metadata["llama.expert_count"] = self.experts
            metadata["llama.expert_used_count"] = min(2, self.experts)
        return metadata

    def tensors(self) -> list[TensorSpec]:
        tensors = [self._matrix("token_embd", self.embedding, self.vocabulary)]
        for layer in range(self.layers):
            tensors += self._block(f"blk.{layer}")
        tensors.append(self._norm("output_norm"))
        if not self.tied:
            tensors.append(self._matrix("output", self.embedding, self.vocabulary))
        return tensors

    @property
    def _heads(self) -> int:
        return max(1, self.embedding // _HEAD_VALUES)

    @property
    def _kv_heads(self) -> int:
        return self._heads if self._heads % 4 else self._heads // 4

    def _block(self, block: str) -> Iterator[TensorSpec]:
        width, hidden = self.embedding, self.feed_forward
        kv_width = width // self._heads * self._kv_heads
        yield self._norm(f"{block}.attn_norm")
        for role, rows in (("q", width), ("k", kv_width), ("v", kv_width), ("output", width)):
            yield self._matrix(f"{block}.attn_{role}", width, rows)
        yield self._norm(f"{block}.ffn_norm")
        if self.experts:
            yield TensorSpec(f"{block}.ffn_gate_inp.weight", "F32", (width, self.experts))
        for role in ("gate", "up", "down"):
            shape = (hidden, width) if role == "down" else (width, hidden)
            if self.experts:
                yield self._matrix(f"{block}.ffn_{role}_exps", *shape, self.experts)
            else:
                yield self._matrix(f"{block}.ffn_{role}", *shape)

    def _matrix(self, name: str, *shape: int) -> TensorSpec:
        return TensorSpec(f"{name}.weight", self.type_name, shape)

    def _norm(self, name: str) -> TensorSpec:
        return TensorSpec(f"{name}.weight", "F32", (self.embedding,))


def write_random_gguf(
    path: Path,
    tensors: Sequence[TensorSpec],
    metadata: Mapping[str, object],
    *,
    seed: Sequence[int] = (0,),
    on_written: Callable[[int], None] | None = None,
) -> None:
    """`on_written` hears the running total of tensor bytes.

    Whole numbers in the metadata are written as 32 bits; a gguf.GGUFValue names its own type.
    """
    alignment_bytes = _write_header(path, tensors, metadata)
    generator = np.random.SFC64(list(seed))
    written_bytes = 0
    with path.open("ab") as file:
        for tensor in tensors:
            for start in range(0, tensor.size_bytes, _CHUNK_BYTES):
                size_bytes = min(_CHUNK_BYTES, tensor.size_bytes - start)
                words = generator.random_raw(size_bytes // 8 + 1)
                words &= _SMALL_FLOATS
                written_bytes += file.write(words.view(np.uint8)[:size_bytes].data)
                if on_written:
                    on_written(written_bytes)
            file.write(bytes(-tensor.size_bytes % alignment_bytes))


def _write_header(path: Path, tensors: Sequence[TensorSpec], metadata: Mapping[str, object]) -> int:
    """Returns the alignment, up to which the header is padded."""
    writer = gguf.GGUFWriter(path, arch="")
    writer.kv_data[0] = {key: _typed(value) for key, value in metadata.items()}
    if alignment := writer.kv_data[0].get("general.alignment"):
        writer.data_alignment = alignment.value
    for tensor in tensors:
        writer.add_tensor_info(
            tensor.name,
            tensor.shape[::-1],
            np.dtype(np.float32),  # ignored, since the type is given
            tensor.size_bytes,
            gguf.GGMLQuantizationType(_CODES[tensor.type_name]),
        )
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for file in writer.fout or ():
            writer.write_padding(file, file.tell())
    finally:
        writer.close()
    return writer.data_alignment


def _typed(value: object) -> gguf.GGUFValue:
    if isinstance(value, gguf.GGUFValue):
        return value
    if type(value) is int and value >= 0:
        return gguf.GGUFValue(value, gguf.GGUFValueType.UINT32)
    return gguf.GGUFValue(value, gguf.GGUFValueType.get_type(value))

"""The tensors that llama.cpp creates for a model: the layer of each, and how it is used."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from loadscope._model.model import Model, Tensor


class Operation(Enum):
    """What a buffer type must be able to do with a weight, if it is to hold it."""

    LOOKUP = auto()
    MULTIPLY = auto()
    MULTIPLY_EXPERTS = auto()
    ELEMENTWISE = auto()


@dataclass(frozen=True, slots=True)
class Weight:
    tensor: Tensor
    layer: int | None  # the block; the layer count for the output; None for the input
    operation: Operation


_IN_A_BLOCK = re.compile(r"(?:enc\.|dec\.)?blk\.(\d{1,9})\.(.+)", re.ASCII)
_INPUTS = ("token_embd", "position_embd", "token_types", "per_layer_token_embd")
_WITH_FIRST_BLOCK = ("token_embd_norm", "per_layer_model_proj", "per_layer_proj_norm")
_WITH_EVERY_BLOCK = ("rope_freqs", "rope_factors_long", "rope_factors_short")
_ELEMENTWISE_MATRICES = re.compile(r"norm|conv|ssm_[ad]$|lerp|time_mix_first")
_WITHOUT_OUTPUT = re.compile(r"bert|clip")
# The order within a block of the llama family. It decides the order of loading, but no size.
_CREATION_ORDER = (
    *("attn_norm", "attn_qkv", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm"),
    *_WITH_EVERY_BLOCK,
    *("ffn_gate", "ffn_down", "ffn_up"),
    *("ffn_gate_inp", "ffn_gate_exps", "ffn_down_exps", "ffn_up_exps"),
)
_RANKS = {role: rank for rank, role in enumerate(_CREATION_ORDER)}


def weights_of(model: Model) -> list[Weight]:
    """In the order of creation. A tensor that several layers use appears once for each."""
    weights = [weight for tensor in model.tensors for weight in _uses(tensor, model.layer_count)]
    names = {tensor.name: tensor for tensor in model.tensors}
    embedding = names.get("token_embd.weight")
    has_output = not _WITHOUT_OUTPUT.search(model.architecture or "")
    if embedding and has_output and "output.weight" not in names:
        weights.append(Weight(embedding, model.layer_count, Operation.MULTIPLY))
    return sorted(weights, key=lambda weight: _creation_rank(weight, model.layer_count))


def _uses(tensor: Tensor, layer_count: int) -> Iterator[Weight]:
    role = _role(tensor)
    operation = _operation(tensor, role)
    if in_block := _IN_A_BLOCK.fullmatch(tensor.name):
        yield Weight(tensor, min(int(in_block[1]), layer_count), operation)
    elif role in _INPUTS:
        yield Weight(tensor, None, operation)
    elif role in _WITH_FIRST_BLOCK:
        yield Weight(tensor, 0, operation)
    elif role in _WITH_EVERY_BLOCK:
        yield from (Weight(tensor, layer, operation) for layer in range(max(layer_count, 1)))
    else:
        yield Weight(tensor, layer_count, operation)


def _role(tensor: Tensor) -> str:
    """The name without its block and suffix: ffn_up, for blk.3.ffn_up.weight."""
    in_block = _IN_A_BLOCK.fullmatch(tensor.name)
    return (in_block[2] if in_block else tensor.name).removesuffix(".weight").removesuffix(".bias")


def _operation(tensor: Tensor, role: str) -> Operation:
    if role in _INPUTS:
        return Operation.LOOKUP
    if len(tensor.shape) < 2 or tensor.name.endswith(".bias") or _ELEMENTWISE_MATRICES.search(role):
        return Operation.ELEMENTWISE
    return Operation.MULTIPLY_EXPERTS if role.endswith("exps") else Operation.MULTIPLY


def _creation_rank(weight: Weight, layer_count: int) -> tuple[int, int]:
    if weight.layer is None:
        return (-2, 0)
    if weight.layer == layer_count:
        return (-1, int(weight.operation is Operation.MULTIPLY))
    return (weight.layer, _RANKS.get(_role(weight.tensor), len(_RANKS)))

"""What llama.cpp's Vulkan back end accepts on a device."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from loadscope._base.errors import InputError
from loadscope._base.units import GIB, format_bytes
from loadscope._plan.device import Device
from loadscope._plan.weights import Operation, Weight

BLOCK_SIZE_VARIABLE = "GGML_VK_SUBALLOCATION_BLOCK_SIZE"
MAX_ALLOCATION_VARIABLE = "GGML_VK_FORCE_MAX_ALLOCATION_SIZE"
MAX_BUFFER_VARIABLE = "GGML_VK_FORCE_MAX_BUFFER_SIZE"

_PROBE_BYTES_PER_VALUE = 512 * 4  # a trial batch of 512 tokens, in float32
# Listed by exclusion, so that a type newer than this table goes to the device.
_WITHOUT_KERNELS = frozenset({"TQ1_0", "TQ2_0", "Q8_1", "Q8_K", "F64", "I8", "I16", "I32", "I64"})
_ELEMENTWISE_TYPES = frozenset({"F32", "F16"})


@dataclass(frozen=True, slots=True)
class BackendLimits:
    tensor_bytes: int
    block_bytes: int


def limits_of(device: Device, variables: Mapping[str, str]) -> BackendLimits:
    limits = device.limits
    tensor_bytes = _size(variables, MAX_BUFFER_VARIABLE, limits.max_buffer_bytes)
    if not limits.indexes_64_bits:
        tensor_bytes = min(tensor_bytes, limits.max_storage_range_bytes)
    allocation_bytes = _size(variables, MAX_ALLOCATION_VARIABLE, limits.max_allocation_bytes)
    block_bytes = min(_size(variables, BLOCK_SIZE_VARIABLE, GIB), allocation_bytes)
    return BackendLimits(tensor_bytes, block_bytes)


def refusal(weight: Weight, limits: BackendLimits, experts_used: int) -> str | None:
    """Why the device would not take this weight, as the end of a sentence. None if it would."""
    type_name = weight.tensor.type_name
    if weight.operation is Operation.ELEMENTWISE:
        has_kernel = type_name in _ELEMENTWISE_TYPES
    else:
        has_kernel = type_name not in _WITHOUT_KERNELS
    if not has_kernel:
        return f"llama.cpp has no Vulkan kernel for that use of {type_name}"
    limit = f"the {format_bytes(limits.tensor_bytes)} that it allows in one buffer"
    if weight.tensor.size_bytes > limits.tensor_bytes:
        return f"the size exceeds {limit}"
    if _probe_bytes(weight, experts_used) > limits.tensor_bytes:
        return f"the result for 512 tokens would exceed {limit}"
    return None


def _probe_bytes(weight: Weight, experts_used: int) -> int:
    """The largest operand of the trial operation that llama.cpp asks the device about."""
    shape = weight.tensor.shape or (1,)
    match weight.operation:
        case Operation.LOOKUP:
            return shape[0] * _PROBE_BYTES_PER_VALUE
        case Operation.MULTIPLY:
            return max(shape[:2]) * prod(shape[2:]) * _PROBE_BYTES_PER_VALUE
        case Operation.MULTIPLY_EXPERTS:
            return max(shape[:2]) * experts_used * _PROBE_BYTES_PER_VALUE
        case Operation.ELEMENTWISE:
            return prod(shape) * 4


def _size(variables: Mapping[str, str], name: str, default_bytes: int) -> int:
    if name not in variables:
        return default_bytes
    text = variables[name].strip()
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text)):
        raise InputError(
            f"{name} is set to '{text}'.", "Set it to a number of bytes above 0, or unset it."
        )
    return int(text)

"""Builds GGUF files byte by byte, for what no honest writer would produce."""

import struct

F32, Q8_0 = 0, 8
U8, U32, STRING, ARRAY = 0, 4, 8, 9


def text(value):
    data = value if isinstance(value, bytes) else value.encode()
    return struct.pack("<Q", len(data)) + data


def key(name, type_code, payload):
    return text(name) + struct.pack("<I", type_code) + payload


def number_key(name, value):
    return key(name, U32, struct.pack("<I", value))


def text_key(name, value):
    return key(name, STRING, text(value))


def array(type_code, length, payload=b""):
    return struct.pack("<IQ", type_code, length) + payload


def tensor(name, shape=(8,), type_code=F32, offset=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_code, offset)


def opening(tensor_count, key_count, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensor_count, key_count)


def header(keys=(), tensors=(), version=3):
    return opening(len(tensors), len(keys), version) + b"".join([*keys, *tensors])


def file_of(keys=(), tensors=(), data_bytes=0, version=3):
    head = header(keys, tensors, version)
    return head + bytes(-len(head) % 32) + b"\xee" * data_bytes


def vocabulary_keys(tokens, merges=0):
    """The shape of a real tokenizer: its words, their types and scores, and the merges."""
    words = b"".join(text(f"▁w{index:x}") for index in range(tokens))
    pairs = b"".join(text(f"▁a{index:x} b{index % 97}") for index in range(merges))
    return [
        key("tokenizer.ggml.tokens", ARRAY, array(STRING, tokens, words)),
        key("tokenizer.ggml.token_type", ARRAY, array(U32, tokens, bytes(4 * tokens))),
        key("tokenizer.ggml.scores", ARRAY, array(U32, tokens, bytes(4 * tokens))),
        key("tokenizer.ggml.merges", ARRAY, array(STRING, merges, pairs)),
    ]

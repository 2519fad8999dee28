"""Reading an ONNX file, as far as a board needs to. The `onnx` package would add 25 MB to the daemon."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from farwatch.edge.config.events import MAX_MODEL_BYTES
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import read_whole

_SEAL = b"\x32\x47sha256:"  # a last field of the ONNX message: its doc_string, of 71 bytes
_SEALED_BYTES = len(_SEAL) + 64

# The names and numbers are those of onnx.proto. A list means a repeated field.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {"node": (1, ["Node"]), "name": (2, "string"), "initializer": (5, ["Tensor"])},
    "Node": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "op_type": (4, "string"),
        "attribute": (5, ["Attribute"]),
    },
    "Attribute": {"name": (1, "string"), "f": (2, "float"), "i": (3, "int64"), "ints": (8, ["int64"])},
    "Tensor": {
        "dims": (1, ["int64"]),
        "data_type": (2, "int32"),
        "float_data": (4, ["float"]),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
    },
}


def sealed(model: bytes) -> bytes:
    """Add a checksum, since nothing else in an ONNX file shows that a weight has changed."""
    return model + _SEAL + hashlib.sha256(model).hexdigest().encode()


def read_model(path: Path) -> bytes:
    data = read_whole(path, MAX_MODEL_BYTES)
    model, end = data[:-_SEALED_BYTES], data[-_SEALED_BYTES:]
    if end.startswith(_SEAL) and sealed(model) != data:  # a file that another tool has saved has no seal
        raise InputError(f"{path}: this model is damaged: its checksum is wrong")
    return data


def graph_of(model: bytes) -> Any:
    """None if these bytes hold no graph."""
    try:
        graph = _model_type().FromString(model).graph
    except DecodeError:
        return None
    return graph if graph.node else None


@cache
def _model_type() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="model.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label, kind = ("LABEL_REPEATED", kind[0]) if isinstance(kind, list) else ("LABEL_OPTIONAL", kind)
            of_kind = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=label, **of_kind)
    return message_factory.GetMessages([file])["Model"]

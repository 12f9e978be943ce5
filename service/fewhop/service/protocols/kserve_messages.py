"""The Open Inference Protocol's messages, as JSON and with its binary tensor extension."""

import math
import struct
import zlib
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, StrictBool, StrictInt, ValidationError

from fewhop.core.errors import FewhopError, explained, listed, quoted
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.jit import Array
from fewhop.service.limits import MAX_INFLATED_BYTES, MAX_NODES, check, checked_request, json_object

_INTEGERS = {
    f"{sign}INT{bits}": np.dtype(f"<{kind}{bits // 8}")
    for sign, kind in (("", "i"), ("U", "u"))
    for bits in (64, 32, 16, 8)
}
_LENGTH = struct.Struct("<I")
Count = Annotated[StrictInt, Field(ge=0, lt=2**63)]


class InputParameters(BaseModel):
    binary_data_size: Count | None = None


class Input(BaseModel):
    name: str
    shape: Annotated[list[Count], Field(max_length=2)]
    datatype: str
    parameters: InputParameters | None = None
    data: list[Any] | None = None


class OutputParameters(BaseModel):
    binary_data: StrictBool | None = None


class WantedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferenceParameters(BaseModel):
    binary_data_output: StrictBool = False
    min_graph_version: Count | None = None
    timeout: Annotated[Count, Field(description="Microseconds to wait in a queue.")] = 0
    at: Annotated[Any, Field(description="For linked tables: answer as of this time.")] = None
    assume: Annotated[
        Any, Field(description="A change that holds for this request alone, as JSON text.")
    ] = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: InferenceParameters | None = None
    inputs: Annotated[list[Input], Field(min_length=1, max_length=1)]
    outputs: Annotated[list[WantedOutput], Field(max_length=8)] | None = None


class Output(BaseModel):
    name: str
    shape: list[int]
    datatype: str
    parameters: dict[str, int] | None = None
    data: list[Any] | None = None


class InferenceReply(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, int | str]
    outputs: list[Output]


@dataclass(frozen=True)
class Asked:
    request: InferenceRequest
    parameters: InferenceParameters
    question: PredictRequest

    def outputs(self, names: list[str], *optional: str) -> dict[str, bool]:
        """Those that are wanted, by default all `names`, and whether each is wanted in binary."""
        usual, wanted = self.parameters.binary_data_output, {}
        for output in self.request.outputs or ():
            if output.name not in (known := [*names, *optional]):
                raise FewhopError(
                    f"outputs: there is no {quoted(output.name)}. Choose from: {listed(known)}."
                )
            binary = output.parameters.binary_data if output.parameters else None
            wanted[output.name] = usual if binary is None else binary
        return wanted or dict.fromkeys(names, usual)


def read(body: bytes, json_length: bytes | None, encoding: bytes | None) -> Asked:
    """The last two are the headers Inference-Header-Content-Length and Content-Encoding."""
    if encoding in (b"gzip", b"deflate"):
        body = _inflated(body)
    end = len(body)
    if json_length is not None:
        if not (json_length.isdigit() and len(json_length) < 10 and int(json_length) <= end):
            raise FewhopError(
                "Inference-Header-Content-Length must be the length of the body's JSON part."
            )
        end = int(json_length)
    try:
        request = InferenceRequest.model_validate(json_object(body[:end]))
    except ValidationError as error:
        raise FewhopError(f"{explained(error)}.") from error
    parameters = request.parameters or InferenceParameters()
    fields = {"at": parameters.at, "assume": _assumed(parameters.assume)}
    fields["nodes"] = _ids(request.inputs[0], body[end:])
    return Asked(request, parameters, checked_request(fields))


def write(
    fields: dict[str, Any], tensors: dict[str, list[str] | Array], wanted: dict[str, bool]
) -> tuple[bytes, bytes | None]:
    """A reply's JSON part, and its binary part if it has one. A list is text; an array, FP32."""
    outputs, parts = [], []
    for name, binary in wanted.items():
        text = isinstance(tensor := tensors[name], list)
        shape = [len(tensor)] if isinstance(tensor, list) else tensor.shape
        output: dict[str, Any] = {"name": name, "shape": shape}
        output["datatype"] = "BYTES" if text else "FP32"
        if binary:
            parts.append(_packed(tensor))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
        else:
            output["data"] = tensor if isinstance(tensor, list) else tensor.ravel().tolist()
        outputs.append(output)
    return orjson.dumps(fields | {"outputs": outputs}), b"".join(parts) if parts else None


def _assumed(given: Any) -> Any:
    """The protocol's parameters are text, numbers and booleans. An object is taken too."""
    try:
        return json_object(given.encode()) if isinstance(given, str) else given
    except FewhopError as error:
        reason = str(error).replace("The body", "its text")
        raise FewhopError(f"parameters.assume: {reason}", error.code) from error


def _ids(tensor: Input, binary: bytes) -> list[Any]:
    if tensor.datatype != "BYTES" and tensor.datatype not in _INTEGERS:
        raise FewhopError(
            f"inputs[0].datatype: node ids are BYTES or integers, not {quoted(tensor.datatype)}."
        )
    check(count := math.prod(tensor.shape), MAX_NODES, "nodes")
    if tensor.data is not None:
        flat = (id for row in tensor.data for id in (row if isinstance(row, list) else [row]))
        ids = list(islice(flat, MAX_NODES + 1))
    elif not tensor.parameters or tensor.parameters.binary_data_size != len(binary):
        raise FewhopError(
            f"inputs[0] needs data, or a binary_data_size of the {len(binary):,} bytes that "
            "follow the JSON part."
        )
    else:
        ids = _unpacked(binary, tensor.datatype)
    if len(ids) != count:
        raise FewhopError(f"inputs[0]: its shape is {tensor.shape}, but its data does not fill it.")
    if any(isinstance(id, dict) for id in ids):
        raise FewhopError("inputs[0].data must hold node ids. Describe a node to /v1/predict.")
    return ids


def _unpacked(binary: bytes, datatype: str) -> list[Any]:
    """Stops just past the limit on nodes, which no shape that was let through can match."""
    ids: list[Any] = []
    try:
        if datatype != "BYTES":
            return list(np.frombuffer(binary, _INTEGERS[datatype])[: MAX_NODES + 1].tolist())
        at = 0
        while at < len(binary) and len(ids) <= MAX_NODES:
            (length,) = _LENGTH.unpack_from(binary, at)
            (text,) = struct.unpack_from(f"{length}s", binary, at + _LENGTH.size)
            ids.append(text.decode())
            at += _LENGTH.size + length
    except (ValueError, struct.error) as error:
        raise FewhopError(
            f"inputs[0]: its binary data is not {datatype}. Text must be UTF-8, each after its "
            "length in four bytes, and all numbers little-endian."
        ) from error
    return ids


def _packed(tensor: list[str] | Array) -> bytes:
    if isinstance(tensor, list):
        return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, tensor))
    return tensor.astype("<f4").tobytes()


def _inflated(body: bytes) -> bytes:
    try:
        body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_INFLATED_BYTES + 1)
    except zlib.error as error:
        raise FewhopError("The body is not compressed as Content-Encoding says.") from error
    check(len(body), MAX_INFLATED_BYTES, "bytes or more")
    return body

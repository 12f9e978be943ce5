"""The Open Inference Protocol's messages, as JSON and with its binary tensor extension."""

import math
import struct
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    model_validator,
)

from fewhop.core.errors import FewhopError, explained, listed, quoted
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.jit import Array
from fewhop.service.limits import MAX_NODES, check
from fewhop.service.parsing import checked_request, json_object, json_value

_INTEGERS = {
    f"{sign}INT{bits}": np.dtype(f"<{kind}{bits // 8}")
    for sign, kind in (("", "i"), ("U", "u"))
    for bits in (64, 32, 16, 8)
}
_LENGTH = struct.Struct("<I")
Count = Annotated[StrictInt, Field(ge=0, lt=2**63)]
ContentType = Annotated[
    Literal["str", "np", "pd"] | None,
    Field(description="MLServer's clients send it. These three leave the values as they are."),
]
_MISSING_EXTENSIONS = {
    "classification": 'Ask for the output "labels" or "scores" as it is',
    "sequence_id": "No request depends on an earlier one, so leave it out",
    "shared_memory_region": "Send and receive tensors in the body",
}
"""By the parameter that calls for one of Triton's extensions, what to do instead."""


def _as_in_predict(name: str, *remarks: str) -> Any:
    """Describe a parameter that is passed on to `PredictRequest`, which declares the option."""
    description = PredictRequest.model_fields[name].description or ""
    return Field(description=" ".join([description, *remarks]))


class RequestPart(BaseModel):
    """A part of a request. It refuses a name that it lacks, which might have changed the answer."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls.model_fields
        for name in given:
            if name in _MISSING_EXTENSIONS:
                raise ValueError(f"{quoted(name)} is not supported. {_MISSING_EXTENSIONS[name]}")
            if name not in known:
                raise ValueError(f"there is no {quoted(name)}. Choose from: {listed(known)}")
        return given


class InputParameters(RequestPart):
    binary_data_size: Count | None = None
    content_type: ContentType = None


class Input(RequestPart):
    name: str
    shape: Annotated[list[Count], Field(max_length=2)]
    datatype: str
    parameters: InputParameters | None = None
    data: list[Any] | None = None


class OutputParameters(RequestPart):
    binary_data: StrictBool | None = None
    content_type: ContentType = None


class WantedOutput(RequestPart):
    name: str
    parameters: OutputParameters | None = None


class InferenceParameters(RequestPart):
    binary_data_output: StrictBool = False
    min_graph_version: Annotated[Count | None, _as_in_predict("min_graph_version")] = None
    timeout: Annotated[Count, Field(description="Microseconds to wait in a queue.")] = 0
    task: Annotated[Any, _as_in_predict("task")] = None
    at: Annotated[Any, _as_in_predict("at")] = None
    assume: Annotated[Any, _as_in_predict("assume", "It may be JSON text.")] = None
    top_k: Annotated[Any, Field(description="For a ranking: how many items to list, or 10.")] = None
    candidates: Annotated[Any, _as_in_predict("candidates", "It may be JSON text.")] = None
    exclude: Annotated[Any, _as_in_predict("exclude", "It may be JSON text.")] = None
    priority: Annotated[Count, Field(description="Queues have one level, which all share.")] = 0
    content_type: ContentType = None


class InferenceRequest(RequestPart):
    id: str | None = None
    model_name: Annotated[
        str | None, Field(description="KServe's client sends it. It must be the path's model.")
    ] = None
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
    """A request in this protocol, and the same as a `question` that the scorer takes."""

    request: InferenceRequest
    parameters: InferenceParameters
    question: PredictRequest

    def outputs(self, names: list[str], *optional: str) -> dict[str, bool]:
        """Return the wanted outputs, by default all `names`, and whether each is to be binary."""
        usual, wanted = self.parameters.binary_data_output, {}
        for output in self.request.outputs or ():
            if output.name not in (known := [*names, *optional]):
                raise FewhopError(
                    f"outputs: there is no {quoted(output.name)}. Choose from: {listed(known)}."
                )
            binary = output.parameters.binary_data if output.parameters else None
            wanted[output.name] = usual if binary is None else binary
        return wanted or dict.fromkeys(names, usual)


def read(body: bytes, json_length: bytes | None) -> Asked:
    """Parse a request. `json_length` is its header Inference-Header-Content-Length."""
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
    fields = {"at": parameters.at, "assume": _unquoted(parameters.assume, "assume")}
    optional = {
        "task": parameters.task,
        "top_k": parameters.top_k,
        "candidates": _unquoted(parameters.candidates, "candidates"),
        "exclude": _unquoted(parameters.exclude, "exclude"),
    }
    fields |= {name: value for name, value in optional.items() if value is not None}
    fields["nodes"] = _ids(request.inputs[0], body[end:])
    return Asked(request, parameters, checked_request(fields))


def write(
    fields: dict[str, Any], tensors: dict[str, list[str] | Array], wanted: dict[str, bool]
) -> tuple[bytes, bytes | None]:
    """Return a reply's JSON part, and any binary part. A list is text, and an array is FP32."""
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


def _unquoted(given: Any, name: str) -> Any:
    """Parse a parameter's JSON text, since the protocol has no lists or objects among parameters.

    A list or an object is taken too.
    """
    try:
        return json_value(given.encode()) if isinstance(given, str) else given
    except FewhopError as error:
        reason = str(error).replace("The body", "its text")
        raise FewhopError(f"parameters.{name}: {reason}", error.code) from error


def _ids(tensor: Input, binary: bytes) -> list[Any]:
    if tensor.datatype != "BYTES" and tensor.datatype not in _INTEGERS:
        raise FewhopError(
            f"inputs[0].datatype: node ids are BYTES or integers, not {quoted(tensor.datatype)}."
        )
    check(count := math.prod(tensor.shape), MAX_NODES, "nodes")
    if tensor.data is not None:
        if binary:
            raise FewhopError("inputs[0] has data, and binary data follows too. Send one of them.")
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
    """Read ids up to just past the limit on nodes, which no accepted shape can match."""
    ids: list[Any] = []
    try:
        if datatype != "BYTES":
            return list(np.frombuffer(binary, _INTEGERS[datatype])[: MAX_NODES + 1].tolist())
        offset = 0
        while offset < len(binary) and len(ids) <= MAX_NODES:
            (length,) = _LENGTH.unpack_from(binary, offset)
            (text,) = struct.unpack_from(f"{length}s", binary, offset + _LENGTH.size)
            ids.append(text.decode())
            offset += _LENGTH.size + length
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

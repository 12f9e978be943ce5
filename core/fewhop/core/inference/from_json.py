"""Validates a request that came as JSON, whose ids and values seldom need converting."""

from typing import Annotated, Any

from pydantic import Field, InstanceOf, TypeAdapter, ValidationError

from fewhop.core.inference.messages import InlineNode, Node, PredictRequest, parsed
from fewhop.core.schema.change import FIELDS_SEEN
from fewhop.core.schema.columns import MAX_TEXT_LENGTH

_TextId = Annotated[str, Field(strict=True, min_length=1, max_length=MAX_TEXT_LENGTH)]
_IN_TURN = Field(union_mode="left_to_right")


class _JsonNode(InlineNode):
    """An inline node whose ids are text. JSON has no arrays, frames or records to convert."""

    id: _TextId | None = None
    features: InstanceOf[list[Any]] | InstanceOf[dict[str, Any]] | None = None
    neighbors: Annotated[list[_TextId], Field(fail_fast=True)] | None = None


class _JsonRequest(PredictRequest):
    """It accepts just what `PredictRequest` does.

    It first tries the forms that pydantic checks with no call of Python, in half of the time.
    """

    nodes: Annotated[list[Annotated[_TextId | _JsonNode | Node, _IN_TURN]], Field(fail_fast=True)]


_validate = TypeAdapter(_JsonRequest).validator.validate_python


def request_from_json(fields: dict[str, Any]) -> PredictRequest:
    """Return the request that has these fields, as a JSON parser gave them. Raises FewhopError."""
    if len(fields) > FIELDS_SEEN:  # It is refused, and that must not take a complaint for each.
        return parsed(PredictRequest, fields)
    try:
        request: PredictRequest = _validate(fields)
    except ValidationError:
        # That error has a complaint for each form that was tried. This one has only the cause.
        return parsed(PredictRequest, fields)
    return request

"""A change as users write it: one atomic batch of node and edge writes."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field

from fewhop.core.errors import quoted
from fewhop.core.graph.ids import as_text
from fewhop.core.graph.schema import Features


def _as_features(value: Any) -> Features:
    """Only the shape is checked here. The values are checked against the graph's schema."""
    if hasattr(value, "tolist"):  # an array or a tensor
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return {name: v.item() if isinstance(v, np.generic) else v for name, v in value.items()}
    raise ValueError(f"must be a list or an object by column name, not {quoted(value)}")


def _as_edge(value: object) -> tuple[str, str]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("an edge must be a list of two node ids")
    return as_text(value[0]), as_text(value[1])


_Value = float | bool | str | None
Text = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | int)]
Edge = Annotated[
    tuple[str, str], BeforeValidator(_as_edge, json_schema_input_type=tuple[str | int, str | int])
]
FeatureValues = Annotated[
    Any, BeforeValidator(_as_features, json_schema_input_type=list[_Value] | dict[str, _Value])
]


class Message(BaseModel):
    """A part of a request. An unknown field is refused, since it is most likely a misspelt one."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Upsert(Message):
    """Adds a node, or updates the fields that it names. A null clears a field."""

    id: Text
    features: FeatureValues | None = None
    label: Text | None = None


class Change(Message):
    """Its parts apply in the order below, all or none."""

    upsert_nodes: Annotated[list[Upsert], FailFast()] = Field(default_factory=list)
    add_edges: Annotated[list[Edge], FailFast()] = Field(default_factory=list)
    remove_edges: Annotated[list[Edge], FailFast()] = Field(default_factory=list)
    remove_nodes: Annotated[list[Text], FailFast()] = Field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(part) for _, part in self)

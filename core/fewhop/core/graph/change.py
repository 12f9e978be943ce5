"""A change as users write it: one atomic batch of node and edge writes."""

from datetime import date
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field

from fewhop.core.errors import quoted
from fewhop.core.graph.schema import Features, as_text


def _as_features(value: Any) -> Features:
    """Only the shape is checked here. The values are checked against the graph's schema."""
    if hasattr(value, "tolist"):  # an array or a tensor
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value)) if set(map(type, value)) - {float, int} else list(value)
    if isinstance(value, dict):
        return {
            name if type(name) is str else as_text(name): _plain(each)
            for name, each in value.items()
        }
    raise ValueError(f"must be a list or an object by column name, not {quoted(value)}")


def _plain(value: Any) -> Any:
    """What a Python caller may pass, as JSON would bring it."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[s]")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    return list(value) if isinstance(value, tuple | set) else value


def _as_label(value: object) -> str | tuple[str, ...] | float:
    """An integer becomes text, and the graph decides whether that is a class or a number."""
    if isinstance(value, float | np.floating):
        if not np.isfinite(value):
            raise ValueError(f"is {value}. Send null to clear a label")
        return float(value)
    if isinstance(value, list | tuple):
        return tuple(sorted(set(map(as_text, value))))
    return as_text(value)


def _as_edge(value: object) -> tuple[str, str]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("an edge must be a list of two node ids")
    return as_text(value[0]), as_text(value[1])


def _as_added_edge(value: object) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple) or len(value) not in (2, 3):
        raise ValueError("an edge must be a list of two node ids, and then its features if any")
    pair = as_text(value[0]), as_text(value[1])
    if len(value) == 2 or value[2] is None:
        return pair
    try:
        return *pair, _as_features(value[2])
    except ValueError as error:
        raise ValueError(f"its features {error}") from error


_Id = str | int
_Numbers = list[float | None] | dict[str, float | None]
_Value = float | bool | str | list[float | str | None] | None
Text = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | int)]
Labels = Annotated[
    str | tuple[str, ...] | float,
    BeforeValidator(_as_label, json_schema_input_type=str | float | list[str | int]),
]
Edge = Annotated[tuple[str, str], BeforeValidator(_as_edge, json_schema_input_type=tuple[_Id, _Id])]
AddedEdge = Annotated[
    tuple[Any, ...],
    BeforeValidator(
        _as_added_edge, json_schema_input_type=tuple[_Id, _Id] | tuple[_Id, _Id, _Numbers | None]
    ),
]
EdgeValues = Annotated[Any, BeforeValidator(_as_features, json_schema_input_type=_Numbers)]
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
    label: Labels | None = None


class Change(Message):
    """Its parts apply in the order below, all or none."""

    upsert_nodes: Annotated[list[Upsert], FailFast()] = Field(default_factory=list)
    add_edges: Annotated[list[AddedEdge], FailFast()] = Field(default_factory=list)
    remove_edges: Annotated[list[Edge], FailFast()] = Field(default_factory=list)
    remove_nodes: Annotated[list[Text], FailFast()] = Field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(part) for _, part in self)

"""Keeps, of an inline node's values, those that a release has learnt from, and names the rest."""

from typing import Any

from fewhop.core.errors import quoted
from fewhop.core.schema.columns import Features, FeatureSchema, Field
from fewhop.core.schema.values import by_name, unknown_name
from fewhop.core.schema.vocabulary import alias

MAX_WARNINGS = 20


class FeatureFilter:
    """For one request. What it leaves out changes no score, and counts against no limit."""

    def __init__(self, release: FeatureSchema) -> None:
        self._release = release
        self.warnings: dict[str, None] = {}

    def of(self, features: Features, graph: FeatureSchema, place: str, *, extend: bool) -> Features:
        """Without `extend`, a column that neither the release nor the graph has is refused."""
        if isinstance(features, list):
            if graph.all_numbers:
                return features
            features = by_name(graph, features, place)
        fields, kept = self._release.fields, {}
        for name, value in features.items():
            if name in fields:
                kept[name] = self._value(fields[name], value)
            elif name in self._release.positions or self._is_member(name, graph):
                kept[name] = value
            elif not (extend or name in graph.fields or name in graph.positions):
                raise unknown_name("column", name, graph.fields, place)
            elif value is not None:
                self._warn("column {}", name)
        return kept

    def _is_member(self, name: str, graph: FeatureSchema) -> bool:
        """Whether it is the column of a set's member, which a release need not name."""
        if (position := graph.positions.get(name)) is None:
            return False
        return (column := graph.columns[position]).kind == "set" and (
            column.group in self._release.fields
        )

    def _value(self, field: Field, value: Any) -> Any:
        if field.first.kind == "category" and type(value) in (str, int):
            return value if self._knows(field, value) else None
        if field.first.kind == "set" and isinstance(value, list):
            return [
                member
                for member in value
                if type(member) not in (str, int)  # which the writer refuses
                or self._knows(field, member)
            ]
        return value

    def _knows(self, field: Field, value: object) -> bool:
        def has(name: str) -> bool:
            if field.first.kind == "set":
                return f"{field.name}[{name}]" in self._release.positions
            return name in field.first.codes

        if not (known := has(str(value)) or has(alias(str(value)))):
            self._warn("{} in the column {}", value, field.name)
        return known

    def _warn(self, what: str, *values: object) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            what = what.format(*map(quoted, values))
            self.warnings[f"This release has no {what}, so it was not used."] = None

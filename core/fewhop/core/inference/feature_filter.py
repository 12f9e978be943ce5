"""Keeps, of an inline node's values, those that a release has learnt from, and names the rest."""

from typing import Any

from fewhop.core.errors import quoted
from fewhop.core.schema.columns import Features, FeatureSchema, Field
from fewhop.core.schema.values import by_name, unknown_name
from fewhop.core.schema.vocabulary import alias

MAX_WARNINGS = 20


class FeatureFilter:
    """Filters the nodes of one request, and collects its warnings.

    What it leaves out changes no score, and counts against no limit.
    """

    def __init__(self, release: FeatureSchema) -> None:
        self._release = release
        self.warnings: dict[str, None] = {}

    def of(self, features: Features, graph: FeatureSchema, place: str, *, extend: bool) -> Features:
        """Return those of a node's parsed `features` that the release knows.

        Without `extend`, a column that neither the release nor the `graph` has is refused.
        """
        if isinstance(features, list):
            features = by_name(graph, features, place)
        fields, kept = self._release.fields, {}
        for name, value in features.items():
            if name in fields:
                kept[name] = self._known_part(fields[name], value)
            elif name in self._release.positions or self._is_member(name, graph):
                kept[name] = value
            elif not (extend or name in graph.fields or name in graph.positions):
                raise unknown_name("column", name, graph.fields, place)
            elif value is not None:
                self._warn("column {}", name)
        return kept

    def _is_member(self, name: str, graph: FeatureSchema) -> bool:
        """Say whether `name` is the column of a set's member, which a release need not name."""
        if name not in graph.positions:
            return False
        group = graph.columns[graph.positions[name]].group
        if group is None or group not in self._release.fields:
            return False
        return graph.fields[group].kind.has_members

    def _known_part(self, field: Field, value: Any) -> Any:
        """Return a value without the category or the members that the release lacks."""
        if field.kind.has_categories:
            return value if self._keeps(field, value) else None
        if field.kind.has_members and isinstance(value, list):
            return [member for member in value if self._keeps(field, member)]
        return value

    def _keeps(self, field: Field, word: object) -> bool:
        """Say whether to keep a category or a member. What is no word is kept, to be refused."""
        if type(word) not in (str, int):
            return True
        if self._has(field, str(word)) or self._has(field, alias(str(word))):
            return True
        self._warn("{} in the column {}", word, field.name)
        return False

    def _has(self, field: Field, word: str) -> bool:
        if field.kind.has_members:
            return f"{field.name}[{word}]" in self._release.positions
        return word in field.first.codes

    def _warn(self, what: str, *values: object) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            what = what.format(*map(quoted, values))
            self.warnings[f"This release has no {what}, so it was not used."] = None

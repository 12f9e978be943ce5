"""What is particular to a request on a plain graph: it has inline nodes, and no times."""

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.cleaning import cleaned_values
from fewhop.core.inference.explain import explain_node
from fewhop.core.inference.feature_filter import FeatureFilter
from fewhop.core.inference.messages import Explanation, InlineNode, Reply, Timing
from fewhop.core.inference.question import Question
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Features
from fewhop.core.schema.times import ALWAYS

_NO_ID = ""
"""An inline node that comes without an id has this one, which no stored node can have."""


class NodeQuestion(Question[CsrView]):
    """A question about nodes. `Question` explains the methods."""

    EXPLANATION_COST = 3  # It takes a push, and one more run of the network.
    _filter: FeatureFilter | None = None
    """It is made once there are values to filter, and then holds the warnings."""

    def _checked_time(self) -> int:
        if self.request.at is not None:
            raise FewhopError(
                "at: this graph has no times, so it answers only as of now. Leave it out."
            )
        return ALWAYS

    def _after_assuming(self, change: Change) -> None:
        for index, upsert in enumerate(change.upsert_nodes):
            if upsert.features is not None:
                self._filtered(upsert.features, f"assume.upsert_nodes[{index}]", extend=True)
        inline = sum(not isinstance(node, str) for node in self.request.nodes)
        self._view = self._view.ready_for_nodes(inline)

    def _find(self, node_id: str) -> int | None:
        return self._view.row(node_id)

    def _unknown_id(self, node_id: str, place: str) -> FewhopError:
        return self._view.unknown_id(node_id, place, "Add it first, or set skip_unknown.")

    def _with_inline_node(self, node: InlineNode, place: str) -> tuple[CsrView, int]:
        accepted = self._is_accepted
        features, on_edges = node.features, node.edge_features
        if not accepted:
            features, on_edges = cleaned_values(self._stored.feature_schema, node, place)
        if features is not None:
            features = self._filtered(features, place, extend=node.extend or accepted)
        return self._view.with_node(
            self._stored_id(node.id) if node.id else _NO_ID,
            features,
            neighbors=node.neighbors or [],
            edge_features=on_edges,
            place=place,
            respell=self._stored_id,
            on_unknown=self._skip_unknown,
        )

    def _explain(self, view: CsrView, node: int) -> Explanation:
        return explain_node(self._released.model, view, node)

    def _reply(self, timing: Timing) -> Reply:
        released, version = self._released, self._stored.version
        unknown, warnings = [*self._unknown], [*self._warnings]
        return Reply(
            released.name, released.release, version, self.predictions, timing, unknown, warnings
        )

    def _filtered(self, features: Features, place: str, *, extend: bool) -> Features:
        """Return those of a node's values that the release reads, and warn of the others."""
        schema = self._view.feature_schema
        if isinstance(features, list) and schema.all_numbers:
            return features  # Such a list names no column and no category.
        if self._filter is None:
            self._filter = FeatureFilter(self._released.schema)
            self._warnings = self._filter.warnings
        return self._filter.of(features, schema, f"{place}.features", extend=extend)

"""One request in a batch: it adds its nodes, and makes its reply of the batch's scores."""

from dataclasses import replace
from typing import Any

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.csr.attach import attached
from fewhop.core.graph.csr.draft import Draft, unknown_node
from fewhop.core.graph.csr.overlay import base_for_drafts
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timeline import unknown_row
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.cleaning import LoggedRequest, cleaned_request
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.explain import explain_node
from fewhop.core.inference.explain_rows import explain_rows
from fewhop.core.inference.feature_filter import MAX_WARNINGS, FeatureFilter
from fewhop.core.inference.messages import (
    AnyPrediction,
    Explanation,
    InlineNode,
    PredictRequest,
    Reply,
    TimedReply,
    Timing,
)
from fewhop.core.inference.model import Model
from fewhop.core.inference.row_warnings import about_assumed, about_time
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Features, FeatureSchema
from fewhop.core.schema.times import NEVER, format_time, now

_NO_ID = ""  # which no stored node can have


class Question:
    def __init__(self, view: GraphView, request: PredictRequest) -> None:
        self._version, self._accepted = view.version, isinstance(request, LoggedRequest)
        self._request = request if self._accepted else cleaned_request(view, request)
        self._given: list[Any] = request.nodes
        """As they came. A reply spells each id as its caller did."""
        self._unknown: dict[str, None] = {}
        self._warnings: dict[str, None] = {}
        self._nodes: list[tuple[str | None, int, Explanation | None]] = []
        """The id, the place in the batch and the explanation of each node that is scored."""
        self._predictions: list[AnyPrediction] = []

    def decide(self, decision: Decision, scores: Array, hidden: Array | None, name: str) -> None:
        for node_id, place, why in self._nodes:
            found = decision.prediction(node_id, scores[place], self._request.top_k, name)
            if hidden is not None and self._request.embedding:
                found = replace(found, embedding=hidden[place].tolist())
            self._predictions.append(replace(found, explanation=why) if why else found)

    def reply(self, name: str, release: int, timing: Timing) -> Reply:
        unknown, warnings = [*self._unknown], [*self._warnings]
        return Reply(name, release, self._version, self._predictions, timing, unknown, warnings)


class NodeQuestion(Question):
    """On a plain graph."""

    def __init__(
        self,
        batch: Batch,
        model: Model,
        schema: FeatureSchema,
        view: GraphView,
        request: PredictRequest,
    ) -> None:
        super().__init__(view, request)
        request = self._request
        self._filter = FeatureFilter(schema)
        self._warnings = self._filter.warnings
        if request.at is not None:
            raise FewhopError(
                "at: this graph has no times, so it answers only as of now. Leave it out."
            )
        if request.assume:
            view = view.overlaid(request.assume, "assume.", accepted=self._accepted)
            for index, upsert in enumerate(request.assume.upsert_nodes):  # only to warn
                self._features(upsert.features, view, f"assume.upsert_nodes[{index}]", extend=True)
            if (inline := sum(not isinstance(node, str) for node in request.nodes)) > 1:
                view = base_for_drafts(view, inline)

        # Stored ids are all looked up first, so that an unknown one costs no scoring.
        rows: dict[str, int] = {}
        for index, node in enumerate(request.nodes):
            if isinstance(node, str):
                if (row := view.row(node)) is None:
                    self._miss(self._given[index], f"nodes[{index}]")
                else:
                    rows[node] = row
        places = {node: batch.add(view, row) for node, row in rows.items()}
        for index, (node, given) in enumerate(zip(request.nodes, self._given, strict=True)):
            if not isinstance(node, str):
                own, row = self._inline(view, node, given, f"nodes[{index}]")
                node_id, place = given.id, batch.add(own, row)
            elif node in rows:
                own, row, node_id, place = view, rows[node], given, places[node]
            else:
                continue
            why = explain_node(model, own, row) if request.explain else None
            self._nodes.append((node_id, place, why))

    def _inline(
        self, view: GraphView, node: InlineNode, given: InlineNode, place: str
    ) -> tuple[GraphView, int]:
        """Return the view with `node` in it, and its row. `given` is the node as it came."""
        node_id, others = node.id or _NO_ID, node.neighbors or []
        features = self._features(node.features, view, place, extend=node.extend or self._accepted)
        if not node.edge_features and (
            own := attached(view, node_id, features, others, f"{place}.features")
        ):
            return own, view.rows
        draft = Draft(view)
        row = draft.put(node_id, features, place)
        for index, (neighbor, spelt) in enumerate(zip(others, given.neighbors or [], strict=True)):
            if (other := draft.row(neighbor)) is not None:
                draft.set_edge(row, other, True)
                if node.edge_features and (values := node.edge_features[index]) is not None:
                    draft.write_edge(row, other, values, f"{place}.edge_features[{index}]")
            else:
                self._miss(spelt, f"{place}.neighbors[{index}]")
        return draft.view(), row

    def _miss(self, node_id: str, place: str) -> None:
        if not self._request.skip_unknown:
            raise unknown_node(node_id, place, "Add it first, or set skip_unknown.")
        self._unknown[node_id] = None

    def _features(
        self, given: Features | None, view: GraphView, place: str, *, extend: bool
    ) -> Features | None:
        if given is None:
            return None
        return self._filter.of(given, view.feature_schema, f"{place}.features", extend=extend)


class TimedQuestion(Question):
    """On linked tables."""

    def __init__(
        self,
        batch: Batch,
        model: Model,
        decision: Decision,
        view: GraphView,
        request: PredictRequest,
    ) -> None:
        super().__init__(view, request)
        stored, self._at = view.tables, now() if request.at is None else request.at
        assert stored
        warnings = [*about_time(stored, self._at, getattr(model.encoder, "unit", NEVER))]
        if assumed := self._request.assume:
            view = view.overlaid(assumed, "assume.", accepted=self._accepted)
            assert view.tables
            warnings += about_assumed(stored, view.tables, self._at)
        self._warnings = dict.fromkeys(warnings[:MAX_WARNINGS])
        # Ids are all looked up first, so that an unknown one costs no scoring.
        found = self._find(view.tables or stored)
        explained: dict[int, Explanation] = {}
        for node, key in found:
            if request.explain and key not in explained:
                explained[key] = explain_rows(model, decision, view, (key, self._at))
            self._nodes.append((node, batch.add(view, (key, self._at)), explained.get(key)))

    def reply(self, name: str, release: int, timing: Timing) -> Reply:
        notes = [*self._unknown], [*self._warnings], format_time(self._at)
        return TimedReply(name, release, self._version, self._predictions, timing, *notes)

    def _find(self, tables: Tables) -> list[tuple[str, int]]:
        """The id and the key of each row that is scored."""
        subject, found, early = tables.schema.entity_table, [], []
        table = tables.schema.tables[subject]
        for index, node in enumerate(self._request.nodes):
            if not isinstance(node, str):
                raise FewhopError(
                    f"nodes[{index}]: must be an id of {table.name}. For a row that is not stored, "
                    "name its id here, and send it under assume, as upsert_rows."
                )
            time, given = tables.time_of(key := table.key(node)), self._given[index]
            if time == NEVER and not tables.is_linked(subject, key):
                if not self._request.skip_unknown:
                    remedy = "Send it first or under assume, or set skip_unknown."
                    raise unknown_row(table, given, f"nodes[{index}]", remedy)
                self._unknown[given] = None
                continue
            if time > self._at and table.time:
                early.append(quoted(node))
            found.append((given, key))
        if early:
            self._warnings[
                f"By that time, {table.name} had no row for {listed(dict.fromkeys(early), 3)}. "
                "Such an id is scored by the rows that link to it."
            ] = None
        return found

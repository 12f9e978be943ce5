"""One request in a batch: it adds its nodes, and makes its reply of the batch's scores."""

from dataclasses import replace

from fewhop.core.errors import FewhopError
from fewhop.core.graph.changes.draft import Draft, patched, unknown_node
from fewhop.core.graph.changes.overlay import base_for_drafts
from fewhop.core.graph.columns.schema import Features, Schema
from fewhop.core.graph.columns.times import ALWAYS, NEVER, format_duration, format_time, now
from fewhop.core.graph.view import View
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.explain import explain
from fewhop.core.inference.explain_rows import explain_rows
from fewhop.core.inference.feature_filter import FeatureFilter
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
from fewhop.core.jit import Array

_NO_ID = ""  # which no stored node can have
_NO_ROW_YET = "An id had no row of its own by then, and was scored by the rows that link to it."


class Question:
    def __init__(self, view: View, request: PredictRequest) -> None:
        self._version, self._request = view.version, request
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

    def _miss(self, node_id: str, place: str) -> None:
        if not self._request.skip_unknown:
            raise unknown_node(node_id, place, "Add it first, or set skip_unknown.")
        self._unknown[node_id] = None


class NodeQuestion(Question):
    """On a plain graph."""

    def __init__(
        self, batch: Batch, model: Model, schema: Schema, view: View, request: PredictRequest
    ) -> None:
        super().__init__(view, request)
        self._filter = FeatureFilter(schema)
        self._warnings = self._filter.warnings
        if request.at is not None:
            raise FewhopError(
                "at: this graph has no times, so it answers only as of now. Leave it out."
            )
        if request.assume:
            view = patched(view, request.assume, "assume.")
            for index, upsert in enumerate(request.assume.upsert_nodes):
                self._features(upsert.features, view, f"assume.upsert_nodes[{index}]")  # to warn
            if (inline := sum(not isinstance(node, str) for node in request.nodes)) > 1:
                view = base_for_drafts(view, inline)

        # Stored ids are all looked up first, so that an unknown one costs no scoring.
        rows: dict[str, int] = {}
        for index, node in enumerate(request.nodes):
            if isinstance(node, str):
                if (row := view.row(node)) is None:
                    self._miss(node, f"nodes[{index}]")
                else:
                    rows[node] = row
        places = {node: batch.add(view, row) for node, row in rows.items()}
        for index, node in enumerate(request.nodes):
            if not isinstance(node, str):
                own, row = self._inline(view, node, f"nodes[{index}]")
                node_id, place = node.id, batch.add(own, row)
            elif node in rows:
                own, row, node_id, place = view, rows[node], node, places[node]
            else:
                continue
            why = explain(model, own, row) if request.explain else None
            self._nodes.append((node_id, place, why))

    def _inline(self, view: View, node: InlineNode, place: str) -> tuple[View, int]:
        draft = Draft(view)
        row = draft.put(node.id or _NO_ID, self._features(node.features, view, place), place)
        for index, neighbor in enumerate(node.neighbors or ()):
            if (other := draft.row(neighbor)) is not None:
                draft.set_edge(row, other, True)
                if node.edge_features and (values := node.edge_features[index]) is not None:
                    draft.write_edge(row, other, values, f"{place}.edge_features[{index}]")
            else:
                self._miss(neighbor, f"{place}.neighbors[{index}]")
        return draft.view(), row

    def _features(self, given: Features | None, view: View, place: str) -> Features | None:
        return None if given is None else self._filter.of(given, view.schema, f"{place}.features")


class TimedQuestion(Question):
    """On linked tables."""

    def __init__(
        self, batch: Batch, model: Model, decision: Decision, view: View, request: PredictRequest
    ) -> None:
        super().__init__(view, request)
        stored, self._at = view.tables, now() if request.at is None else request.at
        view = patched(view, request.assume, "assume.") if request.assume else view
        tables, at = view.tables, self._at
        assert stored
        assert tables
        if (
            stored.schema.timed
            and stored.newest != ALWAYS
            and at - stored.newest > getattr(model.encoder, "unit", NEVER)
        ):
            self._warnings[
                f"The newest stored row is {format_duration(at - stored.newest)} older than at, so "
                "every row's past looks quiet. Send the later rows, or set at."
            ] = None
        if tables.newest > max(at, stored.newest):
            self._warnings["A row under assume is later than at, so it was not used."] = None
        subject, seeds = tables.schema.subject, []
        table = tables.schema.tables[subject]
        for index, node in enumerate(request.nodes):
            if not isinstance(node, str):
                raise FewhopError(
                    f"nodes[{index}]: must be an id of {table.name}. For a row that is not stored, "
                    "name its id here, and send it under assume, as upsert_rows."
                )
            time = tables.time_of(key := table.key(node))
            if time == NEVER and not tables.is_linked(subject, key):
                self._miss(node, f"nodes[{index}]")
                continue
            if time > at and table.time:
                self._warnings[_NO_ROW_YET] = None
            seeds.append((node, (key, at)))
        for node, seed in seeds:
            why = explain_rows(model, decision, view, seed) if request.explain else None
            self._nodes.append((node, batch.add(view, seed), why))

    def reply(self, name: str, release: int, timing: Timing) -> Reply:
        notes = [*self._unknown], [*self._warnings], format_time(self._at)
        return TimedReply(name, release, self._version, self._predictions, timing, *notes)

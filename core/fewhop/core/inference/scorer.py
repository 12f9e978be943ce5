"""A release's models, loaded, and how a request on a view becomes a reply."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.change import Change, Upsert
from fewhop.core.graph.draft import Draft, patched, unknown_node
from fewhop.core.graph.ids import hash_id
from fewhop.core.graph.overlay import base_for_drafts
from fewhop.core.graph.schema import Features, Schema
from fewhop.core.graph.view import View
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.explain import explain
from fewhop.core.inference.feature_filter import FeatureFilter
from fewhop.core.inference.messages import (
    AnyPrediction,
    Explanation,
    InlineNode,
    PredictRequest,
    Reply,
    Timing,
)
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array
from fewhop.core.releases.release import NODES, TEACHER, Release
from fewhop.core.runtimes import RuntimeConfig

log = logging.getLogger(__name__)
DEFAULT = "default"
"""Among the names of the models to load, the release's default student."""
_NO_ID = ""  # which no stored node can have


class Scorer:
    """Any thread may call it."""

    def __init__(
        self,
        release: Release,
        names: Iterable[str] | None = None,
        target: RuntimeConfig | None = None,
    ) -> None:
        """Load the models `names`, or all of them."""
        manifest = self.manifest = release.manifest
        self.release, self.schema = release, release.schema()
        names = [manifest.default_model if name == DEFAULT else name for name in names or ()]
        names = list(dict.fromkeys(names or manifest.models))
        for name in names:
            self._check_served(name)
            _check_among(name, manifest.models, f"Release {manifest.release} has")
        self.models = _loaded(release, names, target or RuntimeConfig())
        self._decisions = {name: Decision.of(manifest, name) for name in names}
        self.default = manifest.default_model if manifest.default_model in names else names[0]
        self._nodes = release.hashes(NODES)

    def is_new(self, node_id: str) -> bool:
        """Whether the graph lacked this node when the release was trained."""
        if self._nodes is None:
            return False
        wanted = np.uint64(hash_id(node_id))
        return wanted not in self._nodes[(at := self._nodes.searchsorted(wanted)) : at + 1]

    def resolve(self, name: str | None) -> str:
        if name is None:
            return self.default
        self._check_served(name)
        _check_among(name, self.models, "Loaded here is")
        return name

    def _check_served(self, name: str) -> None:
        if name == TEACHER and name not in self.manifest.models:
            raise FewhopError(
                f"Release {self.manifest.release} was distilled from a teacher that fewhop cannot "
                f"serve. Choose one of: {listed(self.manifest.models)}.",
                "unknown_model",
            )

    def predict(
        self,
        view: View,
        request: PredictRequest,
        name: str | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> Reply:
        """With one model. For the request's `fallback`, see `Cascade`."""
        (reply,) = self.predict_together([(view, request)], self.resolve(name), clock)
        if isinstance(reply, FewhopError):
            raise reply
        return reply

    def predict_together(
        self,
        asked: Sequence[tuple[View, PredictRequest]],
        name: str,
        clock: Callable[[], float] = perf_counter,
    ) -> list[Reply | FewhopError]:
        """As one batch, whose timings are each reply's. A request that is refused spoils none."""
        start, model = clock(), self.models[name]
        embeds = model.embedding and any(request.embedding for _, request in asked)
        batch = Batch(model.with_embedding() if embeds else model, clock)
        questions: list[_Question | FewhopError] = []
        for view, request in asked:
            try:
                if request.fallback:
                    self._check_fallback(request.fallback.model)
                if request.embedding:
                    self.check_embeds(name)
                questions.append(_Question(batch, model, self.schema, view, request))
            except FewhopError as error:
                questions.append(error)
        scores, scored = batch.finish(), clock()
        hidden = None
        if embeds and len(scores):
            scores, hidden = np.hsplit(scores, [self.manifest.outputs])
        for question in questions:
            if isinstance(question, _Question):
                question.decide(self._decisions[name], scores, hidden, name)
        network, release = batch.network_seconds, self.manifest.release
        timing = Timing(*map(_milliseconds, (scored - start - network, network, clock() - start)))
        return [
            question.reply(name, release, timing) if isinstance(question, _Question) else question
            for question in questions
        ]

    def check_embeds(self, name: str) -> None:
        models, release = self.manifest.models, self.manifest.release
        if models[name].embedding:
            return
        if others := [other for other, entry in models.items() if entry.embedding]:
            raise FewhopError(
                f"{quoted(name)} gives no embedding, since fewhop did not train it. "
                f"Choose one of: {listed(others)}."
            )
        raise FewhopError(
            f"Release {release} gives no embeddings, since an earlier fewhop trained it. Make a "
            "new one with fewhop refresh or fewhop train, and promote that."
        )

    def _check_fallback(self, name: str) -> None:
        self.resolve(name)  # a wrong name must not wait for the first unsure node
        if self.manifest.regression:
            raise FewhopError(
                "fallback: this release predicts numbers, which have no confidence. Leave it "
                "out, and ask another model again where the interval is too wide."
            )

    def warm(self, view: View) -> None:
        """Compile and run every path once."""
        rows = np.random.default_rng(0).permutation(view.live_rows())[:32]
        quiet = [view.id(row) for row in rows[np.argsort(view.degrees(rows))[:1]].tolist()]
        change = Change(upsert_nodes=[Upsert(id="warm-up")], remove_nodes=quiet)
        patched(view, change).row("warm-up")
        texts = {field.name: "warm-up" for field in view.schema.text_fields}
        request = PredictRequest(
            nodes=[*quiet, InlineNode(features=texts, neighbors=quiet)], explain=True
        )
        # A deep teacher may read the whole graph for any stored node, so it gets a pair apart.
        apart = Change(upsert_nodes=[Upsert(id="warm-up")])
        pair = PredictRequest(nodes=[InlineNode(neighbors=["warm-up"])], assume=apart, explain=True)
        for name, model in self.models.items():
            self.predict(view, request if model.encoder.bounded else pair, name)


class _Question:
    """One request in a batch: it adds its nodes, and makes its reply of the batch's scores."""

    def __init__(
        self, batch: Batch, model: Model, schema: Schema, view: View, request: PredictRequest
    ) -> None:
        self._version, self._request = view.version, request
        self._unknown: dict[str, None] = {}
        self._filter = FeatureFilter(schema)
        self._nodes: list[tuple[str | None, int, Explanation | None]] = []
        """The id, the place in the batch and the explanation of each node that is scored."""
        self._predictions: list[AnyPrediction] = []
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

    def decide(self, decision: Decision, scores: Array, hidden: Array | None, name: str) -> None:
        for node_id, place, why in self._nodes:
            found = decision.prediction(node_id, scores[place], self._request.top_k, name)
            if hidden is not None and self._request.embedding:
                found = replace(found, embedding=hidden[place].tolist())
            self._predictions.append(replace(found, explanation=why) if why else found)

    def reply(self, name: str, release: int, timing: Timing) -> Reply:
        unknown, warnings = [*self._unknown], [*self._filter.warnings]
        return Reply(name, release, self._version, self._predictions, timing, unknown, warnings)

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

    def _miss(self, node_id: str, place: str) -> None:
        if not self._request.skip_unknown:
            raise unknown_node(node_id, place, "Add it first, or set skip_unknown.")
        self._unknown[node_id] = None

    def _features(self, given: Features | None, view: View, place: str) -> Features | None:
        return None if given is None else self._filter.of(given, view.schema, f"{place}.features")


def _milliseconds(seconds: float) -> float:
    return int(seconds * 1e7) / 1e4  # `round` would go by way of decimal text


def _loaded(release: Release, names: list[str], target: RuntimeConfig) -> dict[str, Model]:
    if target.device != "auto":
        scaling = release.scaling()
        return {name: Model.load(release, name, scaling, target) for name in names}
    try:
        return _loaded(release, names, replace(target, device="cuda"))
    except FewhopError as error:
        if error.code != "no_device":
            raise
        log.info("--device auto takes the CPU. %s", error)
    return _loaded(release, names, replace(target, device="cpu"))


def _check_among(name: str, names: Iterable[str], where: str) -> None:
    if name not in names:
        raise FewhopError(
            f"{where} no model {quoted(name)}. Choose one of: {listed(names)}.", "unknown_model"
        )

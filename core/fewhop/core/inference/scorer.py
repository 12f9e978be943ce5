"""A release's models, loaded, and how a request on a view becomes a reply."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.change import Change, Upsert
from fewhop.core.graph.draft import Draft, patched, unknown_node
from fewhop.core.graph.ids import hash_id
from fewhop.core.graph.schema import Features, Schema
from fewhop.core.graph.view import View
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.explain import explain
from fewhop.core.inference.feature_filter import FeatureFilter
from fewhop.core.inference.messages import InlineNode, PredictRequest, Reply, Timing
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

    def predict(self, view: View, request: PredictRequest, name: str | None = None) -> Reply:
        """With one model. For the request's `fallback`, see `Cascade`."""
        start, name = perf_counter(), self.resolve(name)
        answer = _Answer(self.models[name], self.schema, view, request)
        return self._reply(name, answer, start)

    def predict_together(
        self, asked: Sequence[tuple[View, PredictRequest]], name: str
    ) -> list[Reply | FewhopError]:
        """As one batch, whose time in the network and in all is each reply's."""
        start, batch = perf_counter(), Batch(self.models[name], self.manifest.outputs)
        answers: list[_Answer | FewhopError] = []
        for view, request in asked:
            try:
                answers.append(_Answer(batch, self.schema, view, request))
            except FewhopError as error:
                answers.append(error)
        batch.finish()
        for answer in answers:
            if isinstance(answer, _Answer):
                answer.network_seconds = batch.seconds
        return [a if isinstance(a, FewhopError) else self._reply(name, a, start) for a in answers]

    def _reply(self, name: str, answer: "_Answer", start: float) -> Reply:
        decide, top_k = self._decisions[name].prediction, answer.request.top_k
        predictions = [decide(node_id, scores, top_k, name) for node_id, scores in answer.scores]
        if answer.request.fallback:  # a wrong name must not wait for the first unsure node
            self.resolve(answer.request.fallback.model)
            if self.manifest.regression:
                raise FewhopError(
                    "fallback: this release predicts numbers, which have no confidence. Leave it "
                    "out, and ask another model again where the interval is too wide."
                )
        for at, (view, row) in enumerate(answer.to_explain):
            found = explain(self.models[name], view, row)
            predictions[at] = replace(predictions[at], explanation=found)
        seconds = answer.encode_seconds, answer.network_seconds, perf_counter() - start
        timing = Timing(*map(_milliseconds, seconds))
        notes = list(answer.unknown), list(answer.feature_filter.warnings)
        return Reply(name, self.manifest.release, answer.version, predictions, timing, *notes)

    def warm(self, view: View) -> None:
        """Compile and run every path once."""
        rows = np.random.default_rng(0).permutation(view.live_rows())[:32]
        quiet = [view.id(row) for row in rows[np.argsort(view.degrees(rows))[:1]].tolist()]
        change = Change(upsert_nodes=[Upsert(id="warm-up")], remove_nodes=quiet)
        patched(view, change).row("warm-up")
        request = PredictRequest(
            nodes=[*quiet, InlineNode(features={}, neighbors=quiet)], explain=True
        )
        # A deep teacher may read the whole graph for any stored node, so it gets a pair apart.
        apart = Change(upsert_nodes=[Upsert(id="warm-up")])
        pair = PredictRequest(nodes=[InlineNode(neighbors=["warm-up"])], assume=apart, explain=True)
        for name, model in self.models.items():
            self.predict(view, request if model.encoder.bounded else pair, name)


class _Answer:
    """The scores of one request's nodes, in their order."""

    def __init__(
        self, model: Model | Batch, schema: Schema, view: View, request: PredictRequest
    ) -> None:
        self.version, self.request = view.version, request
        self.to_explain: list[tuple[View, int]] = []
        self.unknown: dict[str, None] = {}
        self.feature_filter = FeatureFilter(schema)
        self.network_seconds = 0.0
        self._model, self._skip = model, request.skip_unknown
        start = perf_counter()
        if request.assume:
            view = patched(view, request.assume, "assume.")
            for index, upsert in enumerate(request.assume.upsert_nodes):
                self._features(upsert.features, view, f"assume.upsert_nodes[{index}]")  # to warn

        # Stored ids are all looked up first, so that an unknown one costs no scoring.
        places: dict[int, int] = {}
        found: dict[str, int] = {}
        for index, node in enumerate(request.nodes):
            if isinstance(node, str):
                if (row := view.row(node)) is not None:
                    found[node] = places.setdefault(row, len(places))
                else:
                    self._miss(node, f"nodes[{index}]")
        rows = list(places)
        stored = self._score(view, rows) if rows else np.empty(0)

        self.scores: list[tuple[str | None, Array]] = []
        for index, node in enumerate(request.nodes):
            if not isinstance(node, str):
                self.scores.append((node.id, self._inline(view, node, f"nodes[{index}]")))
            elif node in found:
                self.scores.append((node, stored[found[node]]))
                if request.explain:
                    self.to_explain.append((view, rows[found[node]]))
        self.encode_seconds = perf_counter() - start - self.network_seconds

    def _inline(self, view: View, node: InlineNode, place: str) -> Array:
        draft = Draft(view)
        row = draft.put(node.id or _NO_ID, self._features(node.features, view, place), place)
        for index, neighbor in enumerate(node.neighbors or ()):
            if (other := draft.row(neighbor)) is not None:
                draft.set_edge(row, other, True)
                if node.edge_features and (values := node.edge_features[index]) is not None:
                    draft.write_edge(row, other, values, f"{place}.edge_features[{index}]")
            else:
                self._miss(neighbor, f"{place}.neighbors[{index}]")
        scores: Array = self._score(view := draft.view(), [row])[0]
        if self.request.explain:
            self.to_explain.append((view, row))
        return scores

    def _score(self, view: View, rows: list[int]) -> Array:
        scores, seconds = self._model.score(view, np.array(rows, np.int32))
        self.network_seconds += seconds
        return scores

    def _miss(self, node_id: str, place: str) -> None:
        if not self._skip:
            raise unknown_node(node_id, place, "Add it first, or set skip_unknown.")
        self.unknown[node_id] = None

    def _features(self, given: Features | None, view: View, place: str) -> Features | None:
        return (
            None
            if given is None
            else self.feature_filter.of(given, view.schema, f"{place}.features")
        )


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

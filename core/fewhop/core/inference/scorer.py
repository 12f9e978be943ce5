"""A release's models, loaded, and how a request on a view becomes a reply."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from time import perf_counter

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import (
    InlineNode,
    PredictRequest,
    Reply,
    Timing,
)
from fewhop.core.inference.model import Model
from fewhop.core.inference.plain import Found, plain_rows
from fewhop.core.inference.questions import NodeQuestion, Question, TimedQuestion
from fewhop.core.releases.release import NODES, TEACHER, Release
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.schema.change import Change, Upsert
from fewhop.core.schema.ids import hash_id

log = logging.getLogger(__name__)
DEFAULT = "default"
"""Among the names of the models to load, the release's default student."""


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
        view: GraphView,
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
        asked: Sequence[tuple[GraphView, PredictRequest]],
        name: str,
        clock: Callable[[], float] = perf_counter,
    ) -> list[Reply | FewhopError]:
        """As one batch, whose timings are each reply's. A request that is refused spoils none."""
        start, model = clock(), self.models[name]
        if model.runtime.device == "cpu" and (found := plain_rows(asked, self.schema)):
            return self._predict_plain(asked, found, name, clock, start)
        embeds = model.embedding and any(request.embedding for _, request in asked)
        batch = Batch(model.with_embedding() if embeds else model, clock)
        questions: list[Question | FewhopError] = []
        for view, request in asked:
            try:
                if request.fallback:
                    self._check_fallback(request.fallback.model)
                if request.embedding:
                    self.check_embeds(name)
                if view.tables:
                    questions.append(
                        TimedQuestion(batch, model, self._decisions[name], view, request)
                    )
                else:
                    questions.append(NodeQuestion(batch, model, self.schema, view, request))
            except FewhopError as error:
                questions.append(error)
        scores, scored = batch.finish(), clock()
        hidden = None
        if embeds and len(scores):
            scores, hidden = np.hsplit(scores, [self.manifest.outputs])
        for question in questions:
            if isinstance(question, Question):
                question.decide(self._decisions[name], scores, hidden, name)
        network, release = batch.network_seconds, self.manifest.release
        timing = _timing(scored - start - network, network, clock() - start)
        return [
            question.reply(name, release, timing) if isinstance(question, Question) else question
            for question in questions
        ]

    def _predict_plain(
        self,
        asked: Sequence[tuple[GraphView, PredictRequest]],
        found: Found,
        name: str,
        clock: Callable[[], float],
        start: float,
    ) -> list[Reply | FewhopError]:
        """With no questions, which for one node would take as long as the network."""
        view, ids, rows, warnings = found
        distinct = dict.fromkeys(rows)
        scores, network = self.models[name].score(view, np.array([*distinct], np.int32), clock)
        if len(distinct) < len(rows):
            places = dict(zip(distinct, count()))
            scores = scores[[places[row] for row in rows]]
        scored = clock()
        predictions = self._decisions[name].predictions(ids, scores, asked[0][1].top_k, name)
        timing = _timing(scored - start - network, network, clock() - start)
        replies: list[Reply | FewhopError] = []
        release, at = self.manifest.release, 0
        for _, request in asked:
            part = predictions[at : (at := at + len(request.nodes))]
            replies.append(Reply(name, release, view.version, part, timing, [], warnings[:]))
        return replies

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

    def warm(self, view: GraphView) -> None:
        """Compile and run every path once."""
        if tables := view.tables:
            subject = tables.schema.tables[tables.schema.entity_table].name
            ids = tables.sample(tables.schema.entity_table, 1, np.random.default_rng(0))
            view.apply(Change(upsert_rows=tables.blank_rows(), remove_rows={subject: ids}))
            for name in self.models:
                self.predict(view, PredictRequest(nodes=[*ids], explain=True), name)
            return
        rows = np.random.default_rng(0).permutation(view.live_rows())[:32]
        quiet = [view.id(row) for row in rows[np.argsort(view.row_degrees(rows))[:1]].tolist()]
        change = Change(upsert_nodes=[Upsert(id="warm-up")], remove_nodes=quiet)
        view.apply(change).row("warm-up")
        texts = {field.name: "warm-up" for field in view.feature_schema.text_fields}
        request = PredictRequest(
            nodes=[*quiet, InlineNode(features=texts, neighbors=quiet)], explain=True
        )
        # A deep teacher may read the whole graph for any stored node, so it gets a pair apart.
        apart = Change(upsert_nodes=[Upsert(id="warm-up")])
        pair = PredictRequest(nodes=[InlineNode(neighbors=["warm-up"])], assume=apart, explain=True)
        for name, model in self.models.items():
            self.predict(view, request if model.encoder.bounded else pair, name)
            self.predict(view, PredictRequest(nodes=[InlineNode()]), name)


def _timing(encode: float, network: float, total: float) -> Timing:
    """From seconds. `round` would go by way of decimal text."""
    return Timing(encode * 1e7 // 1 / 1e4, network * 1e7 // 1 / 1e4, total * 1e7 // 1 / 1e4)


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

"""A release's models, loaded, and the steps by which a request on a view becomes a reply."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.layouts import CsrView, TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.feature_values import FeatureReader
from fewhop.core.inference.messages import PredictRequest, Reply, Timing
from fewhop.core.inference.model import Model
from fewhop.core.inference.node_question import NodeQuestion
from fewhop.core.inference.question import Question, ReleasedModel
from fewhop.core.inference.rank_question import RankQuestion
from fewhop.core.inference.ranker import Ranker
from fewhop.core.inference.row_question import RowQuestion
from fewhop.core.inference.tasks import decision_of
from fewhop.core.jit import Array
from fewhop.core.releases.release import NODES, TEACHER, Release
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import hash_id

log = logging.getLogger(__name__)
DEFAULT = "default"
"""Among the names of the models to load, this stands for the release's default student."""
QUESTIONS: Mapping[type[GraphView], type[Question[Any]]] = {
    CsrView: NodeQuestion,
    TableView: RowQuestion,
}
"""This is the one place where the way of a request depends on the layout of the graph."""
_RANKED_TOGETHER = 3
"""From this many nodes on, it is quicker to rank the classes of all in one call of a kernel."""
_LONGEST_RANKING = 32
"""That kernel sorts by insertion, so it is slow for a `top_k` beyond this."""


class Scorer:
    """Answers requests with the models of one release. Any thread may call it."""

    def __init__(
        self,
        release: Release,
        names: Iterable[str] | None = None,
        target: RuntimeConfig | None = None,
    ) -> None:
        """Load the models that have these `names`, or else all of them."""
        manifest = self.manifest = release.manifest
        self.release, self.schema = release, release.schema()
        names = [manifest.default_model if name == DEFAULT else name for name in names or ()]
        names = list(dict.fromkeys(names or manifest.models))
        for name in names:
            self._check_served(name)
            _check_among(name, manifest.models, f"Release {manifest.release} has")
        self.models = _loaded(release, names, target or RuntimeConfig())
        self._questions = QUESTIONS
        if manifest.ranking:
            self._questions = {**QUESTIONS, TableView: RankQuestion}
            for name, model in self.models.items():
                self.models[name] = Ranker.around(model, manifest.ranking)
        self.default = manifest.default_model if manifest.default_model in names else names[0]
        self._released = {
            name: ReleasedModel(
                name=name,
                release=manifest.release,
                model=model,
                decision=decision_of(manifest, name),
                schema=self.schema,
            )
            for name, model in self.models.items()
        }
        self._node_hashes = release.hashes(NODES)

    def predict(
        self,
        view: GraphView,
        request: PredictRequest,
        name: str | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> Reply:
        """Answer one request with one model. `Cascade` sees to the request's `fallback`."""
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
        """Answer requests as one batch, whose timings then stand in each reply.

        A request that is refused gets its error in place of a reply, and spoils no other.
        """
        start = clock()
        released = self._released[name]
        model = released.model
        for _, request in asked:
            if request.embedding and model.embedding:
                model = model.with_embedding()
                break
        batch = Batch(model, clock)

        # Clean each request, lay what it assumes over its view, and find its seeds.
        questions: list[Question[Any]] = []
        refusals: list[tuple[int, FewhopError]] = []
        for position, (view, request) in enumerate(asked):
            try:
                self._check_options(request, name)
                question = self._questions[type(view)](released, self.view_of(view), request)
                if request.assume:
                    question.assume(request.assume)
                question.find_seeds(batch)
                questions.append(question)
            except FewhopError as error:
                refusals.append((position, error))

        # Encode the seeds, and run the network.
        outputs = batch.finish()
        scored = clock()

        # Decide on each node's prediction.
        scores, embeddings = outputs, None
        if model is not released.model:
            scores, embeddings = np.hsplit(outputs, [self.manifest.outputs])
        if len(scores) >= _RANKED_TOGETHER:
            _decide_together(released, questions, scores)
        else:
            for question in questions:
                question.decide(scores)

        # Reply.
        network = batch.network_seconds
        timing = Timing.of_seconds(scored - start - network, network, clock() - start)
        replies: list[Reply | FewhopError] = []
        for question in questions:
            replies.append(question.reply(timing, embeddings))
        for position, refusal in refusals:
            replies.insert(position, refusal)
        return replies

    def view_of(self, view: GraphView) -> GraphView:
        """Return the same graph, as the release's task reads it. Raises if it lacks that task."""
        schema = view.schema
        task = self.manifest.task or next(iter(schema.whole.tasks))
        if len(schema.tasks) == 1 and task in schema.tasks:  # Each request comes this way.
            return view
        try:
            return view.for_task(task)
        except FewhopError:
            check_has_task(schema, task)
            raise

    @cached_property
    def feature_reader(self) -> FeatureReader:
        """What computes the release's named features. Raises if it has none."""
        return FeatureReader.of_release(self.manifest, self.models[self.default])

    def resolve(self, name: str | None) -> str:
        """Return the name of the loaded model that a caller means. Raises if there is none."""
        if name is None:
            return self.default
        self._check_served(name)
        _check_among(name, self.models, "Loaded here is")
        return name

    def is_new(self, node_id: str) -> bool:
        """Say whether the graph lacked this node when the release was trained."""
        if self._node_hashes is None:
            return False
        wanted = np.uint64(hash_id(node_id))
        index = self._node_hashes.searchsorted(wanted)
        return wanted not in self._node_hashes[index : index + 1]

    def check_embeds(self, name: str) -> None:
        """Raise unless this model gives embeddings."""
        models, release = self.manifest.models, self.manifest.release
        if self.manifest.ranking:
            raise FewhopError(
                "A ranking gives no embedding, since its models read a row only with an item."
            )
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

    def _check_options(self, request: PredictRequest, name: str) -> None:
        """Raise if the request asks for what this release cannot give."""
        is_ranking = self.manifest.ranking is not None
        if not is_ranking and (request.candidates is not None or request.exclude is not None):
            field = "exclude" if request.candidates is None else "candidates"
            raise FewhopError(f"{field}: it is for a ranking, and this task is none. Leave it out.")
        if request.fallback:
            self.resolve(request.fallback.model)  # A wrong name must not wait for an unsure node.
            if is_ranking:
                raise FewhopError(
                    "fallback: this release ranks, and a list has no confidence. Leave it out. The "
                    "teacher can be asked by its name, with the student's items as candidates."
                )
            if not self._released[name].decision.has_confidence:
                raise FewhopError(
                    "fallback: this release predicts numbers, which have no confidence. Leave it "
                    "out, and ask another model again where the interval is too wide."
                )
        if request.embedding:
            self.check_embeds(name)

    def _check_served(self, name: str) -> None:
        if name == TEACHER and name not in self.manifest.models:
            raise FewhopError(
                f"Release {self.manifest.release} was distilled from a teacher that fewhop cannot "
                f"serve. Choose one of: {listed(self.manifest.models)}.",
                "unknown_model",
            )


def check_has_task(schema: GraphSchema, task: str) -> None:
    """Raise if the live graph lacks a task that has a release."""
    if task not in schema.whole.tasks:
        raise FewhopError(
            f"The task {quoted(task)} has a release, but the live graph lacks it. Add it with "
            "fewhop graph import.",
            "task_not_in_graph",
        )


def _decide_together(
    released: ReleasedModel, questions: list[Question[Any]], scores: Array
) -> None:
    """Do as `Question.decide` does, in one call for all questions that have the same `top_k`."""
    by_top_k: dict[int, list[Question[Any]]] = {}
    for question in questions:
        top_k = question.request.top_k
        if top_k > _LONGEST_RANKING:
            question.decide(scores)
        elif question.ids:
            by_top_k.setdefault(top_k, []).append(question)
    for top_k, alike in by_top_k.items():
        ids: list[str | None] = []
        indices: list[int] = []
        for question in alike:
            ids += question.ids
            indices += question.indices
        found = released.decision.predictions(ids, scores.take(indices, 0), top_k, released.name)
        start = 0
        for question in alike:
            end = start + len(question.ids)
            question.predictions, start = found[start:end], end


def _loaded(release: Release, names: list[str], target: RuntimeConfig) -> dict[str, Model]:
    """Load the models. The device `auto` means CUDA if that starts, and else the CPU."""
    if target.device != "auto":
        scaling = release.scaling()
        return {name: Model.load(release, name, scaling, target) for name in names}
    try:
        return _loaded(release, names, replace(target, device="cuda"))
    except FewhopError as error:
        if error.code != "no_device":
            raise
        log.info("%s takes the CPU. %s", option("device", "auto"), error)
    return _loaded(release, names, replace(target, device="cpu"))


def _check_among(name: str, names: Iterable[str], where: str) -> None:
    if name not in names:
        raise FewhopError(
            f"{where} no model {quoted(name)}. Choose one of: {listed(names)}.", "unknown_model"
        )

"""One request on its way to a reply. These are the steps that both layouts share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.cleaning import LoggedRequest
from fewhop.core.inference.decision import Decision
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
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import FeatureSchema

View = TypeVar("View", bound=GraphView)


@dataclass(frozen=True, kw_only=True)
class ReleasedModel:
    """One of a release's models, with all else of that release which a question needs."""

    name: str
    release: int
    model: Model
    decision: Decision
    schema: FeatureSchema
    """The columns of a node, as the release was trained on them."""


class Question(ABC, Generic[View]):
    """A request, the view that it is answered on, and what has been found for it so far.

    `Scorer.predict_together` calls the public methods, in the order in which they stand here.
    A subclass has the few things that differ by layout, which stand last.
    """

    EXPLANATION_COST: ClassVar[int]
    """A node takes about this many times as long with an explanation as without."""

    def __init__(self, released: ReleasedModel, view: View, request: PredictRequest) -> None:
        self.request = request
        self._released = released
        self._stored = view
        """The graph as it is stored."""
        self._view = view
        """The graph that the request is answered on, which also has what it assumes."""
        self._unknown: dict[str, None] = {}
        self._warnings: dict[str, None] = {}
        self._at = self._checked_time()
        self.ids: list[str | None] = []
        """The id of each node that is scored, as the caller spelt it."""
        self.indices: list[int] = []
        """The index of each such node's scores in the batch."""
        self._explanations: dict[int, Explanation] = {}
        """They go by the same index."""
        self.predictions: list[AnyPrediction] = []

    def assume(self, change: Change) -> None:
        """Clean the request's change, and lay it over the view. Nothing is written."""
        accepted = self._is_accepted
        if not accepted:
            change = self._stored.cleaned(change, "assume.")
        is_now = self.request.at is None
        self._view = self._stored.assuming(change, self._at, is_now=is_now, accepted=accepted)
        self._after_assuming(change)

    def find_seeds(self, batch: Batch) -> None:
        """Add a seed to `batch` for each of the request's nodes."""
        stored: list[int] = []
        inline: list[tuple[int, InlineNode, str]] = []
        # Stored ids are all looked up first, so that an unknown one costs no scoring.
        for position, node in enumerate(self.request.nodes):
            if not isinstance(node, str):
                inline.append((len(self.ids), node, f"nodes[{position}]"))
                self.ids.append(node.id)
                continue
            number = self._find(node)
            if number is None:  # Only now is it worth cleaning the id.
                number = self._find(self._stored_id(node))
            if number is None:
                self._skip_unknown(node, f"nodes[{position}]")
            else:
                stored.append(number)
                self.ids.append(node)
        # They share a view, and so a call of the encoder. Each inline node has a view of its own.
        if stored:
            self.indices = self._add_seeds(batch, self._view, stored)
        for slot, inline_node, place in inline:
            view, number = self._with_inline_node(inline_node, place)
            (index,) = self._add_seeds(batch, view, [number])
            self.indices.insert(slot, index)

    def decide(self, scores: Array) -> None:
        """Make a prediction for each of its nodes, from the batch's scores."""
        decision, model, top_k = self._released.decision, self._released.name, self.request.top_k
        for position, index in enumerate(self.indices):
            prediction = decision.prediction(self.ids[position], scores[index], top_k, model)
            self.predictions.append(prediction)

    def reply(self, timing: Timing, embeddings: Array | None) -> Reply:
        """Return the reply. `embeddings` has the batch's, if any request in it asked for them."""
        if self._explanations:
            for prediction, index in zip(self.predictions, self.indices, strict=True):
                prediction.explanation = self._explanations[index]
        if embeddings is not None and self.request.embedding:
            for prediction, index in zip(self.predictions, self.indices, strict=True):
                prediction.embedding = embeddings[index].tolist()
        return self._reply(timing)

    @property
    def _is_accepted(self) -> bool:
        """Whether the request was cleaned and checked once before, and so is taken as it stands."""
        return type(self.request) is LoggedRequest

    def _add_seeds(self, batch: Batch, view: View, nodes: list[int]) -> list[int]:
        """Add some nodes, and explain each if that was asked for. Returns their indices."""
        indices = batch.add(view, nodes, self._at)
        if self.request.explain:
            for index, node in dict(zip(indices, nodes, strict=True)).items():
                self._explanations[index] = self._explain(view, node)
        return indices

    def _stored_id(self, node_id: str) -> str:
        """Clean an id, which gives it the spelling that the stored graph has for it."""
        return node_id if self._is_accepted else self._stored.stored_id(node_id)

    def _skip_unknown(self, node_id: str, place: str) -> None:
        """List an id that the graph lacks in the reply, or refuse the request for it."""
        if not self.request.skip_unknown:
            raise self._unknown_id(node_id, place)
        self._unknown[node_id] = None

    # What differs by layout

    @abstractmethod
    def _checked_time(self) -> int:
        """Return the time as of which the request is answered, after any warning about it."""

    @abstractmethod
    def _after_assuming(self, change: Change) -> None:
        """Warn of what the model will not read of the change that has been assumed."""

    @abstractmethod
    def _find(self, node_id: str) -> int | None:
        """Return the number of the node that has this id, if there is one."""

    @abstractmethod
    def _unknown_id(self, node_id: str, place: str) -> FewhopError:
        """Return the error for an id that the graph lacks."""

    @abstractmethod
    def _with_inline_node(self, node: InlineNode, place: str) -> tuple[View, int]:
        """Return a private view that has `node` too, and the node's number in it."""

    @abstractmethod
    def _explain(self, view: View, node: int) -> Explanation:
        """Return what stands behind the prediction for one node."""

    @abstractmethod
    def _reply(self, timing: Timing) -> Reply:
        """Return a reply of the layout's shape, for predictions that are complete."""

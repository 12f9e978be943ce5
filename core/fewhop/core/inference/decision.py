"""From a network's scores to a prediction. Reports and replies both decide here.

Each kind of task has its own `Decision`, in its module of `tasks`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from fewhop.core.inference.messages import AnyPrediction
from fewhop.core.jit import Array


class Output(NamedTuple):
    """One of the tensors in which the Open Inference Protocol gives answers."""

    name: str
    datatype: Literal["BYTES", "FP32"]
    shape: tuple[int, ...] = ()
    """The shape of one node's part of it."""


class Decision(ABC):
    """How one model's scores, as float32 [nodes, outputs], become its answers."""

    has_confidence: ClassVar[bool]
    """Whether an answer says how sure it is, so that it can be handed to a fallback."""

    classes: tuple[str, ...]
    """The classes that the outputs stand for, if they stand for classes."""
    positive_class: str | None = None
    """The class that the user wants to catch, if there is one."""

    @property
    def knots(self) -> tuple[float, ...]:
        """The values that the outputs stand for, if they stand for values."""
        return ()

    @abstractmethod
    def manifest_fields(self) -> dict[str, Any]:
        """Return what a manifest records for all models of its release."""

    @abstractmethod
    def entry_fields(self) -> dict[str, Any]:
        """Return what a manifest records for this model alone, such as its threshold."""

    @abstractmethod
    def chosen(self, scores: Array) -> Array:
        """Return the answers as an array with a row for each node, which is what metrics read."""

    @abstractmethod
    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        """Return the answer that a reply gives for one node's scores."""

    def predictions(
        self, ids: list[Any], scores: Array, top_k: int, model: str
    ) -> list[AnyPrediction]:
        """Return the `prediction` of each node."""
        return [
            self.prediction(node_id, own, top_k, model)
            for node_id, own in zip(ids, scores, strict=True)
        ]

    @abstractmethod
    def columns(self, scores: Array) -> dict[str, Array]:
        """Return the same answers as the columns of a table, by their names."""

    @property
    @abstractmethod
    def tensor_outputs(self) -> tuple[Output, ...]:
        """The names and the shapes of the `tensors`."""

    @abstractmethod
    def tensors(
        self, predictions: Sequence[Any], wanted: Collection[str]
    ) -> dict[str, list[str] | Array]:
        """Return this decision's predictions as tensors by name, at least those `wanted`."""

    @abstractmethod
    def read_back(self, answers: Sequence[Mapping[str, Any]]) -> tuple[Array, Array]:
        """Return the classes' scores and what was `chosen`, from the fields of predictions."""

    def confidence(self, scores: Array) -> Array:
        """Return how sure each answer is. Only a decision that `has_confidence` can tell."""
        raise NotImplementedError

    @abstractmethod
    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        """Return a mask of the nodes for which what was `chosen` is the teacher's answer."""

    @abstractmethod
    def tracked(self, scores: Array) -> Array:
        """Return the one number for each node whose distribution is watched for drift."""

    @abstractmethod
    def tracked_in(self, prediction: Any) -> float:
        """Return the `tracked` number of one of this decision's predictions."""

    @abstractmethod
    def effects(self, scores: Array, without: Array) -> Array:
        """Return how much one node's answer owes to each of some things.

        `scores` [1, outputs] are the node's, and each line of `without` lacks one of the things.
        """

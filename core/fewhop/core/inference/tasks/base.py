"""What a kind of task must say: how its labels are learnt, decided on and scored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from numpy.random import Generator

from fewhop.core.graph.data import Examples
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import AnyPrediction
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest, ModelEntry
from fewhop.core.releases.report import Intervals
from fewhop.core.schema.task import TaskKindName

Activation: TypeAlias = Literal["softmax", "sigmoid"]
"""This turns a network's logits into scores. The loss is the cross-entropy that goes with it."""


class Scale(Enum):
    """What sort of figure a metric gives, which decides how it is compared and shown."""

    SHARE = auto()  # It lies from 0 to 1, and is shown as a percentage.
    RATIO = auto()  # It is at most 1, and may be negative.
    ERROR = auto()  # It is in the label's units, and less is better.


@dataclass(frozen=True)
class Goal:
    """What the user has asked a run to aim at. None leaves the choice to the kind."""

    metric: str | None = None
    positive_class: str | None = None
    precision: float | None = None


class Scored(NamedTuple):
    """One model's scores for some examples, and their labels as `TaskKind.truth` gives them."""

    scores: Array
    truth: Array


@dataclass(frozen=True)
class TaskKind(ABC):
    """A kind of task, like RelBench's `TaskType`. An instance is fitted to one run's labels."""

    name: ClassVar[str]
    label_kind: ClassVar[TaskKindName]
    """The way in which the labels that it learns are stored."""
    metrics: ClassVar[Mapping[str, Scale]]
    """The metrics that it can be judged by. To ask for one of them is to choose this kind."""
    activation: ClassVar[Activation]
    prediction_type: ClassVar[type]

    decision: Decision
    """This has nothing yet that is fitted for one model, such as a threshold."""
    metric: str

    # Serving

    def manifest_fields(self) -> dict[str, Any]:
        """Return what a manifest records of the task, by which `kind_of` finds this kind again."""
        fields = self.decision.manifest_fields()
        return fields if self.name == self.label_kind else fields | {"task_kind": self.name}

    @classmethod
    @abstractmethod
    def stored_decision(cls, manifest: Manifest, entry: ModelEntry) -> Decision:
        """Read a decision back from its `manifest_fields` and `entry_fields`."""

    @staticmethod
    @abstractmethod
    def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
        """Tell whether two predictions for one node agree."""

    # Learning

    @classmethod
    @abstractmethod
    def of(cls, examples: Examples, train: Array, goal: Goal) -> Self:
        """Fit the kind to the labels of the `train` examples, or refuse them or the goal."""

    @classmethod
    @abstractmethod
    def default_metric(cls, counts: Mapping[str, int], positive: str | None) -> str:
        """Choose the metric, given how many training labels have each class, if there are any."""

    @abstractmethod
    def check_validation(self, truth: Array) -> None:
        """Refuse validation labels by which no model could be chosen."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that a model can give, which are those of the training labels."""
        return self.decision.classes

    @property
    def unlearnt(self) -> tuple[str, ...]:
        """The graph's other classes, which a model can only get wrong."""
        return ()

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many logits a network gives for a node."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A few words on the labels, for the log."""

    @abstractmethod
    def targets(self, codes: Array) -> Array:
        """Return the targets of the loss, as float32 [examples, outputs]. No label gives zeros."""

    @property
    def fits_offsets(self) -> bool:
        """Whether calibration may add an offset to each logit."""
        return False

    @property
    def balances_classes(self) -> bool:
        """Whether the metric gains if a rare class is drawn as often as a common one."""
        return False

    @abstractmethod
    def fitted(self, scores: Array, truth: Array) -> Decision:
        """Return the decision that suits a model with these scores on the validation examples."""

    # Scoring

    @property
    def scale(self) -> Scale:
        """The scale of the run's metric."""
        return self.metrics[self.metric]

    @abstractmethod
    def truth(self, codes: Array) -> Array:
        """Return labels in the form that the metrics read, with a row for each."""

    @abstractmethod
    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        """Return the score of these answers, or None if these examples do not define the metric.

        A score is the metric on a scale on which more is better, up to 1.
        """

    @abstractmethod
    def score(self, scores: Array, truth: Array, decision: Decision | None = None) -> float | None:
        """Decide and then `judge`. By default the decision is fitted on these same examples."""

    @property
    def unit(self) -> float:
        """What a difference of 1 between two scores is in the metric's own terms."""
        return 1.0

    def figure(self, score: float | None) -> float | None:
        """Return a score in the metric's own terms, as the report gives it."""
        return score

    def each_score(self, chosen: Array, truth: Array) -> Array | None:
        """Return a score for each example, if the metric is simply the mean of those."""
        return None

    def intervals(self, chosen: Array, truth: Array) -> Intervals | None:
        """Return how well the answers' intervals hold the labels, if they have intervals."""
        return None

    @abstractmethod
    def report_fields(self, decision: Decision, judged: Scored) -> dict[str, Any]:
        """Return the fields of a `ModelReport` that belong to this kind."""

    @abstractmethod
    def warnings(self, model: str, decision: Decision, valid: Scored, test: Scored) -> list[str]:
        """Return what a user should know before relying on a model."""

    def flagging(self, truth: Array) -> tuple[str, ...]:
        """Return the classes that flag a node in live traffic, given the validation labels."""
        return ()

    # Comparing two releases

    @abstractmethod
    def rare_count(self, truth: Array) -> int:
        """Count the examples of the rarer sort, on which a comparison by the metric rests."""

    @abstractmethod
    def aligned(self, decision: Decision, values: Array) -> Array:
        """Return the scores or the answers of any release's model in the columns of `truth`."""

    def against_guessing(self, chosen: Array, truth: Array) -> tuple["TaskKind", Array, Array]:
        """Return the kind, the answers and the labels with which to test for any skill at all."""
        return self, chosen, truth

    def guessed(self, chosen: Array, random: Generator) -> Array | None:
        """Return as many answers that take no skill. With None, these are shuffled instead."""
        return None

    def margin(self, given: float, current: float) -> float:
        """Return by how much a new release may score below the `current` score."""
        return given

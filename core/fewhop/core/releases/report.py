"""What a training run measured. Scores are fractions, but for errors in the label's units."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

SERVED = {
    "all labels": "These scores are from knowing the training labels alone. In service, the "
    "validation and test labels of other nodes are read too.",
    "refitted": "These scores are from before the refit. The served models have learnt from every "
    "label, so no label is left to score them on.",
}


def percent(share: float | None) -> str:
    """Spell a share as a percentage, or one that is undefined as a dash."""
    return "-" if share is None else f"{share:.1%}"


def amount(value: float) -> str:
    """Spell a value that is in the label's units."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def optional() -> Any:
    """Declare a field that is left out of the JSON where it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class ClassReport(BaseModel):
    """On the test nodes, or the validation nodes if there are none. None where it is undefined."""

    model_config = ConfigDict(frozen=True)

    nodes: int
    """How many of those nodes have the class."""
    precision: float | None
    """The share of the nodes given the class that have it."""
    recall: float | None
    """The share of the nodes with the class that are given it."""
    f1: float | None
    """The harmonic mean of the precision and the recall."""
    roc_auc: float | None
    """The area under the ROC curve of the class's score."""
    average_precision: float | None
    """The area under the curve of its precision against its recall."""
    threshold: float | None = optional()
    """Where each of several labels has its own."""


class Bin(BaseModel):
    """The answers within one range of confidence."""

    model_config = ConfigDict(frozen=True)

    answers: int
    """How many answers lie in the range."""
    confidence: float
    """Their mean confidence."""
    right: float
    """The share of them that are right."""


class Intervals(BaseModel):
    """How well a regression's intervals hold the labels."""

    model_config = ConfigDict(frozen=True)

    coverage: float
    """The share of nodes whose label lies in their 90% interval."""
    width: float
    """The median."""


class Group(BaseModel):
    """The figures of some of the nodes, such as those of one degree or one period."""

    model_config = ConfigDict(frozen=True)

    nodes: int
    """How many nodes the group has."""
    score: float | None
    """The metric on them, or None if they do not define it."""
    intervals: Intervals | None = optional()
    """How well their intervals hold their labels, in a regression."""


class Handed(BaseModel):
    """What a request's `fallback` gives on the test nodes."""

    model_config = ConfigDict(frozen=True)

    below: float
    """The confidence under which a node is handed over."""
    share: float
    """Of the nodes, which were handed over."""
    score: float | None
    """The metric of the two models together."""


class ListScores(BaseModel):
    """The figures of some lists of ten, against every item that their rows' events then named."""

    model_config = ConfigDict(frozen=True)

    examples: int
    """How many lists there are whose row wanted any of the items that count here."""
    map: float | None
    """The mean average precision."""
    recall: float | None
    """The mean share of a row's items that its list has."""
    ndcg: float | None
    """The mean normalised discounted cumulative gain."""


class RankingScores(BaseModel):
    """One way to rank, on the test examples, or the validation examples if there are none."""

    model_config = ConfigDict(frozen=True)

    all: ListScores
    """Against all the items that a row wanted."""
    repeats: ListScores
    """Against those that the row had had before."""
    new: ListScores
    """Against those that it had not."""


class Reached(BaseModel):
    """The mean share of a row's items that are among its candidates, which bounds the recall."""

    model_config = ConfigDict(frozen=True)

    all: float | None
    """Of all the items that it wanted."""
    repeats: float | None
    """Of those that it had had before."""
    new: float | None
    """Of those that it had not."""


class RankingReport(BaseModel):
    """What was measured of a ranking."""

    model_config = ConfigDict(frozen=True)

    models: dict[str, RankingScores]
    """The figures of the teacher and of each student, by name."""
    baselines: dict[str, RankingScores]
    """Those of `popularity`, and of the row's `own past`."""
    candidates: int
    """At most so many candidates are scored for a row."""
    reached: Reached
    """How much of what the rows wanted is among them."""
    walks: list[str]
    """The names of the walks that find them."""


class Scores(BaseModel):
    """One model's figures by the report's metric."""

    model_config = ConfigDict(frozen=True)

    valid: float
    """On validation nodes that no student was distilled on."""
    test: float | None
    """On the test nodes. None where there are none."""
    unseen: float | None
    """On the test nodes that were hidden from training. None where there are none."""
    by_degree: dict[str, Group] | None = optional()
    """On the unseen nodes, or the test nodes if none is unseen."""
    by_period: dict[str, Group] | None = optional()
    """On the test examples, where they have times."""
    no_edges: float | None = optional()
    """On the same nodes, with all edges taken away."""
    no_edges_intervals: Intervals | None = optional()
    """How well a regression's intervals hold the labels, with all edges taken away."""


class ModelReport(Scores):
    """What was measured of a teacher or a student."""

    agreement: float | None = optional()
    """With the teacher, on the test nodes."""
    latency_ms: float | None
    """The median for one node, through the encoder and the exported network, if there is one."""
    layers: int | None = optional()
    """How many layers of message passing it has, if that applies."""
    test_unbounded: float | None = optional()
    """What `test` would be with no budget of nodes."""
    threshold: float | None = optional()
    """The score from which a node gets the positive class, or each of several labels."""
    calibration_error: float | None = optional()
    """The mean gap between confidence and being right, on the nodes of `classes`."""
    calibration: list[Bin] | None = optional()
    """How often its answers are right, for each range of confidence."""
    fallback: dict[str, list[Handed]] | None = optional()
    """By the model that takes the unsure nodes."""
    classes: dict[str, ClassReport] | None = optional()
    """The figures of each class. None where accuracy is the metric and there is no threshold."""
    coverage: float | None = optional()
    """Of a regression's intervals, on the test nodes, or the validation nodes if there are none."""
    interval_width: float | None = optional()
    """The median, on the same nodes."""
    metrics: dict[str, float | None] | None = optional()
    """A regression's r2, mae and rmse, on the same nodes."""


class Report(BaseModel):
    """What a training run measured, as its release keeps it in report.json."""

    model_config = ConfigDict(frozen=True)

    release: int
    """The number of the release."""
    metric: str
    """The metric that the scores are in."""
    positive_class: str | None = optional()
    """The class that the thresholds were fitted for, if there is one."""
    default_model: str
    """The student that answers a request which names no model."""
    default_reason: str | None = optional()
    """Why that student is the default, in words. The report of an older release lacks it."""
    models: dict[str, ModelReport]
    """The figures of the teacher and of each student, by name."""
    mlp: Scores | None = optional()
    """A plain MLP, trained on features and labels alone."""
    reliance: dict[str, float] | None = optional()
    """For linked tables: how much worse the default student scores without each table or
    relation."""
    features: dict[str, float] | None = optional()
    """Where the default student reads named features: the share that each has of all their effects
    on its answers, the largest first."""
    ranking: RankingReport | None = optional()
    """For a ranking: more metrics, the baselines, and what the candidates reach."""
    dataset: str
    """The name of the dataset."""
    protocol: str
    """The protocol that chose which nodes were hidden from training."""
    served: Literal["all labels", "refitted"] | None = optional()
    """Where the served models have more than those that were scored: they read the validation and
    test labels of other nodes, or were also trained again on all labels."""
    seed: int
    """The seed of the run."""
    nodes: dict[str, int]
    """How many nodes stand behind `train`, `valid`, `test` and `unseen`."""
    warnings: list[str]
    """What to know before relying on the release. Ids and rare values are withheld."""


class Reports(BaseModel):
    """What a run measured that trained several tasks."""

    model_config = ConfigDict(frozen=True)

    tasks: dict[str, Report]
    """The report of each task, by its name."""

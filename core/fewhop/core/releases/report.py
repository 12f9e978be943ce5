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
    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None
    threshold: float | None = optional()
    """Where each of several labels has its own."""


class Bin(BaseModel):
    """The answers within one range of confidence."""

    model_config = ConfigDict(frozen=True)

    answers: int
    confidence: float
    right: float


class Intervals(BaseModel):
    model_config = ConfigDict(frozen=True)

    coverage: float
    """The share of nodes whose label lies in their 90% interval."""
    width: float
    """The median."""


class Group(BaseModel):
    model_config = ConfigDict(frozen=True)

    nodes: int
    score: float | None
    intervals: Intervals | None = optional()


class Handed(BaseModel):
    """What a request's `fallback` gives on the test nodes."""

    model_config = ConfigDict(frozen=True)

    below: float
    share: float
    """Of the nodes, which were handed over."""
    score: float | None


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    valid: float
    """On validation nodes that no student was distilled on."""
    test: float | None
    unseen: float | None
    """On the test nodes that were hidden from training. None where there are none."""
    by_degree: dict[str, Group] | None = optional()
    """On the unseen nodes, or the test nodes if none is unseen."""
    by_period: dict[str, Group] | None = optional()
    """On the test examples, where they have times."""
    no_edges: float | None = optional()
    """On the same nodes, with all edges taken away."""
    no_edges_intervals: Intervals | None = optional()


class ModelReport(Scores):
    agreement: float | None = optional()
    """With the teacher, on the test nodes."""
    latency_ms: float | None
    """The median for one node, through the encoder and the exported network, if there is one."""
    layers: int | None = optional()
    test_unbounded: float | None = optional()
    """What `test` would be with no budget of nodes."""
    threshold: float | None = optional()
    calibration_error: float | None = optional()
    """The mean gap between confidence and being right, on the nodes of `classes`."""
    calibration: list[Bin] | None = optional()
    fallback: dict[str, list[Handed]] | None = optional()
    """By the model that takes the unsure nodes."""
    classes: dict[str, ClassReport] | None = optional()
    coverage: float | None = optional()
    """Of a regression's intervals, on the test nodes, or the validation nodes if there are none."""
    interval_width: float | None = optional()
    """The median, on the same nodes."""
    metrics: dict[str, float | None] | None = optional()
    """A regression's r2, mae and rmse, on the same nodes."""


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int
    metric: str
    positive_class: str | None = optional()
    default_model: str
    default_reason: str | None = optional()
    """Why that student is the default, in words. The report of an older release lacks it."""
    models: dict[str, ModelReport]
    mlp: Scores | None = optional()
    """A plain MLP, trained on features and labels alone."""
    reliance: dict[str, float] | None = optional()
    """For linked tables: how much worse the default student scores without each table or
    relation."""
    dataset: str
    protocol: str
    served: Literal["all labels", "refitted"] | None = optional()
    """Where the served models have more than those that were scored: they read the validation and
    test labels of other nodes, or were also trained again on all labels."""
    seed: int
    nodes: dict[str, int]
    """How many nodes stand behind `train`, `valid`, `test` and `unseen`."""
    warnings: list[str]

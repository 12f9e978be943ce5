"""What a training run measured. Scores are fractions."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


def _optional() -> Any:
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


class Bin(BaseModel):
    """The answers within one range of confidence."""

    model_config = ConfigDict(frozen=True)

    answers: int
    confidence: float
    right: float


class Group(BaseModel):
    model_config = ConfigDict(frozen=True)

    nodes: int
    score: float | None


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
    by_degree: dict[str, Group] | None = _optional()
    """On the unseen nodes, or the test nodes if none is unseen."""
    no_edges: float | None = _optional()
    """On the same nodes, with all edges taken away."""


class ModelReport(Scores):
    agreement: float | None = _optional()
    """With the teacher, on the test nodes."""
    latency_ms: float | None
    """The median for one node, through the encoder and the exported network, if there is one."""
    layers: int | None = _optional()
    test_unbounded: float | None = _optional()
    """What `test` would be with no budget of nodes."""
    threshold: float | None = _optional()
    calibration_error: float | None = _optional()
    """The mean gap between confidence and being right, on the nodes of `classes`."""
    calibration: list[Bin] | None = _optional()
    fallback: dict[str, list[Handed]] | None = _optional()
    """By the model that takes the unsure nodes."""
    classes: dict[str, ClassReport] | None = _optional()


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int
    metric: str
    positive_class: str | None = _optional()
    default_model: str
    models: dict[str, ModelReport]
    mlp: Scores | None = _optional()
    """A plain MLP, trained on features and labels alone."""
    dataset: str
    protocol: str
    seed: int
    nodes: dict[str, int]
    """How many nodes stand behind `train`, `valid`, `test` and `unseen`."""
    warnings: list[str]

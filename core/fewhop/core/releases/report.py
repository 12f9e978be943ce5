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


class ModelReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    valid: float
    """On validation nodes that no student was distilled on."""
    test: float | None
    unseen: float | None
    """On the test nodes that were hidden from training. None where there are none."""
    agreement: float | None = _optional()
    """With the teacher, on the test nodes."""
    latency_ms: float | None
    """The median for one node, through the encoder and the exported network, if there is one."""
    layers: int | None = _optional()
    test_unbounded: float | None = _optional()
    """What `test` would be with no budget of nodes."""
    threshold: float | None = _optional()
    classes: dict[str, ClassReport] | None = _optional()


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int
    metric: str
    positive_class: str | None = _optional()
    default_model: str
    models: dict[str, ModelReport]
    dataset: str
    protocol: str
    seed: int
    nodes: dict[str, int]
    """How many nodes stand behind `train`, `valid`, `test` and `unseen`."""
    warnings: list[str]

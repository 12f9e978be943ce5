"""What a training run measured. Scores are fractions."""

from pydantic import BaseModel, ConfigDict, Field


class ModelReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    valid: float
    """On validation nodes that no student was distilled on."""
    test: float | None
    unseen: float | None
    """On the test nodes that were hidden from training. None where there are none."""
    agreement: float | None = Field(default=None, exclude_if=lambda value: value is None)
    """With the teacher, on the test nodes."""
    latency_ms: float
    """The median for one node, through the encoder and the exported network."""
    layers: int | None = Field(default=None, exclude_if=lambda value: value is None)


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int
    metric: str
    default_model: str
    models: dict[str, ModelReport]
    dataset: str
    protocol: str
    seed: int
    nodes: dict[str, int]
    """How many nodes stand behind `train`, `valid`, `test` and `unseen`."""
    warnings: list[str]

"""The settings of a training run: defaults, under a TOML file, under the arguments."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fewhop.core.errors import FewhopError, explained
from fewhop.core.graph.csr.selection import MAX_MEMBERS
from fewhop.core.jit import Array
from fewhop.core.releases.report import Metric
from fewhop.core.schema.change import Text
from fewhop.training.data.splits import MAX_DISTILLED, Protocol

MAX_LAYERS, MAX_PLAIN_LAYERS = 2_000, 64
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(gt=0)]
Epsilon = Annotated[float, Field(ge=1e-7, le=0.1)]
Student = Literal["genn", "epic", "context", "history"]


class Section(BaseModel):
    """A field that is None is chosen from the size of the graph."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def filled(self, **defaults: Any) -> Self:
        return self.model_copy(
            update={k: v for k, v in defaults.items() if getattr(self, k) is None}
        )


class TeacherSettings(Section):
    kind: Literal["sage", "gcn", "gat", "appnp", "sgc", "revgnn"] = "sage"
    conv: Literal["sage", "gcn", "gen"] | None = None
    layers: Annotated[int, Field(ge=1, le=MAX_LAYERS)] | None = None
    teleport: float = Field(default=0.1, gt=0, lt=1)
    hidden: Count | None = None
    dropout: Share | None = None
    batch_norm: bool | None = None
    signature: Annotated[int, Field(ge=0, le=65_536)] | None = None
    sampled: bool | None = None
    historical: bool | None = None
    labels: bool | None = None
    fanout: Count = 10
    batch_size: Annotated[int, Field(ge=2)] | None = None
    epochs: Count | None = None
    patience: Count | None = None
    learning_rate: Rate | None = None
    weight_decay: Weight | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind != "revgnn" and (self.layers or 0) > MAX_PLAIN_LAYERS:
            raise ValueError(f"only revgnn has more than {MAX_PLAIN_LAYERS} layers")
        if self.kind != "revgnn" and self.conv:
            raise ValueError("conv is a setting of revgnn")
        if self.labels and self.kind not in ("sage", "gcn"):
            raise ValueError("labels is a setting of sage and gcn")
        if self.historical and (self.kind not in ("sage", "gcn") or self.labels):
            raise ValueError("historical is a setting of sage and gcn, without labels")
        if self.historical and self.sampled is False:
            raise ValueError("historical trains in batches, so sampled cannot be false")
        return self

    @property
    def default_layers(self) -> int:
        return {"revgnn": 28, "appnp": 10}.get(self.kind, 2)

    def polynomial(self, layers: int) -> Array | None:
        """For a filter, the coefficient of each power of the normalised adjacency."""
        if self.kind not in ("appnp", "sgc"):
            return None
        teleport = self.teleport * (self.kind == "appnp")
        powers = (1 - teleport) ** np.arange(layers + 1.0)
        return np.append(teleport * powers[:-1], powers[-1])


class StudentSettings(Section):
    dropout: Share | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    epochs: Count | None = None
    patience: Count = 30
    learning_rate: Rate = 0.005
    weight_decay: Weight | None = None


class BranchSettings(StudentSettings):
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    lambdas: tuple[Weight, ...]
    """For the labels, and then for the teacher in the branches topology, features and context."""
    mixed_kl: Weight = 1.0


class GennSettings(BranchSettings):
    epsilon: Epsilon = 1e-4
    buckets: int = Field(default=512, ge=1, le=65_536)
    residual: bool = True
    own_id: bool = False
    hidden: Count = 256
    dropout: Share = 0.1
    weight_decay: Weight = 0.05
    embedding_dropout: Share = 0.2
    lambdas: tuple[Weight, Weight, Weight] = (0.5, 1.0, 1.0)
    search_lambdas: bool = False
    search_epochs: Count = 5
    search_beam: Count = 2


class ContextSettings(BranchSettings):
    epsilon: Epsilon | None = None
    buckets: Annotated[int, Field(ge=0, le=65_536)] | None = None
    reach: Annotated[int, Field(ge=1, le=1_024)] | None = None
    layers: int = Field(default=3, ge=1, le=8)
    tutors: Annotated[int, Field(ge=0, le=8)] | None = None
    fused: bool | None = None
    reuse: Count | None = None
    hidden: Count | None = None
    input_dropout: Share | None = None
    edge_dropout: Share = 0.06
    label_dropout: float = Field(default=0.15, ge=0, le=0.5)
    lambdas: tuple[Weight, Weight, Weight, Weight] = (0.25, 1.0, 1.0, 0.0)


class EpicSettings(StudentSettings):
    """The search chooses those of the first six that are None."""

    layers: Annotated[int, Field(ge=1, le=MAX_PLAIN_LAYERS)] | None = None
    last_layers: Count | None = None
    scores_weight: Weight | None = None
    embedding_weight: Weight | None = None
    hidden: Count | None = None
    student_first: bool | None = None
    dropout: Share = 0.1
    weight_decay: Weight = 0.05
    bound_ratio: float = Field(default=0.1, gt=0, lt=1)
    max_layers: Annotated[int, Field(ge=1, le=MAX_PLAIN_LAYERS)] | None = None
    search_seconds: Weight | None = None
    search_steps: Count = 100
    selection: Literal["push", "fanout"] = "push"
    nodes: int = Field(default=32, ge=2, le=MAX_MEMBERS)
    fanout: Count = 16
    epsilon: Epsilon = 1e-3


class HistorySettings(StudentSettings):
    """Validation chooses those of the last two that are None."""

    hidden: Count = 64
    dropout: Share = 0.25
    input_dropout: Share = 0.2
    weight_decay: Weight = 0.1
    sparsity: Weight | None = None
    teacher_share: Annotated[float, Field(ge=0, le=1)] | None = None


class Settings(Section):
    students: Annotated[tuple[Student, ...], Field(min_length=1)] | None = None
    protocol: Protocol = "inductive"
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = "cpu"
    metric: Metric | None = None
    positive_class: Text | None = None
    precision: Annotated[float, Field(gt=0, le=1)] | None = None
    known_labels: Literal["all", "training"] = "all"
    refit: bool = False
    class_offsets: bool = True
    tune_seconds: Weight = 0
    distil_nodes: Annotated[int, Field(ge=2)] = MAX_DISTILLED
    teacher: TeacherSettings = TeacherSettings()
    genn: GennSettings = GennSettings()
    epic: EpicSettings = EpicSettings()
    context: ContextSettings = ContextSettings()
    history: HistorySettings = HistorySettings()


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise FewhopError(f"{path} cannot be read as TOML: {error}.") from error


def resolve(config: Mapping[str, Any], arguments: Mapping[str, Any]) -> Settings:
    """`config`, under those of `arguments` that are not None. A section is a nested mapping."""
    try:
        return Settings.model_validate(merged(config, arguments))
    except ValidationError as error:
        raise FewhopError(f"Bad setting: {explained(error)}.") from error


def with_epochs(epochs: int | None) -> dict[str, Any]:
    return {name: {"epochs": epochs} for name in ("teacher", *get_args(Student))}


def merged(under: Any, over: Any) -> Any:
    if not isinstance(over, Mapping):
        return over
    if not isinstance(under, Mapping):
        return under  # for validation to refuse
    given = {k: merged(under.get(k, {}), v) for k, v in over.items() if v is not None}
    return {**under, **given}

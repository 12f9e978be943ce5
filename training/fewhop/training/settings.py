"""The settings of a training run, which are declared here alone.

Each is a key of the TOML file. One that is marked with an `Option` is also a flag of `fewhop train`
and a keyword of `train`. Those win over the file, and the file over the defaults.

A setting that is None is chosen from the graph, by the presets beside each model. That gives the
model's resolved settings, such as `ResolvedTeacher`, in which what it reads is never None.
"""

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fewhop.core.encoders.csr import MAX_MEMBERS
from fewhop.core.errors import FewhopError, explained
from fewhop.core.inference.tasks import Metric, metric_choices
from fewhop.core.jit import Array
from fewhop.core.schema.change import Text
from fewhop.core.schema.label_query import MAX_CANDIDATES
from fewhop.core.schema.task import Protocol

MAX_LAYERS, MAX_PLAIN_LAYERS = 2_000, 64
TUNE_SECONDS = 600
Function = TypeVar("Function", bound=Callable[..., object])
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(gt=0)]
Epsilon = Annotated[float, Field(ge=1e-7, le=0.1)]
Student = Literal["genn", "epic", "context", "history", "features"]


@dataclass(frozen=True)
class Option:
    """Marks a setting that has a flag and a keyword. Several settings may share one."""

    name: str
    help: str
    flag_type: type = str
    metavar: str | None = None
    keyword_type: object = None
    """What the keyword takes, if that is more than the flag does."""


_EPOCHS = Option("epochs", "For the teacher and the students alike.", int)


class Section(BaseModel):
    """A group of settings. One that holds only a few of them serves as a preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def over(self, *presets: "Section") -> Self:
        """Return these settings, with each that was not given from the first preset that has it."""
        values: dict[str, object] = {}
        sections: list[Section] = [self, *presets]
        for section in reversed(sections):
            given = ((name, getattr(section, name)) for name in section.model_fields_set)
            values |= {name: value for name, value in given if value is not None}
        return self.model_copy(update=values)

    def defaulting_to(self, preset: "Section") -> Self:
        """Do as `over` does, but let the preset's values count as not given, so they are tuned."""
        return self.model_construct(set(self.model_fields_set), **dict(self.over(preset)))

    @classmethod
    def of(cls, given: "Section", *presets: "Section") -> Self:
        """Resolve settings: take `given` over the presets, and check that none is left open."""
        return cls.model_validate(dict(given.over(*presets)))


class TeacherSettings(Section):
    """The section [teacher]."""

    kind: Annotated[
        Literal["sage", "gcn", "gat", "appnp", "sgc", "revgnn"],
        Option("teacher", "sage (the default), gcn, gat, appnp, sgc or revgnn."),
    ] = "sage"
    conv: Literal["sage", "gcn", "gen"] | None = None
    layers: Annotated[
        Annotated[int, Field(ge=1, le=MAX_LAYERS)] | None,
        Option("teacher_layers", "By default 2 or 3; 10 for appnp, 28 for revgnn.", int),
    ] = None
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
    epochs: Annotated[Count | None, _EPOCHS] = None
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
    def restart(self) -> float:
        """The teleport probability that a filter has. SGC is APPNP without one."""
        return self.teleport if self.kind == "appnp" else 0.0

    def polynomial(self, layers: int) -> Array | None:
        """Return the coefficient of each power of the normalised adjacency, if it is a filter."""
        if self.kind not in ("appnp", "sgc"):
            return None
        powers = (1 - self.restart) ** np.arange(layers + 1.0)
        return np.append(self.restart * powers[:-1], powers[-1])


class StudentSettings(Section):
    """What the section of every student has."""

    dropout: Share | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    epochs: Annotated[Count | None, _EPOCHS] = None
    patience: Count = 30
    learning_rate: Rate = 0.005
    weight_decay: Weight | None = None


class BranchSettings(StudentSettings):
    """What the students share that are one MLP or several, on what a push finds."""

    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    lambdas: tuple[Weight, ...]
    """The weight of the labels, and of the teacher in the branches topology, features, context."""
    mixed_kl: Weight = 1.0


class GennSettings(BranchSettings):
    """The section [genn]."""

    epsilon: Epsilon = 1e-4
    buckets: int = Field(default=512, ge=1, le=65_536)
    residual: bool = True
    own_id: bool = False
    hidden: Count = 256
    dropout: Share = 0.1
    weight_decay: Weight = 0.05
    embedding_dropout: Share = 0.2
    lambdas: tuple[Weight, Weight, Weight] = (0.5, 1.0, 1.0)
    search_lambdas: Annotated[
        bool, Option("search_lambdas", "Search for the weights of GENN's losses.", bool)
    ] = False
    search_epochs: Count = 5
    search_beam: Count = 2


class ContextSettings(BranchSettings):
    """The section [context]."""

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
    """The section [epic]. The search chooses those of the first six that are None."""

    layers: Annotated[int, Field(ge=1, le=MAX_PLAIN_LAYERS)] | None = None
    last_layers: Count | None = None
    scores_weight: Weight | None = None
    embedding_weight: Weight | None = None
    hidden: Count | None = None
    student_first: bool | None = None
    labels: bool | None = None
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
    """The section [history]. Validation chooses those of the last two that are None."""

    hidden: Count = 64
    dropout: Share = 0.25
    input_dropout: Share = 0.2
    weight_decay: Weight = 0.1
    sparsity: Weight | None = None
    teacher_share: Annotated[float, Field(ge=0, le=1)] | None = None


class FeatureSettings(StudentSettings):
    """The section [features]. The first three are of the plan, which the teacher reads too."""

    add: tuple[Text, ...] = ()
    forbid: tuple[Text, ...] = ()
    most: int = Field(default=100, ge=1, le=2_000)
    hidden: Count = 128
    dropout: Share = 0.03
    learning_rate: Rate = 0.003
    weight_decay: Weight = 0.1
    unlabelled: Annotated[int, Field(ge=0)] | None = None


class RankingSettings(Section):
    """The section [ranking]."""

    candidates: int = Field(default=64, ge=10, le=MAX_CANDIDATES)


class Settings(Section):
    """All the settings of a run."""

    students: Annotated[
        Annotated[tuple[Student, ...], Field(min_length=1)] | None,
        Option(
            "students",
            "By default genn,epic,context; with --graph epic,history,features.",
            metavar="NAME,...",
            keyword_type=str | Sequence[str],
        ),
    ] = None
    protocol: Annotated[
        Protocol, Option("protocol", "inductive (the default), transductive or strict.")
    ] = "inductive"
    seed: Annotated[int, Field(ge=0, lt=2**32), Option("seed", "By default 0.", int)] = 0
    device: Annotated[str, Option("device", "cpu (the default), cuda, cuda:N or auto.")] = "cpu"
    metric: Annotated[
        Metric | None,
        Option("metric", f"{metric_choices()}."),
    ] = None
    positive_class: Annotated[
        Text | None,
        Option(
            "positive_class",
            "Always give its score, and fit its threshold.",
            metavar="CLASS",
            keyword_type=str | int,
        ),
    ] = None
    precision: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Option("precision", "Fit that threshold to this.", float),
    ] = None
    known_labels: Annotated[
        Literal["all", "training"],
        Option(
            "known_labels", "Which labels of other nodes the served models read: all or training."
        ),
    ] = "all"
    refit: Annotated[
        bool, Option("refit", "After scoring, train again on all labels, and serve that.", bool)
    ] = False
    class_offsets: bool = True
    assistants: bool | None = None
    tune_seconds: Annotated[
        Weight,
        Option("tune_seconds", f"Tune for this long. With --tune it is {TUNE_SECONDS}.", float),
    ] = 0
    distil_nodes: Annotated[int, Field(ge=2)] = 500_000
    teacher: TeacherSettings = TeacherSettings()
    genn: GennSettings = GennSettings()
    epic: EpicSettings = EpicSettings()
    context: ContextSettings = ContextSettings()
    history: HistorySettings = HistorySettings()
    features: FeatureSettings = FeatureSettings()
    ranking: RankingSettings = RankingSettings()

    @field_validator("students", mode="before")
    @classmethod
    def _split_names(cls, given: object) -> object:
        return [name.strip() for name in given.split(",")] if isinstance(given, str) else given


def _marked(section: type[Section]) -> Iterator[tuple[Option, tuple[str, ...]]]:
    """Yield each option of a section or below it, with the keys that lead to its setting."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from ((option, (name, *keys)) for option, keys in _marked(type(field.default)))
        yield from ((each, (name,)) for each in field.metadata if isinstance(each, Option))


OPTIONS: Mapping[str, Option] = {option.name: option for option, _ in _marked(Settings)}


def from_options(values: Mapping[str, object]) -> dict[str, Any]:
    """Return the values of options, which are given by their names, in the shape of the file."""
    config: dict[str, Any] = {}
    for option, (*sections, key) in _marked(Settings):
        if values.get(option.name) is not None:
            holder = config
            for section in sections:
                holder = holder.setdefault(section, {})
            holder[key] = values[option.name]
    return config


def with_options(parameter: Callable[[Option], Parameter]) -> Callable[[Function], Function]:
    """Return a decorator that shows a parameter for each option in place of a function's `**`.

    Help, the manual and Typer read that. An option that the function names itself stays as it is.
    """

    def decorate(function: Function) -> Function:
        own = signature(function)
        *named, _ = own.parameters.values()
        added = [parameter(each) for name, each in OPTIONS.items() if name not in own.parameters]
        vars(function)["__signature__"] = own.replace(parameters=[*named, *added])
        return function

    return decorate


def read_config(path: Path) -> dict[str, Any]:
    """Read a TOML file of settings."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise FewhopError(f"{path} cannot be read as TOML: {error}.") from error


def resolve(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Check the settings of `config`, under `overrides`. A section is a nested mapping."""
    try:
        return Settings.model_validate(merged(config, overrides))
    except ValidationError as error:
        raise FewhopError(f"Bad setting: {explained(error)}.") from error


def merged(under: Any, over: Any) -> Any:
    """Return nested mappings laid over each other. A None in the upper one changes nothing."""
    if not isinstance(over, Mapping):
        return over
    if not isinstance(under, Mapping):
        return under  # Validation will refuse it.
    changed = {
        key: merged(under.get(key, {}), value) for key, value in over.items() if value is not None
    }
    return {**under, **changed}

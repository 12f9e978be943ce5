"""What a prediction takes and gives, in Python and over HTTP alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, NoReturn, Self, TypeAlias, TypedDict

from pydantic import (
    BeforeValidator,
    Discriminator,
    FailFast,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    Tag,
    ValidationError,
    model_validator,
)

from fewhop.core.errors import FewhopError, explained
from fewhop.core.schema.change import (
    Change,
    EdgeValues,
    FeatureValues,
    Id,
    Message,
    Parsed,
    Text,
    plain,
)
from fewhop.core.schema.columns import Value
from fewhop.core.schema.times import parse_time

Time = Annotated[
    int, BeforeValidator(lambda at: parse_time(plain(at)), json_schema_input_type=str | float)
]


class InlineNode(Message):
    """A node that is scored as if it had been added with these edges. Nothing is written."""

    id: Id | None = None
    features: FeatureValues | None = None
    neighbors: Annotated[list[Id], Field(fail_fast=True)] | None = None
    edge_features: Annotated[list[EdgeValues | None], Field(fail_fast=True)] | None = None
    extend: Annotated[
        StrictBool, Field(description="Allow columns that the graph lacks, as a change may.")
    ] = False

    @model_validator(mode="after")
    def _one_for_each_neighbor(self) -> Self:
        given, wanted = self.edge_features, len(self.neighbors or ())
        if given is not None and len(given) != wanted:
            raise ValueError(
                f"edge_features has {len(given):,} items, but neighbors has {wanted:,}. "
                "Send one for each neighbour (null where it has none)"
            )
        return self


Node = Annotated[
    Annotated[Id, Tag("[id]")] | Annotated[InlineNode, Tag("[object]")],
    Discriminator(lambda node: "[object]" if isinstance(node, dict | InlineNode) else "[id]"),
]


class Fallback(Message):
    """A stronger model, for the nodes that the first is unsure of."""

    model: Text = "teacher"
    below: Annotated[
        StrictFloat, Field(ge=0, le=1, description="The confidence under which it takes a node.")
    ]


class PredictRequest(Message):
    nodes: Annotated[list[Node], FailFast()]
    top_k: Annotated[StrictInt, Field(ge=1, description="How many classes `scores` holds.")] = 5
    explain: Annotated[StrictBool, Field(description="Give each prediction an `explanation`.")] = (
        False
    )
    embedding: Annotated[
        StrictBool, Field(description="Give each prediction the model's last hidden layer.")
    ] = False
    skip_unknown: Annotated[
        StrictBool, Field(description="List unknown ids under `unknown`, and score the rest.")
    ] = False
    min_graph_version: Annotated[
        StrictInt | None, Field(ge=0, description="Wait until the replica has this version.")
    ] = None
    assume: Annotated[
        Change | None, Field(description="A change that holds for this request alone.")
    ] = None
    fallback: Fallback | None = None
    at: Annotated[
        Time | None,
        Field(description="For linked tables: answer as of this time. By default, now."),
    ] = None

    def again(self, reply: "Reply", **fields: Any) -> "PredictRequest":
        """With other `fields`, and as of the time that `reply` was."""
        at = parse_time(reply.at) if isinstance(reply, TimedReply) else None
        return self.model_copy(update={"at": at, "fallback": None, "embedding": False, **fields})

    def scored(self, reply: "Reply") -> list[str | InlineNode]:
        """The node behind each of the reply's predictions."""
        unknown = set(reply.unknown)
        return [node for node in self.nodes if not (isinstance(node, str) and node in unknown)]


Nodes: TypeAlias = Iterable[str | int | Mapping[str, Any]]
When: TypeAlias = str | float | date | None


class PredictOptions(TypedDict, total=False):
    """The other fields of a request, as Python callers pass them."""

    top_k: int
    explain: bool
    embedding: bool
    skip_unknown: bool
    min_graph_version: int | None
    assume: Mapping[str, Any] | None
    fallback: Mapping[str, Any] | None
    at: When


@dataclass(frozen=True)
class Neighbor:
    id: str
    weight: float
    """Its share of the personalized PageRank that left the node."""
    direct: bool
    """Whether it has an edge to the node."""
    label: str | list[str] | float | None
    """A training label, or one that a change wrote. Models are shown no others."""


@dataclass(frozen=True)
class PastRow(Neighbor):
    """Among linked tables: a row that links to the one asked about, or a peer of it.

    A row of a log has an empty `id`. `weight` is its share of the effects of all that were tried.
    """

    table: str
    time: str | None
    values: dict[str, Value]
    effect: float
    """How much higher the answer's score, or its value, is with this row than without."""


@dataclass(frozen=True)
class Explanation:
    attention: dict[str, float]
    """The weight of each branch. It is empty for a network that has none."""
    neighbors: Sequence[PastRow | Neighbor]
    """The heaviest first."""


@dataclass(frozen=True)
class Prediction:
    id: str | None
    """None for an inline node that was sent without one."""
    label: str
    confidence: float
    scores: dict[str, float]
    """The `top_k` classes, the likeliest first, and always the label and the positive class."""
    model: str
    """The one that answered for this node."""
    explanation: Explanation | None = None
    embedding: list[float] | None = None

    @property
    def labels(self) -> list[str]:
        return [self.label]


@dataclass(frozen=True)
class MultiPrediction:
    """What a release gives that was trained on several labels to a node."""

    id: str | None
    labels: list[str]
    confidence: float
    """In the least certain of the decisions, for or against each class."""
    scores: dict[str, float]
    model: str
    """The one that answered for this node."""
    explanation: Explanation | None = None
    embedding: list[float] | None = None

    @property
    def label(self) -> str:
        raise AttributeError("This release gives a node several labels. Read `labels`.")


@dataclass(frozen=True)
class ValuePrediction:
    """What a release gives that was trained on numbers."""

    id: str | None
    value: float
    interval: tuple[float, float]
    """Such intervals held the labels of 90% of the validation nodes."""
    model: str
    """The one that answered for this node."""
    explanation: Explanation | None = None
    embedding: list[float] | None = None

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"This release predicts numbers. Read `value`, not `{name}`.")


AnyPrediction: TypeAlias = Prediction | MultiPrediction | ValuePrediction


@dataclass(frozen=True)
class Timing:
    encode: float
    network: float
    total: float


@dataclass(frozen=True)
class Reply:
    model: str
    release: int
    graph_version: int
    predictions: list[AnyPrediction]
    timing_ms: Timing
    unknown: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class TimedReply(Reply):
    """From linked tables."""

    at: str


@dataclass(frozen=True)
class Written:
    graph_version: int


@dataclass(frozen=True)
class Graph:
    graph_version: int
    graph_epoch: str
    """Changes when versions start again."""
    nodes: int
    edges: int


@dataclass(frozen=True)
class LinkedGraph(Graph):
    """Of linked tables, whose nodes are the rows and whose edges are the links."""

    newest: str | None
    """The latest time that a row has had, if any has one."""


def parsed(kind: type[Parsed], fields: Any) -> Parsed:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise FewhopError(f"{explained(error)}.") from error


def as_list(items: Any, name: str) -> Any:
    """A Python caller's array, tensor, range or other iterable as a list."""
    if hasattr(type(items), "columns"):  # pandas would give the names of its columns
        raise FewhopError(f"{name}: must be a list, not a table. Pass a column, or a list of rows.")
    if isinstance(items, str | bytes | dict) or not hasattr(items, "__iter__"):
        raise FewhopError(f"{name}: must be a list, even of one item.")
    return items.tolist() if hasattr(items, "tolist") else list(items)

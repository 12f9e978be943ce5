"""What a prediction takes and gives, in Python and over HTTP alike.

The parts of a reply are not frozen, since that would make each take three times as long to build.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, NoReturn, Self, TypeAlias

from pydantic import (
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
    Part,
    Text,
    Time,
)
from fewhop.core.schema.columns import Value
from fewhop.core.schema.label_query import MAX_CANDIDATES
from fewhop.core.schema.times import parse_time

LISTED = 10
"""A ranking lists so many items unless it is told otherwise, and is judged on so many."""
MAX_EXCLUDED = 10_000


class InlineNode(Part):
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
        given = self.edge_features
        if given is None:
            return self
        if len(given) != (wanted := len(self.neighbors or ())):
            raise ValueError(
                f"edge_features has {len(given):,} items, but neighbors has {wanted:,}. "
                "Send one for each neighbour (null where it has none)"
            )
        return self


Node = Annotated[
    Annotated[Id, Tag("[id]")] | Annotated[InlineNode, Tag("[object]")],
    Discriminator(lambda node: "[object]" if isinstance(node, dict | InlineNode) else "[id]"),
]
"""A node in a request is the id of a stored one, or an inline node."""


class Fallback(Part):
    """A stronger model, for the nodes that the first is unsure of."""

    model: Text = "teacher"
    below: Annotated[
        StrictFloat, Field(ge=0, le=1, description="The confidence under which it takes a node.")
    ]


class PredictRequest(Message):
    """The nodes to predict for, and the request's options."""

    nodes: Annotated[list[Node], FailFast()]
    task: Annotated[
        Text | None, Field(description="What to predict. It may be left out where there is one.")
    ] = None
    top_k: Annotated[
        StrictInt,
        Field(ge=1, description="How many classes `scores` holds, or items a ranking (then 10)."),
    ] = 5
    candidates: Annotated[
        Annotated[list[Id], Field(fail_fast=True, max_length=MAX_CANDIDATES)] | None,
        Field(description="For a ranking: the ids of the items to rank. By default it finds them."),
    ] = None
    exclude: Annotated[
        Annotated[list[Id], Field(fail_fast=True, max_length=MAX_EXCLUDED)] | None,
        Field(description="For a ranking: the ids of items to leave out."),
    ] = None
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
    fallback: Annotated[
        Fallback | None, Field(description="Hand the unsure nodes to a stronger model.")
    ] = None
    at: Annotated[
        Time | None,
        Field(description="For linked tables: answer as of this time. By default, now."),
    ] = None

    def item_ids(self) -> dict[str, list[str]]:
        """Return those of `candidates` and `exclude` that it has, by their names."""
        given = {"candidates": self.candidates, "exclude": self.exclude}
        return {name: ids for name, ids in given.items() if ids is not None}

    def again(self, reply: "Reply", **fields: Any) -> "PredictRequest":
        """Return a request that follows `reply` up, as of the same time and with other `fields`."""
        update = {"at": reply.as_of(), "fallback": None, "embedding": False, **fields}
        return self.model_copy(update=update)

    def scored(self, reply: "Reply") -> list[str | InlineNode]:
        """Return the node behind each of the reply's predictions."""
        if self.candidates:  # An unknown item may have the id of a row that is known.
            return [each.id for each in reply.predictions if each.id is not None]
        unknown = set(reply.unknown)
        return [node for node in self.nodes if not (isinstance(node, str) and node in unknown)]


Nodes: TypeAlias = Iterable[str | int | Mapping[str, Any]]
"""A Python caller may give the nodes of a request in these forms."""
When: TypeAlias = str | float | date | None
"""A Python caller may give a time in these forms."""


@dataclass(frozen=True)
class Neighbor:
    """A node that weighed on a prediction."""

    id: str
    """The id of the node."""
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
    """The table that the row is in."""
    time: str | None
    """The row's time, if it has one."""
    values: dict[str, Value]
    """The row's values, by column."""
    effect: float
    """How much higher the answer's score, or its value, is with this row than without."""


@dataclass(frozen=True)
class FeatureEffect:
    """Among linked tables: a named feature that moved a prediction."""

    name: str
    """The feature's name, such as `logins: count(1d)`."""
    value: float | None
    """Its value for this row, or None if it is missing."""
    typical: float | None
    """Its median among the examples that training held out, or None if most of them lack it."""
    effect: float
    """How much higher the answer's score, or its value, is than with the typical value."""


@dataclass(frozen=True)
class Explanation:
    """What stands behind one prediction."""

    attention: dict[str, float]
    """The weight of each branch. It is empty for a network that has none."""
    neighbors: Sequence[PastRow | Neighbor]
    """The nodes or rows that weighed most, the heaviest first."""
    features: Sequence[FeatureEffect] = field(default_factory=list)
    """The named features that moved it most. It is empty for a model that reads none."""


@dataclass
class Prediction:
    """What a release gives that was trained on one class to a node."""

    id: str | None
    """It is None for an inline node that was sent without one."""
    label: str
    """The class that the node is given."""
    confidence: float
    """The score of that class."""
    scores: dict[str, float]
    """The `top_k` classes, the likeliest first, and always the label and the positive class."""
    model: str
    """The model that answered for this node."""
    explanation: Explanation | None = None
    """What stands behind it, if the request had `explain`."""
    embedding: list[float] | None = None
    """The model's last hidden layer, if the request had `embedding`."""

    @property
    def labels(self) -> list[str]:
        return [self.label]


@dataclass
class MultiPrediction:
    """What a release gives that was trained on several labels to a node."""

    id: str | None
    """It is None for an inline node that was sent without one."""
    labels: list[str]
    """The classes whose scores reach their thresholds, the likeliest first."""
    confidence: float
    """The confidence in the least certain of the decisions, for or against each class."""
    scores: dict[str, float]
    """The `top_k` classes, the likeliest first, and always the labels."""
    model: str
    """The model that answered for this node."""
    explanation: Explanation | None = None
    """What stands behind it, if the request had `explain`."""
    embedding: list[float] | None = None
    """The model's last hidden layer, if the request had `embedding`."""

    @property
    def label(self) -> str:
        raise AttributeError("This release gives a node several labels. Read `labels`.")


@dataclass
class ValuePrediction:
    """What a release gives that was trained on numbers."""

    id: str | None
    """It is None for an inline node that was sent without one."""
    value: float
    """The predicted number."""
    interval: tuple[float, float]
    """Such intervals held the labels of 90% of the validation nodes."""
    model: str
    """The model that answered for this node."""
    explanation: Explanation | None = None
    """What stands behind it, if the request had `explain`."""
    embedding: list[float] | None = None
    """The model's last hidden layer, if the request had `embedding`."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"This release predicts numbers. Read `value`, not `{name}`.")


@dataclass(init=False)
class RankedItem:
    """One item of a ranking."""

    id: str
    """The id of the item's row."""
    score: float
    """The chance that an event of the row names this item within the task's horizon, if the row
    has any event then."""
    explanation: Explanation | None = None
    """The features behind the score, for the first ten items, if the request had `explain`."""

    def __init__(self, id: str, score: float, explanation: Explanation | None = None) -> None:
        self.id, self.score = id, score
        if explanation:  # orjson writes what an instance holds, so JSON has no null for each item.
            self.explanation = explanation


@dataclass
class RankedPrediction:
    """What a release gives that ranks."""

    id: str | None
    """The id of the row that was asked about."""
    items: list[RankedItem]
    """The `top_k` items, the likeliest first. There are fewer if there are no more candidates."""
    model: str
    """The model that answered for this row."""
    explanation: Explanation | None = None
    """That of the first item, if the request had `explain`."""
    embedding: list[float] | None = None
    """A ranking has none."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"This release ranks. Read `items`, not `{name}`.")


AnyPrediction: TypeAlias = Prediction | MultiPrediction | ValuePrediction | RankedPrediction


@dataclass
class Timing:
    """The milliseconds that a request's batch took: to encode, in the network, and in all."""

    encode: float
    """The time to read the graph and make the network's inputs."""
    network: float
    """The time to run the network."""
    total: float
    """The time for the whole batch."""

    @classmethod
    def of_seconds(cls, encode: float, network: float, total: float) -> Self:
        """Keep four decimals of each millisecond. `round` would go by way of decimal text."""
        return cls(int(encode * 1e7) / 1e4, int(network * 1e7) / 1e4, int(total * 1e7) / 1e4)


@dataclass
class Reply:
    """The answer to a request, with the model, the release and the graph version that gave it."""

    model: str
    """The model that was asked. A fallback may have answered for some nodes."""
    release: int
    """The number of the release that answered."""
    graph_version: int
    """The version of the graph that was read."""
    predictions: list[AnyPrediction]
    """One for each node, in the order of the request."""
    timing_ms: Timing
    """How long the request's batch took."""
    unknown: list[str]
    """The ids that `skip_unknown` left out."""
    warnings: list[str]
    """What was doubtful in the request, but did not stop it."""

    def as_of(self) -> int | None:
        """Return the time as of which it was answered, if its graph has times."""
        return None


@dataclass
class TimedReply(Reply):
    """A reply from linked tables, which also says for which task and as of when it was answered."""

    at: str
    """The time as of which it was answered, in ISO 8601."""
    task: str | None = None
    """The task that was asked. Only a server from before there were several leaves it out."""

    def as_of(self) -> int:
        return parse_time(self.at)


@dataclass(frozen=True)
class Written:
    """The answer to a change that has been stored."""

    graph_version: int


@dataclass(frozen=True)
class Graph:
    """The version and the size of the graph, as one replica has it."""

    graph_version: int
    """It rises with each change."""
    graph_epoch: str
    """It changes when versions start again."""
    nodes: int
    """How many nodes the graph has."""
    edges: int
    """How many edges the graph has."""


@dataclass(frozen=True)
class LinkedGraph(Graph):
    """The same for linked tables, whose nodes are the rows and whose edges are the links."""

    newest: str | None
    """The latest time that a row has had, if any has one."""


@dataclass(frozen=True)
class ServedTask:
    """A task that has a release, as one server has it."""

    name: str
    table: str | None
    """The table whose rows it is asked about. It is None while the graph lacks the task."""
    release: int | None
    """The release being served. It is None while none can be loaded."""
    default: bool
    """Whether a request that names no task is for this one."""
    problem: str | None
    """Why it is not served, if it is not."""


@dataclass(frozen=True)
class ServedTasks:
    """The tasks that one server answers, or should."""

    tasks: list[ServedTask]


def parsed(kind: type[Parsed], fields: object) -> Parsed:
    """Validate `fields` as a message. Raises a FewhopError that names the first fault."""
    try:
        return kind.model_validate(kind.with_few_unknown(fields))
    except ValidationError as error:
        raise FewhopError(f"{explained(error)}.") from error


def as_list(items: Any, name: str) -> Any:
    """Return a Python caller's array, tensor, range or other iterable as a list."""
    if hasattr(type(items), "columns"):  # pandas would give the names of its columns
        raise FewhopError(f"{name}: must be a list, not a table. Pass a column, or a list of rows.")
    if isinstance(items, str | bytes | dict) or not hasattr(items, "__iter__"):
        raise FewhopError(f"{name}: must be a list, even of one item.")
    return items.tolist() if hasattr(items, "tolist") else list(items)

"""DATA: the options with which a command names a dataset or tables."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView

if TYPE_CHECKING:
    from fewhop.training import Dataset

_PARTS = "For parts, repeat it, or name a folder or a pattern in quotes."


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def _column(text: str, *flag: str) -> Any:
    return Option(*flag, metavar="COLUMN", help=text)


@dataclass(frozen=True)
class Data:
    dataset: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_PATH",
            help="demo, payments, cora, citeseer, pubmed, cora-ml, ogbn-arxiv, ogbn-products, "
            "ogbn-proteins, .npz or .mat.",
        ),
    ] = None
    graph: Annotated[Path | None, _file("A graph.toml, which describes linked tables.")] = None
    task: Annotated[str | None, Option(metavar="NAME", help="Which of its tasks.")] = None
    data_dir: Annotated[
        Path | None,
        Option(envvar="FEWHOP_DATA_DIR", help="Where to look for a named set before downloading."),
    ] = None
    edges: Annotated[list[Path] | None, _file(f"A table with a row for each edge. {_PARTS}")] = None
    nodes: Annotated[list[Path] | None, _file(f"A table with a row for each node. {_PARTS}")] = None
    features: Annotated[Path | None, _file("Another, a .npy matrix, or JSON of ids.")] = None
    label: Annotated[list[str] | None, _column("What to predict.")] = None
    kind: Annotated[
        str | None,
        Option(metavar="classification|regression", help="Whether that is a class or a number."),
    ] = None
    id: Annotated[str | None, _column("The nodes' ids.", "--id")] = None
    source: Annotated[str | None, _column("One end of each edge.")] = None
    target: Annotated[str | None, _column("The other end.")] = None
    edge_features: Annotated[
        list[str] | None, _column("Numbers in the edge table to keep. Takes several.")
    ] = None
    split: Annotated[str | None, _column("train, valid and test, or times to split by.")] = None
    split_seed: Annotated[int | None, Option(help="For a split by lot. By default 0.")] = None
    ignore: Annotated[list[str] | None, _column("Leave it out. Takes several.")] = None
    categories: Annotated[list[str] | None, _column("Its values are codes. Takes several.")] = None
    text: Annotated[list[str] | None, _column("Read it as free text. Takes several.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="How a missing value is spelt. Repeatable.")
    ] = None
    label_separator: Annotated[
        str | None, Option(metavar="TEXT", help="What stands between a node's several labels.")
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    dates: Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="How to read 01/02/03.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text files.")] = None

    def linked(self) -> Any:
        """What describes the linked tables that it names, or None if it names none."""
        others = self._given().keys() - {"graph", "task"}
        if self.graph and others:
            name = min(others).replace("_", "-")
            raise FewhopError(f"--{name} does not go with --graph. Say that in {self.graph}.")
        if self.graph:
            return self.graph
        if others == {"dataset"} and str(self.dataset).lower() == "payments":
            from fewhop.training.data.linked.payments import generate_payments

            return generate_payments()
        if self.task:
            raise FewhopError("--task names a task of a graph.toml. Name that with --graph.")
        return None

    def _given(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if v is not None and k != "data_dir"}

    def read(
        self, default: str | None = None, live: GraphView | None = None, merging: bool = False
    ) -> "Dataset":
        from fewhop.training import Dataset
        from fewhop.training.data.importing import check_same_kind
        from fewhop.training.data.tables.reading import Options, Reading, parsed_options

        graph, given = self.linked(), self._given()
        if live:
            check_same_kind(bool(live.tables), graph is not None)
        if graph is not None:
            dataset = Dataset._linked(graph, self.task, Reading(Options(), live, merging))
            return dataset if self.graph else replace(dataset, name="payments")
        if source := given.pop("dataset", None if given else default):
            kind = given.pop("kind", None)
            for name in given:
                raise FewhopError(f"--{name.replace('_', '-')} is for tables, not for --dataset.")
            return Dataset.load(source, self.data_dir, kind=kind)
        files = [given.pop(name, None) for name in ("edges", "nodes", "features")]
        if not (any(files) if merging else self.edges):
            raise FewhopError(
                "Name the data: --dataset NAME, --graph FILE, or --edges FILE and --nodes FILE."
            )
        edges, nodes, features = files
        return Dataset._read(edges, nodes, features, Reading(parsed_options(given), live, merging))


def takes_data(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of Data in place of the command's first parameter."""
    fields = inspect.signature(Data).parameters

    @wraps(command)
    def spread(**values: Any) -> None:
        command(Data(**{name: values.pop(name) for name in fields}), **values)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*fields.values(), *own)]
    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread

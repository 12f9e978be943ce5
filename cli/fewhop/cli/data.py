"""DATA: the options with which a command names a dataset or tables, and says how to read them."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewhop.core.errors import FewhopError, flag
from fewhop.core.graph.view import GraphView
from fewhop.training.data_options import Help, Options, parsed_options, takes_several

if TYPE_CHECKING:
    from fewhop.training import Dataset
    from fewhop.training.data.dataset.graph_toml.spec import GraphSource

_PARTS = "For parts, repeat it, or name a folder or a pattern in quotes."


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


@dataclass(frozen=True)
class Data:
    """What a command was told about its data. Each field but the last is a flag."""

    dataset: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_PATH",
            help="demo, payments, cora, citeseer, pubmed, cora-ml, ogbn-arxiv, ogbn-products, "
            "ogbn-proteins, .npz or .mat.",
        ),
    ] = None
    graph: Annotated[Path | None, _file("A graph.toml, which describes linked tables.")] = None
    task: Annotated[
        str | None, Option(metavar="NAME", help="One of its tasks, in place of all.")
    ] = None
    data_dir: Annotated[
        Path | None,
        Option(envvar="FEWHOP_DATA_DIR", help="Where to look for a named set before downloading."),
    ] = None
    edges: Annotated[list[Path] | None, _file(f"A table with a row for each edge. {_PARTS}")] = None
    nodes: Annotated[list[Path] | None, _file(f"A table with a row for each node. {_PARTS}")] = None
    features: Annotated[Path | None, _file("Another, a .npy matrix, or JSON of ids.")] = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of the `Options` that were given as flags."""

    def linked(self) -> "GraphSource | None":
        """Return the description of the linked tables that it names, or None if it names none."""
        others = self._for_tables() + (["dataset"] if self.dataset is not None else [])
        if self.graph:
            if others:
                raise FewhopError(
                    f"{flag(min(others))} does not go with --graph. Say that in its file."
                )
            return self.graph
        if others == ["dataset"] and str(self.dataset).lower() == "payments":
            from fewhop.training.data.sources.public import payments

            graph = payments.generate_payments()
            if self.task:
                graph["tasks"] |= payments.DERIVED_TASKS
            return graph
        if self.task:
            raise FewhopError("--task names a task of a graph.toml. Name that with --graph.")
        return None

    def read(
        self,
        default: str | None = None,
        live: GraphView | None = None,
        merging: bool = False,
        extending: bool = False,
    ) -> "Dataset":
        """Read the data, or the dataset `default` if none is named.

        For an import, `live` is the graph that it goes into, and `merging` says that it is added.
        `Reading` explains `extending`.
        """
        from fewhop.training.data.dataset import dataset as datasets
        from fewhop.training.data.dataset.merge.importing import check_same_kind
        from fewhop.training.data.sources.reading import Reading

        graph, for_tables = self.linked(), self._for_tables()
        if live:
            check_same_kind(live.schema, data_is_plain=graph is None)
        if graph is not None:
            reading = Reading(live=live, merging=merging, extending=extending)
            dataset = datasets.dataset_of_graph(graph, self.task, reading)
            return dataset if self.graph else replace(dataset, name="payments")
        if name := self.dataset or (None if for_tables else default):
            if misplaced := [each for each in for_tables if each not in ("kind", "allow")]:
                raise FewhopError(f"{flag(misplaced[0])} is for tables, not for --dataset.")
            return datasets.Dataset.load(name, self.data_dir, **self.options)
        if not (self.edges or (merging and (self.nodes or self.features))):
            raise FewhopError(
                "Name the data: --dataset NAME, --graph FILE, or --edges FILE and --nodes FILE."
            )
        reading = Reading(parsed_options(self.options), live, merging)
        return datasets.dataset_of_tables(self.edges, self.nodes, self.features, reading)

    def read_each_task(self) -> "tuple[Dataset, ...]":
        """Read the data, as a dataset for each task of a graph.toml unless one is named."""
        from fewhop.training.data.dataset.dataset import dataset_of_each_task

        graph = None if self.task else self.linked()
        return (self.read(),) if graph is None else dataset_of_each_task(graph)

    def _for_tables(self) -> list[str]:
        """Return the names of the given options that only tables of edges and nodes take."""
        files = {"edges": self.edges, "nodes": self.nodes, "features": self.features}
        return [*(name for name, given in files.items() if given is not None), *self.options]


def takes_data(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the flags of `Data` and of `Options` in place of the command's first parameter."""
    *sources, _ = inspect.signature(Data).parameters.values()
    options = list(map(_option_parameter, Options.model_fields))
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def with_flags(**values: Any) -> None:
        named = {each.name: values.pop(each.name) for each in sources}
        stated = {each.name: values.pop(each.name) for each in options}
        given = {name: value for name, value in stated.items() if value is not None}
        command(Data(**named, options=given), **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*sources, *options, *own)]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


def _option_parameter(name: str) -> inspect.Parameter:
    """Make the flag of one of the `Options`. It takes plain values, which `Options` then checks."""
    declared = Options.model_fields[name]
    (shown,) = (each for each in declared.metadata if isinstance(each, Help))
    kind: Any = int if declared.annotation is int else str
    if takes_several(name):
        kind = list[str]
    annotation = Annotated[kind | None, Option(flag(name), metavar=shown.value, help=shown.text)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )

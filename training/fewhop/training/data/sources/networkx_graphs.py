"""A networkx graph as rows of JSON, which are then read as any table is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.schema.change import plain


def as_rows(graph: Any, on_edges: bool) -> tuple[bytes | None, bytes, dict[str, str]]:
    """Return a graph's edges and nodes as JSON, and the options that name their columns of ids.

    Nodes have their attributes, and so do edges if `on_edges`.
    """
    if not (hasattr(graph, "adj") and hasattr(graph, "edges") and len(graph)):
        raise FewhopError("from_networkx needs a networkx graph that has nodes.")
    for name, count in Counter(map(str, graph)).most_common(1):
        if count > 1:
            raise FewhopError(f"Two nodes have the id {quoted(name)} as text. Rename one.")
    if any(plain(node) is None or node != node for node in graph):
        raise FewhopError("A node's id is missing, as NaN or NA. Remove the rows that lack one.")
    column = _free("id", (values for _, values in graph.nodes(data=True)))
    nodes = [{column: str(node), **values} for node, values in graph.nodes(data=True)]
    links = [(u, v, values if on_edges else {}) for u, v, values in graph.edges(data=True)]
    source, target = (_free(end, (link[2] for link in links)) for end in ("source", "target"))
    edges = [{source: str(u), target: str(v), **values} for u, v, values in links]
    names = {"id": column, "source": source, "target": target}
    return _json(edges) if edges else None, _json(nodes), names


def _free(name: str, attributes: Iterable[Mapping[Any, Any]]) -> str:
    taken = {str(each) for values in attributes for each in values}
    while name in taken:
        name = f"node_{name}"
    return name


def _json(rows: list[dict[str, Any]]) -> bytes:
    def known(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(str, value))
        return str(value) if (found := plain(value)) is value else found

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
    try:
        return b"".join(orjson.dumps(row, known, options) for row in rows)
    except TypeError as error:
        raise FewhopError(f"An attribute cannot be read: {error}.") from error

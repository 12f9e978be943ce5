"""A networkx graph as rows of JSON, which are then read as any table is."""

from collections import Counter
from typing import Any

import orjson

from fewhop.core.errors import FewhopError, quoted


def as_rows(graph: Any) -> tuple[bytes | None, bytes, str]:
    """The edges, the nodes with their attributes, and the name of the column of ids."""
    if not (hasattr(graph, "adj") and hasattr(graph, "edges") and len(graph)):
        raise FewhopError("from_networkx needs a networkx graph that has nodes.")
    for name, count in Counter(map(str, graph)).most_common(1):
        if count > 1:
            raise FewhopError(f"Two nodes have the id {quoted(name)} as text. Rename one.")
    taken, column = {str(name) for _, values in graph.nodes(data=True) for name in values}, "id"
    while column in taken:
        column = f"node_{column}"
    nodes = [{column: str(node), **values} for node, values in graph.nodes(data=True)]
    edges = [{"source": str(u), "target": str(v)} for u, v in graph.edges()]
    return _json(edges) if edges else None, _json(nodes), column


def _json(rows: list[dict[str, Any]]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(str, value))
        return value.tolist() if hasattr(value, "tolist") else str(value)

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
    try:
        return b"".join(orjson.dumps(row, plain, options) for row in rows)
    except TypeError as error:
        raise FewhopError(f"A node's attribute cannot be read: {error}.") from error

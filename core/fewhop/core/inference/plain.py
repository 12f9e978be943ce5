"""Plain requests, which have `nodes` and no option. Most are, so they skip the general steps.

Nothing here refuses a request. Whatever is in doubt gives None, and takes those steps after all.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from fewhop.core.errors import FewhopError
from fewhop.core.graph.csr.attach import attached
from fewhop.core.graph.entry import node_features
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.feature_filter import FeatureFilter
from fewhop.core.inference.messages import InlineNode, PredictRequest
from fewhop.core.schema.change import Parsed
from fewhop.core.schema.columns import MAX_TEXT_LENGTH, FeatureSchema

Found: TypeAlias = tuple[GraphView, list[Any], list[Any], list[str]]
"""A view, each node's id and its row there, and the warnings."""
_PLAIN_FIELDS = frozenset({"id", "features", "neighbors"})
_NO_NODE, _NO_OPTIONS = vars(InlineNode()), vars(PredictRequest(nodes=[]))


def plain_request(fields: dict[str, Any]) -> PredictRequest | None:
    """Of parsed JSON, in the forms that validation would leave as they are."""
    if len(fields) != 1 or type(given := fields.get("nodes")) is not list:
        return None
    nodes: list[str | InlineNode] = []
    for node in given:
        if type(node) is str and 0 < len(node) <= MAX_TEXT_LENGTH:
            nodes.append(node)
        elif type(node) is dict and _is_plain(node):
            nodes.append(_unchecked(InlineNode, _NO_NODE, node))
        else:
            return None
    return _unchecked(PredictRequest, _NO_OPTIONS, {"nodes": nodes})


def _is_plain(node: dict[str, Any]) -> bool:
    texts = node.get("neighbors", [])
    if type(texts) is not list or not _PLAIN_FIELDS.issuperset(node):
        return False
    for text in [*texts, node["id"]] if "id" in node else texts:
        if type(text) is not str or not 0 < len(text) <= MAX_TEXT_LENGTH:
            return False
    return type(node.get("features", texts)) in (list, dict)


def _unchecked(kind: type[Parsed], defaults: dict[str, Any], fields: dict[str, Any]) -> Parsed:
    """`model_construct` takes longer than validation does."""
    made, put = object.__new__(kind), object.__setattr__
    put(made, "__dict__", defaults | fields)
    put(made, "__pydantic_fields_set__", {*fields})
    put(made, "__pydantic_extra__", None)
    put(made, "__pydantic_private__", None)
    return made


def plain_rows(
    asked: Sequence[tuple[GraphView, PredictRequest]], release: FeatureSchema
) -> Found | None:
    """For any number of requests for stored nodes on one plain graph, or one for one new node."""
    view, nodes = None, []
    for own, request in asked:
        if own is not (view or own) or len(request.__pydantic_fields_set__) > 1 or own.tables:
            return None
        view = own
        nodes += request.nodes
    if not (view and nodes):
        return None
    if len(asked) == 1 == len(nodes) and type(nodes[0]) is InlineNode:
        return None if nodes[0].edge_features else _new_row(view, nodes[0], release)
    rows = [view.row(node) if type(node) is str else None for node in nodes]
    return None if None in rows else (view, nodes, rows, [])


def _new_row(view: GraphView, node: InlineNode, release: FeatureSchema) -> Found | None:
    kept, given = FeatureFilter(release), node_features(view.feature_schema, node.features)
    node_id = view.stored_id(node.id) if node.id else ""
    try:
        features = (
            None if given is None else kept.of(given, view.feature_schema, "", extend=node.extend)
        )
        own = attached(view, node_id, features, node.neighbors or [], "")
    except FewhopError:
        return None
    return (own, [node.id], [view.rows], [*kept.warnings]) if own else None

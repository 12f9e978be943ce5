"""Gives a request the form in which it is scored and logged, as `cleaned` does for a change."""

from fewhop.core.graph.changes import ignored
from fewhop.core.graph.changes.change import with_fields
from fewhop.core.graph.changes.draft import cleaned
from fewhop.core.graph.changes.ids import stored_id
from fewhop.core.graph.view import View
from fewhop.core.inference.messages import InlineNode, PredictRequest


class LoggedRequest(PredictRequest):
    """A request from a decision log. It was accepted once, so it is scored just as it stands."""


def cleaned_request(view: View, request: PredictRequest) -> PredictRequest:
    """Return `request` with each id as `view` spells it, and without the ignored columns.

    It is the same object if that changes nothing. Its nodes keep their positions.
    """
    nodes = [
        stored_id(view, node) if isinstance(node, str) else _cleaned_node(view, node)
        for node in request.nodes
    ]
    assume = request.assume and cleaned(view, request.assume)
    return with_fields(request, nodes=nodes, assume=assume)


def _cleaned_node(view: View, node: InlineNode) -> InlineNode:
    schema, on_edges = view.schema, node.edge_features
    return with_fields(
        node,
        id=node.id and stored_id(view, node.id),
        features=ignored.node_features(schema, node.features),
        neighbors=node.neighbors and [stored_id(view, each) for each in node.neighbors],
        edge_features=on_edges and [ignored.edge_features(schema, each) for each in on_edges],
    )

"""Gives a request the form in which it is scored and logged, as `cleaned` does for a change."""

from fewhop.core.graph import entry
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import InlineNode, PredictRequest
from fewhop.core.schema.change import with_fields


class LoggedRequest(PredictRequest):
    """A request from a decision log. It was accepted once, so it is scored just as it stands."""


def cleaned_request(view: GraphView, request: PredictRequest) -> PredictRequest:
    """Return `request` with each id as `view` spells it, and without the ignored columns.

    It is the same object if that changes nothing. Its nodes keep their positions.
    """
    nodes = [
        view.stored_id(node) if isinstance(node, str) else _cleaned_node(view, node)
        for node in request.nodes
    ]
    assume = request.assume and view.cleaned(request.assume)
    return with_fields(request, nodes=nodes, assume=assume)


def _cleaned_node(view: GraphView, node: InlineNode) -> InlineNode:
    schema, on_edges = view.schema.entity_table().features, node.edge_features
    return with_fields(
        node,
        id=node.id and view.stored_id(node.id),
        features=entry.node_features(schema, node.features),
        neighbors=node.neighbors and [view.stored_id(each) for each in node.neighbors],
        edge_features=on_edges and [entry.edge_features(schema, each) for each in on_edges],
    )

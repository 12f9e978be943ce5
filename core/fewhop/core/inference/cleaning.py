"""Gives a request the form in which it is logged, as `GraphView.cleaned` does for a change.

A `Question` cleans each part in the same way as it comes to it. It makes no such copy of the whole
request, since most have nothing to mend.
"""

from fewhop.core.graph import entry
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import InlineNode, PredictRequest
from fewhop.core.schema.change import with_fields
from fewhop.core.schema.columns import Features, FeatureSchema


class LoggedRequest(PredictRequest):
    """A request from a decision log. It was accepted once, so it is scored just as it stands."""


def cleaned_request(view: GraphView, request: PredictRequest) -> PredictRequest:
    """Return `request` with each id as `view` spells it, its cells parsed, and no ignored column.

    It is the same object if that changes nothing. Its nodes keep their positions.
    """
    nodes = [
        view.stored_id(node) if isinstance(node, str) else _cleaned_node(view, node, index)
        for index, node in enumerate(request.nodes)
    ]
    assume = request.assume and view.cleaned(request.assume, "assume.")
    items = {
        name: [view.stored_id(each, view.schema.item_table().name) for each in ids]
        for name, ids in request.item_ids().items()
    }
    return with_fields(request, nodes=nodes, assume=assume, **items)


def cleaned_values(
    schema: FeatureSchema, node: InlineNode, place: str
) -> tuple[Features | None, list[Features | None] | None]:
    """Parse the values of an inline node, and those of its edges. The ignored columns go."""
    features = entry.node_features(schema, node.features, f"{place}.features")
    if not node.edge_features:
        return features, node.edge_features
    return features, [
        entry.edge_features(schema, values, f"{place}.edge_features[{index}]")
        for index, values in enumerate(node.edge_features)
    ]


def _cleaned_node(view: GraphView, node: InlineNode, index: int) -> InlineNode:
    schema = view.schema.entity_table().features
    features, on_edges = cleaned_values(schema, node, f"nodes[{index}]")
    return with_fields(
        node,
        id=node.id and view.stored_id(node.id),
        features=features,
        neighbors=node.neighbors and [view.stored_id(each) for each in node.neighbors],
        edge_features=on_edges,
    )

import networkx as nx

from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Input, Scaling
from support.graphs import changed, plain, rows_of

SCALING = Scaling(
    (
        Input(column="age", shift=10, scale=0.5, fill=0.25),
        Input(column="age", missing=True),
        Input(column="device", category="ios"),
    )
)


def inputs(*features):
    nodes = [{"id": at, "features": values} for at, values in enumerate(features)]
    view = changed(plain(nx.empty_graph(1)).view(), upsert_nodes=nodes)
    return node_inputs(SCALING, view, rows_of(view, map(str, range(len(nodes))))).tolist()


def test_values_are_scaled_filled_and_expanded():
    assert inputs({"age": 14, "device": "tv"}, {"device": "ios"}) == [[2, 0, 0], [0.25, 1, 1]]


def test_wild_value_is_clipped():
    assert inputs({"age": 3e38}, {"age": -3e38}) == [[10, 0, 0], [-10, 0, 0]]


def test_column_that_the_graph_lacks_is_missing():
    assert inputs({"other": 1}) == [[0.25, 1, 0]]

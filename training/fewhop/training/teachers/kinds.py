"""Each kind of teacher: its defaults, its encoder and its network."""

from typing import Any

from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.inference.tasks.regression import Regression
from fewhop.training.data.scaling import fit_edge_inputs
from fewhop.training.data.splits import HUGE_EDGES, TrainData
from fewhop.training.engine import distributed
from fewhop.training.engine.types import TrainSetup, signature_for
from fewhop.training.nn.gnn import LAYERS, Gnn
from fewhop.training.nn.layers import TEXT_DROPOUT, Dropout, Embedder
from fewhop.training.settings import TeacherSettings
from fewhop.training.teachers.filters import Filter
from fewhop.training.teachers.gat import HEADS, Gat
from fewhop.training.teachers.revgnn import RevGnn

FULL_BATCH_NODES, FULL_BATCH_EDGES = 50_000, 1_000_000
FEW_LABELS = 1_000
LABELS_PER_TEXT_INPUT = 16
"""With fewer, a teacher soon knows each node by its text, and is held back as with few labels."""
SAMPLED_STEPS = 1_300
DENSE_DEGREE = 30
"""Past this mean degree, two hops reach thousands of nodes, and a third costs tenfold."""
SMOOTHING = 3
_HISTORICAL_HIDDEN, _HISTORICAL_VALUES = 384, 1 << 27
"""Histories hold a few values for each node and channel. Past this many, a teacher samples."""
_HISTORICAL_WORK, _EDGES_PER_NODE = 42_000_000, 12
"""Nodes times epochs, where this many edges cost as much as a node."""


def build(chosen: Any, setup: TrainSetup) -> tuple[SubgraphEncoder, Embedder]:
    """`chosen` has been through `with_defaults`."""
    inputs, classes = chosen.signature or setup.scaling.width, setup.data.kind.outputs
    shape = chosen.model_dump(include={"layers", "signature"}) | {"weights": "symmetric"}
    if chosen.kind in LAYERS:
        if chosen.labels:
            shape |= {"classes": setup.data.kind.classes, "knots": setup.data.kind.decision.knots}
            shape["all_labels"] = setup.data.all_labels
        encoder = SubgraphEncoder.model_validate(shape | {"weights": LAYERS[chosen.kind].weights})
        widths = [inputs + encoder.label_width, *[chosen.hidden] * (chosen.layers - 1), classes]
        network = Gnn(chosen.kind, widths, chosen.dropout, chosen.batch_norm)
        if setup.scaling.terms.widths and not chosen.sampled:
            network.input_dropout = Dropout(TEXT_DROPOUT)
        elif chosen.historical:
            network.input_dropout = Dropout(0.1)
        return encoder, network
    sizes = (inputs, -(-chosen.hidden // HEADS) * HEADS, classes), chosen.layers, chosen.dropout
    if chosen.kind == "revgnn":
        weights = "symmetric" if chosen.conv == "gcn" else "mean"
        edges = fit_edge_inputs(setup.data) if chosen.conv == "gen" else ()
        smoothing = SMOOTHING * chosen.sampled
        shape |= {"layers": 2 * chosen.layers + smoothing, "weights": weights, "edge_inputs": edges}
        return RegionEncoder(**shape), RevGnn(chosen.conv, *sizes, len(edges), smoothing)
    if chosen.kind == "gat":
        return RegionEncoder(**shape), Gat(*sizes)
    return RegionEncoder(**shape), Filter(*sizes, chosen.teleport * (chosen.kind == "appnp"))


def steps_per_epoch(chosen: Any, data: TrainData) -> int:
    if not chosen.sampled:
        return 1
    if chosen.kind in LAYERS and not chosen.historical:
        return int(max(len(data.train) // chosen.batch_size, 1))
    return -(-cluster_batches(chosen, data) // distributed.size())


def cluster_batches(chosen: Any, data: TrainData) -> int:
    return int(max(len(data.seen) // chosen.batch_size, data.view.edges // FULL_BATCH_EDGES, 1))


def with_defaults(setup: TrainSetup) -> TeacherSettings:
    given, data = setup.settings.teacher, setup.data
    large = len(data.seen) > FULL_BATCH_NODES or data.view.edges > FULL_BATCH_EDGES
    given = given.filled(sampled=large or bool(given.historical), signature=signature_for(setup))
    # Neighbours' values say much that their features do not. Their classes add little to a student.
    numbers = isinstance(data.kind, Regression) and data.view.edges <= HUGE_EDGES
    given = given.filled(labels=numbers and given.kind in LAYERS and not given.historical)
    given = given.filled(historical=large and _suits_histories(given, setup))
    if given.historical:
        return _historical(given, data)
    if given.kind == "revgnn":
        given = given.filled(conv="gen" if data.view.feature_schema.edge_columns else "sage")
        if given.sampled:
            given = given.filled(batch_size=2_048)
        else:
            given = given.filled(hidden=64, learning_rate=0.004)
    if given.kind not in LAYERS:
        given = given.filled(layers=given.default_layers, batch_norm=False, batch_size=8_192)
        if given.sampled:
            given = given.filled(hidden=128)
    if len(data.train) < FEW_LABELS:  # which lie far apart, so a third hop helps
        given = given.filled(layers=3)
    if len(data.train) < max(FEW_LABELS, LABELS_PER_TEXT_INPUT * sum(setup.scaling.terms.widths)):
        given = given.filled(batch_norm=False, dropout=0.6, weight_decay=5e-3)
    given = given.filled(batch_norm=True, dropout=0.3, weight_decay=0.0, batch_size=1_024)
    if not given.sampled:
        return given.filled(layers=2, hidden=128, epochs=200, patience=60, learning_rate=0.01)
    given = given.filled(
        epochs=min(max(round(SAMPLED_STEPS / steps_per_epoch(given, data)), 5), 200)
    )
    patience = max((given.epochs or 0) // 2, 5)
    return given.filled(layers=_layers(data), hidden=256, patience=patience, learning_rate=0.006)


def _suits_histories(given: TeacherSettings, setup: TrainSetup) -> bool:
    """Not where the settings were made for sampling, since these three then mean other things.
    Nor among several processes, each of which would renew only a part of its histories."""
    data, tuned = setup.data, given.model_fields_set & {"fanout", "batch_size", "weight_decay"}
    if tuned or given.labels or not given.sampled or given.kind not in LAYERS:
        return False
    channels = (given.hidden or _HISTORICAL_HIDDEN) * ((given.layers or 3) - 1) // 2
    values = data.view.rows * max(given.signature or setup.scaling.width, channels)
    fits = values <= _HISTORICAL_VALUES and data.view.edges <= HUGE_EDGES
    return fits and len(data.train) >= FEW_LABELS and distributed.size() == 1


def _historical(given: TeacherSettings, data: TrainData) -> TeacherSettings:
    if "kind" not in given.model_fields_set:  # which heeds hubs less, and gains a point by it
        given = given.model_copy(update={"kind": "gcn"})
    work = len(data.seen) + data.view.edges // _EDGES_PER_NODE
    given = given.filled(epochs=min(max(_HISTORICAL_WORK // work, 40), 160))
    return given.filled(
        layers=_layers(data),
        hidden=_HISTORICAL_HIDDEN,
        batch_norm=True,
        dropout=0.5,
        weight_decay=0.1,
        batch_size=8_192,
        learning_rate=0.005,
        patience=given.epochs,
    )


def _layers(data: TrainData) -> int:
    return 2 if 2 * data.view.edges > DENSE_DEGREE * len(data.seen) else 3

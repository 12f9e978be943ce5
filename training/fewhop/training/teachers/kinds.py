"""Each kind of teacher: its defaults, its encoder and its network."""

import math

from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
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
"""A run on histories takes about so many nodes times epochs. So many edges count as a node."""

_REVGNN_IN_BATCHES = TeacherSettings(batch_size=2_048)
_REVGNN_AT_ONCE = TeacherSettings(hidden=64, learning_rate=0.004)
_ON_REGIONS = TeacherSettings(batch_norm=False, batch_size=8_192)
"""This is for the kinds that read a whole region, and not one hop in each layer."""
_REGION_LAYERS = {"revgnn": 28, "appnp": 10, "gat": 2, "sgc": 2}
_HELD_BACK = TeacherSettings(batch_norm=False, dropout=0.6, weight_decay=5e-3)
_USUAL = TeacherSettings(batch_norm=True, dropout=0.3, weight_decay=0.0, batch_size=1_024)
_AT_ONCE = TeacherSettings(layers=2, hidden=128, epochs=200, patience=60, learning_rate=0.01)
_IN_BATCHES = TeacherSettings(hidden=256, learning_rate=0.006)
_ON_HISTORIES = TeacherSettings(
    kind="gcn",  # It heeds hubs less, and gains a point by that.
    hidden=_HISTORICAL_HIDDEN,
    batch_norm=True,
    dropout=0.5,
    weight_decay=0.1,
    batch_size=8_192,
    learning_rate=0.005,
)


class ResolvedTeacher(TeacherSettings):
    """The settings of a plain graph's teacher. Only revgnn has a `conv`."""

    layers: int
    hidden: int
    dropout: float
    batch_norm: bool
    signature: int
    sampled: bool
    historical: bool
    labels: bool
    batch_size: int
    epochs: int
    patience: int
    learning_rate: float
    weight_decay: float


def build(chosen: ResolvedTeacher, setup: TrainSetup) -> tuple[SubgraphEncoder, Embedder]:
    """Return the encoder and the untrained network of a teacher."""
    keeps_features = bool(chosen.signature) and not signature_for(setup)
    if chosen.kind in LAYERS:
        return _build_gnn(chosen, setup, keeps_features)
    encoder = RegionEncoder(
        layers=chosen.layers,
        signature=chosen.signature,
        keeps_features=keeps_features,
        weights="symmetric",
    )
    hidden = math.ceil(chosen.hidden / HEADS) * HEADS
    widths = encoder.feature_width(setup.scaling), hidden, setup.data.kind.outputs
    if chosen.kind == "revgnn":
        assert chosen.conv
        edges = fit_edge_inputs(setup.data) if chosen.conv == "gen" else ()
        smoothing = SMOOTHING if chosen.sampled else 0
        encoder = RegionEncoder(
            layers=2 * chosen.layers + smoothing,
            signature=chosen.signature,
            keeps_features=keeps_features,
            weights="symmetric" if chosen.conv == "gcn" else "mean",
            edge_inputs=edges,
        )
        network = RevGnn(chosen.conv, widths, chosen.layers, chosen.dropout, len(edges), smoothing)
        return encoder, network
    if chosen.kind == "gat":
        return encoder, Gat(widths, chosen.layers, chosen.dropout)
    return encoder, Filter(widths, chosen.layers, chosen.dropout, chosen.restart)


def _build_gnn(
    chosen: ResolvedTeacher, setup: TrainSetup, keeps_features: bool
) -> tuple[SubgraphEncoder, Gnn]:
    kind = setup.data.kind
    encoder = SubgraphEncoder(
        layers=chosen.layers,
        signature=chosen.signature,
        keeps_features=keeps_features,
        weights=LAYERS[chosen.kind].weights,
        classes=kind.classes if chosen.labels else (),
        knots=kind.decision.knots if chosen.labels else (),
        all_labels=chosen.labels and setup.data.all_labels,
    )
    hidden = [chosen.hidden] * (chosen.layers - 1)
    widths = [encoder.feature_width(setup.scaling) + encoder.label_width, *hidden, kind.outputs]
    network = Gnn(chosen.kind, widths, chosen.dropout, chosen.batch_norm)
    if setup.scaling.terms.widths and not chosen.sampled:
        network.input_dropout = Dropout(TEXT_DROPOUT)
    elif chosen.historical:
        network.input_dropout = Dropout(0.1)
    return encoder, network


def steps_per_epoch(chosen: ResolvedTeacher, data: TrainData) -> int:
    """Return how many steps each process takes in one epoch."""
    if not chosen.sampled:
        return 1
    if chosen.kind in LAYERS and not chosen.historical:
        return max(len(data.train) // chosen.batch_size, 1)
    return math.ceil(cluster_batches(chosen, data) / distributed.size())


def cluster_batches(chosen: ResolvedTeacher, data: TrainData) -> int:
    """Return into how many batches of communities the graph is cut."""
    return max(len(data.seen) // chosen.batch_size, data.csr_view.edges // FULL_BATCH_EDGES, 1)


def with_defaults(setup: TrainSetup) -> ResolvedTeacher:
    """Choose each setting of the teacher that the user left open. An earlier preset wins."""
    data, given = setup.data, _with_method(setup)
    if given.historical:
        work = len(data.seen) + data.csr_view.edges // _EDGES_PER_NODE
        epochs = given.epochs or min(max(_HISTORICAL_WORK // work, 40), 160)
        sized = TeacherSettings(layers=_layers(data), epochs=epochs, patience=epochs)
        return ResolvedTeacher.of(given, sized, _ON_HISTORIES)

    presets = []
    if given.kind == "revgnn":
        has_edge_features = bool(data.csr_view.feature_schema.edge_columns)
        presets.append(TeacherSettings(kind="revgnn", conv="gen" if has_edge_features else "sage"))
        presets.append(_REVGNN_IN_BATCHES if given.sampled else _REVGNN_AT_ONCE)
    if given.kind in _REGION_LAYERS:
        hidden = 128 if given.sampled else None
        presets += [TeacherSettings(layers=_REGION_LAYERS[given.kind], hidden=hidden), _ON_REGIONS]
    if len(data.train) < FEW_LABELS:  # They lie far apart, so a third hop helps.
        presets.append(TeacherSettings(layers=3))
    if len(data.train) < max(FEW_LABELS, LABELS_PER_TEXT_INPUT * sum(setup.scaling.terms.widths)):
        presets.append(_HELD_BACK)
    given = given.over(*presets, _USUAL)
    if not given.sampled:
        return ResolvedTeacher.of(given, _AT_ONCE)

    given = given.over(TeacherSettings(layers=_layers(data)), _IN_BATCHES)
    one_epoch = ResolvedTeacher.of(given, TeacherSettings(epochs=1, patience=1))
    enough = round(SAMPLED_STEPS / steps_per_epoch(one_epoch, data))
    epochs = given.epochs or min(max(enough, 5), 200)
    return ResolvedTeacher.of(given, TeacherSettings(epochs=epochs, patience=max(epochs // 2, 5)))


def _with_method(setup: TrainSetup) -> TeacherSettings:
    """Choose what the teacher reads and how it is batched, on which its other settings depend."""
    given, data = setup.settings.teacher, setup.data
    edges = data.csr_view.edges
    is_large = len(data.seen) > FULL_BATCH_NODES or edges > FULL_BATCH_EDGES
    # Neighbours' values say much that their features do not. Their classes add little to a student.
    labels_help = bool(data.kind.decision.knots) and edges <= HUGE_EDGES
    method = TeacherSettings(
        sampled=is_large or bool(given.historical),
        signature=signature_for(setup),
        labels=labels_help and given.kind in LAYERS and not given.historical,
    )
    given = given.over(method)
    return given.over(TeacherSettings(historical=is_large and _suits_histories(given, setup)))


def _suits_histories(given: TeacherSettings, setup: TrainSetup) -> bool:
    """Tell whether a large graph's teacher should be trained on histories.

    It should not where the settings were made for sampling, since three of them then mean other
    things. Nor among several processes, each of which would renew only a part of its histories.
    """
    data, view = setup.data, setup.data.csr_view
    for_sampling = given.model_fields_set & {"fanout", "batch_size", "weight_decay"}
    if for_sampling or given.labels or not given.sampled or given.kind not in LAYERS:
        return False
    channels = (given.hidden or _HISTORICAL_HIDDEN) * ((given.layers or 3) - 1) // 2
    values = view.rows * max(given.signature or setup.scaling.width, channels)
    fits = values <= _HISTORICAL_VALUES and view.edges <= HUGE_EDGES
    return fits and len(data.train) >= FEW_LABELS and distributed.size() == 1


def _layers(data: TrainData) -> int:
    return 2 if 2 * data.csr_view.edges > DENSE_DEGREE * len(data.seen) else 3

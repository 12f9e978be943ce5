"""EPIC: a shallow GNN that learns a deep one's scores and embeddings."""

import logging
import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr import Members
from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.augment import without_labels
from fewhop.training.data.splits import HUGE_EDGES, TrainData
from fewhop.training.engine.loop import Schedule, adamw, batches, fit_and_calibrate
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.precompute import precompute
from fewhop.training.engine.strangers import Strangers, signature_flips
from fewhop.training.engine.targets import Targets, targets_of
from fewhop.training.engine.types import Fitted, Teacher, Trained, TrainSetup, signature_for
from fewhop.training.nn.gnn import SageLayer, passed
from fewhop.training.nn.layers import Dropout, Embedder, mlp, or_lone, tensors
from fewhop.training.nn.losses import cross_entropy, divergence, reverse_divergence, to_scores
from fewhop.training.settings import MAX_PLAIN_LAYERS, EpicSettings
from fewhop.training.students.distiller import most_epochs
from fewhop.training.students.epic.bound import bound
from fewhop.training.students.epic.search import ResolvedEpic, search
from fewhop.training.teachers.typed import ResolvedTypedEpic

log = logging.getLogger(__name__)
_WIDEST_EMBEDDING = 1_024
_RUN = 1_024
_CHECKS = 10
_MANY = 5_000
_FEW_LAYERS = 5
"""Up to this depth of teacher, a search changes the scores by less than a seed does."""
_NARROW_LAYERS, _NARROW = 4, EpicSettings(hidden=64, learning_rate=0.012)
"""From this depth, half the width at a higher rate scores the same in under half the time."""
_TWO_LAYER_EPOCHS, _SIGNATURE_STEPS = 15, 700
_SEARCH_SECONDS = 60
_BEHIND = 0.01
_LABEL_SCALE = 4
"""A label is a few inputs among many that have a variance of 1, and is made so much larger."""
_MOST_HIDDEN_LABELS = 0.5
_MOST_CLASSES = 256
_INPUTS_READ = 1 << 33
"""About how many first-layer inputs a run reads by default, which is most of its cost."""


class Epic(Embedder):
    """GraphSAGE layers. The outputs of the last K are joined and mapped to the teacher's width.

    They never train on a seed whose neighbours give nothing, so a small MLP answers for those.
    """

    def __init__(
        self,
        inputs: int,
        embedding: int,
        classes: int,
        settings: ResolvedEpic,
        labels: int = 0,
        signs: int = 0,
    ) -> None:
        """`labels` is how many inputs one node's known label makes, if it reads those.

        `signs` is how many of the `inputs` are a signature that comes before the features.
        """
        super().__init__()
        self.signs = signs
        hidden, self.last = settings.hidden, min(settings.last_layers, settings.layers)
        widths = [inputs, *[hidden] * (settings.layers - 1)]
        self.layers = nn.ModuleList(SageLayer(width, hidden) for width in widths)
        self.after = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU(), Dropout(settings.dropout))
            for _ in widths
        )
        self.project = nn.Linear(self.last * hidden, embedding)
        self.head = nn.Linear(embedding, classes)
        self.lone: nn.Module = mlp([inputs - signs, hidden, classes], settings.dropout)
        self.labels = nn.Linear(2 * labels, hidden, bias=False) if labels else None

    def logits(self, inputs: Mapping[str, Tensor], embedding: Tensor) -> Tensor:
        linked = _of_seeds(inputs, "pooled").abs().amax(1, keepdim=True)
        return or_lone(self.classify(embedding), linked, lambda: self.alone(inputs))

    def alone(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the logits that the seeds get from their own features."""
        own = _of_seeds(inputs, "x")
        logits: Tensor = self.lone(own[:, self.signs :] if self.signs else own)
        return logits

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        x, members = self._steady(self.layers[0], inputs["x"], inputs["pooled"]), inputs["members"]
        if self.labels is None:
            outputs = [self.after[0](x).index_select(0, members)]
        else:  # What a member knows of labels depends on its seed.
            known = self._steady(self.labels, _LABEL_SCALE * inputs["labels"])
            outputs = [self.after[0](x.index_select(0, members) + known)]
        for index in range(1, len(self.layers)):
            x, pooled = passed(outputs[-1], inputs, index)
            outputs.append(x + self.after[index](self._steady(self.layers[index], x, pooled)))
        seeds = [x.index_select(0, inputs["seeds"]) for x in outputs[-self.last :]]
        embedding: Tensor = self.project(torch.cat(seeds, 1))
        return embedding

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(embedding)
        return logits

    def _steady(self, layer: nn.Module, *given: Tensor) -> Tensor:
        """In training the rows are padded to one of a few lengths, so that steps are steady."""
        if not self.training:
            return cast(Tensor, layer(*given))
        rows = len(given[0])
        more = -rows % (1 << max(rows.bit_length() - 4, 0))
        padded = (nn.functional.pad(each, (0, 0, 0, more)) for each in given)
        return cast(Tensor, layer(*padded)[:rows])


def _of_seeds(inputs: Mapping[str, Tensor], name: str) -> Tensor:
    return inputs[name].index_select(0, inputs["members"].index_select(0, inputs["seeds"]))


def epic_loss(
    network: Epic,
    inputs: Mapping[str, Tensor],
    targets: Targets,
    wanted: Tensor | None,
    settings: ResolvedEpic,
) -> Tensor:
    """Return CE(label) + λ·KL(teacher ‖ student) + μ·mean((embedding − `wanted`)²).

    With `student_first` the KL is the other way round, as the paper writes it. The MLP for
    nodes with no edges learns from the first two terms too.
    """
    embedding = network.embed(inputs)
    total = scores_loss(network.classify(embedding), targets, settings)
    total = total + scores_loss(network.alone(inputs), targets, settings)
    if wanted is not None:
        total = total + settings.embedding_weight * (embedding - wanted).square().mean()
    return total


def scores_loss(
    logits: Tensor, targets: Targets, settings: ResolvedEpic | ResolvedTypedEpic
) -> Tensor:
    """Return the mean of CE(label) + λ·KL, which are the first two terms of `epic_loss`."""
    gap = reverse_divergence if settings.student_first else divergence
    loss = cross_entropy(logits, targets.labels, targets.activation) * targets.label_weights
    gaps = gap(logits, targets.teacher, targets.activation) * targets.teacher_weights
    return (loss + settings.scores_weight * gaps).mean()


def train_epic(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Distil EPIC on a plain graph, after a search for the settings that are left open."""
    data, distiller = setup.data, _Distiller(setup, teacher)
    given = _before_search(setup, teacher, distiller)
    settings = search(given, distiller.trial, setup.checkpoints / "epic.json")
    network, fitted = distiller.whole(settings)

    # The search's short runs favour few layers, which learn sooner.
    deeper = min(2 * settings.layers, settings.max_layers)
    good_enough = teacher.served.fitted.valid_score - _BEHIND if teacher.served else 0
    if settings.search_seconds and deeper > settings.layers and fitted.valid_score < good_enough:
        other = settings.model_copy(update={"layers": deeper})
        other_network, other_fitted = distiller.whole(other)
        if other_fitted.valid_score > fitted.valid_score:
            settings, network, fitted = other, other_network, other_fitted
    log.info("epic: %d layers, of at most %d", settings.layers, settings.max_layers)
    encoder = distiller.encoder(settings)

    @torch.no_grad()
    def unbounded(view: GraphView, rows: Array) -> Array:
        inputs = encoder.unbounded(view.as_layout(CsrView), rows, setup.scaling)
        logits = fitted.calibrated(network.cpu()(tensors(inputs, torch.device("cpu"))))
        return to_scores(logits, data.kind.activation).numpy()

    return Trained(
        network=network,
        encoder=encoder,
        settings=settings,
        layers=settings.layers,
        unbounded=unbounded if data.csr_view.edges <= HUGE_EDGES else None,
        fitted=fitted,
    )


def _before_search(setup: TrainSetup, teacher: Teacher, distiller: "_Distiller") -> EpicSettings:
    """Choose the open settings that follow from the teacher and the graph, with no search."""
    data, given = setup.data, setup.settings.epic
    count = len(data.distil_examples)
    affordable = _INPUTS_READ // (count * given.nodes * distiller.width)
    batch_size = int(np.clip(count // 24, 64, 512))
    most_passes = min(most_epochs(distiller.width), 20 if count > _MANY else 30)
    if distiller.signature:  # Unlike words, random signs are not learnt in a few steps.
        most_passes = int(np.clip(_SIGNATURE_STEPS * batch_size // count, most_passes, 60))

    is_shallow, one_less = teacher.depth <= _FEW_LAYERS, max(teacher.depth - 1, 1)
    if is_shallow and given.search_seconds is None:
        usual = one_less
        if teacher.depth == 2 and not distiller.signature and affordable >= _TWO_LAYER_EPOCHS:
            usual = 2  # One layer sees no further than the neighbours, and falls points behind.
        layers = given.layers or min(given.max_layers or _FEW_LAYERS, usual)
        given = given.over(EpicSettings(layers=layers))
        if layers == teacher.depth == 2:
            most_passes = min(most_passes, _TWO_LAYER_EPOCHS)
        if (layers >= _NARROW_LAYERS or layers == teacher.depth == 2) and given.hidden is None:
            given = given.over(_NARROW)

    max_layers = given.max_layers or given.layers
    if max_layers is None and is_shallow:
        max_layers = one_less
    elif max_layers is None:
        found = bound(data.csr_view.snapshot, teacher.depth, teacher.polynomial, data.seen)
        max_layers = min(found.max_student_layers(given.bound_ratio), MAX_PLAIN_LAYERS)

    if distiller.embeddings is None:
        if given.embedding_weight:
            log.warning("epic: this teacher gives no embedding, so embedding_weight is 0.")
        given = given.model_copy(update={"embedding_weight": 0.0})

    sized = EpicSettings(
        max_layers=max_layers,
        search_seconds=0 if is_shallow else _SEARCH_SECONDS,
        batch_size=batch_size,
        epochs=int(np.clip(affordable, 4, most_passes)),
    )
    return given.over(sized)


def _reading_as(teacher: Teacher, setup: TrainSetup) -> BudgetEncoder:
    """Return an encoder of one layer that reads of each node what the teacher does."""
    data, signature, labels = setup.data, signature_for(setup), setup.settings.epic.labels
    keeps_features, reads_labels = False, False
    if teacher.served and isinstance(theirs := teacher.served.encoder, SubgraphEncoder):
        signature, keeps_features = theirs.signature, theirs.keeps_features
        reads_labels = bool(theirs.label_width)
    if labels is None:
        labels = reads_labels or _labels_help(data)
    if labels and keeps_features and _labels_help(data):  # So many labels say where a node is.
        signature, keeps_features = 0, False
    encoder = BudgetEncoder(layers=1, signature=signature, keeps_features=keeps_features)
    if not labels:
        return encoder
    known = {"classes": data.kind.classes, "knots": data.kind.decision.knots}
    return encoder.model_copy(update=known | {"all_labels": data.all_labels})


def _labels_help(data: TrainData) -> bool:
    """Tell whether known labels lie close enough together to make up for fewer layers."""
    return 4 * len(data.train) > len(data.seen) and data.kind.outputs <= _MOST_CLASSES


class _Encoded:
    """What the serving encoder gives for some seeds, kept in the form that takes least room."""

    def __init__(
        self, setup: TrainSetup, view: CsrView, seeds: Array, like: "_Encoded | None" = None
    ) -> None:
        self._setup, self._view, self._seeds = setup, view, seeds
        self._first: dict[int, Inputs] = {}
        if like and like._view is view:
            self._first = like._first

    def use(self, encoder: BudgetEncoder) -> None:
        """Encode the seeds, unless this encoder has done so last."""
        if getattr(self, "_encoder", None) == encoder:
            return
        parts = ahead(partial(encoder.members, self._view), chunks(self._seeds))
        self._encoder = encoder
        self._members = Members(*map(np.concatenate, zip(*parts, strict=True)))
        if encoder.fanout not in self._first:
            self._first.clear()
            first = precompute(
                self._setup,
                lambda rows: encoder.first_layer(self._view, rows, self._setup.scaling),
                np.arange(self._view.rows, dtype=np.int32),
            )
            self._first[encoder.fanout] = first

    def inputs(
        self,
        batch: Array,
        labelled: CsrView | None = None,
        renamed: tuple[Array, Array] | None = None,
    ) -> Mapping[str, Tensor]:
        """Return the inputs of some seeds. `labelled` is the same graph with fewer known labels.

        `renamed` is a mask of the nodes whose neighbours have new ids, and the flips for those.
        """
        members = Members(*(part[batch] for part in self._members))
        distinct, inputs = self._encoder.structure(members)
        inputs |= self._encoder.member_labels(labelled or self._view, members)
        first = {name: each[distinct] for name, each in self._first[self._encoder.fanout].items()}
        if renamed:
            strangers, flips = renamed
            first["pooled"][strangers[distinct]] *= flips
        return tensors(first | inputs, self._setup.device)


class _Distiller:
    """Fits EPIC, and keeps all that stays the same from one trial of the settings to the next."""

    def __init__(self, setup: TrainSetup, teacher: Teacher) -> None:
        data, rows = setup.data, setup.data.distil_examples
        self._setup, self._like = setup, _reading_as(teacher, setup)
        self.width, self.signature = self._like.feature_width(setup.scaling), self._like.signature
        self._targets = targets_of(setup, teacher.scores(data.view, rows), rows)
        self._strangers = Strangers(setup) if teacher.positional else None
        self.embeddings = None
        if teacher.embeddings:
            found = teacher.embeddings(data.view, rows)
            if found.shape[1] > _WIDEST_EMBEDDING:  # a random projection keeps its distances
                shape = found.shape[1], _WIDEST_EMBEDDING
                found = found @ np.random.default_rng(0).standard_normal(shape, np.float32)
            # In units of their own size, so that one μ suits any teacher.
            self.embeddings = torch.from_numpy(found / (found.std() + 1e-9)).to(setup.device)
        self._train = _Encoded(setup, data.csr_view, rows)
        self._valid = _Encoded(setup, data.valid_view.as_layout(CsrView), data.valid, self._train)

    def encoder(self, settings: ResolvedEpic) -> BudgetEncoder:
        # One layer has one member, so the whole budget goes on its neighbours.
        fanout = settings.fanout * (settings.nodes if settings.layers == 1 else 1)
        shape = settings.model_dump(include={"layers", "nodes", "selection", "epsilon"})
        return BudgetEncoder.model_validate(self._like.model_dump() | shape | {"fanout": fanout})

    def trial(self, settings: ResolvedEpic) -> float:
        """Return the validation score of a short run."""
        return self.fit(settings, "epic, searching", None, settings.search_steps)[1].valid_score

    def whole(self, settings: ResolvedEpic) -> tuple[Epic, Fitted]:
        """Train for all the epochs."""
        place = self._setup.within(settings.model_dump_json()).checkpoints
        return self.fit(settings, "epic", place / "epic.pt")

    def fit(
        self,
        settings: ResolvedEpic,
        title: str,
        checkpoint: Path | None,
        most_steps: int | None = None,
    ) -> tuple[Epic, Fitted]:
        setup, data, count = self._setup, self._setup.data, len(self._targets.labels)
        for encoded in (self._train, self._valid):
            encoded.use(self.encoder(settings))
        torch.manual_seed(setup.settings.seed)
        embedding = settings.hidden if self.embeddings is None else self.embeddings.shape[1]
        labels, signs = self._like.label_width, self.signature * self._like.keeps_features
        network = Epic(self.width, embedding, data.kind.outputs, settings, labels, signs)
        network.to(setup.device)
        parts = max(count // settings.batch_size, 1)
        epochs, steps = settings.epochs, parts
        if most_steps:  # one short cycle, which is judged once
            epochs, steps = 1, min(most_steps, epochs * parts)

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            view, renamed = data.csr_view, None
            strangers = (
                self._strangers.drawn(random) if self._strangers else np.zeros(view.rows, bool)
            )
            if self._strangers and signs:
                renamed = strangers, signature_flips(self.width, signs, random)
            if labels:  # New nodes have fewer labels around them.
                hidden = random.random(view.rows) < random.uniform(0, _MOST_HIDDEN_LABELS)
                view = view_of(without_labels(view.snapshot, hidden | strangers))
            rounds = (
                batches(np.arange(count), parts, random) for _ in range(math.ceil(steps / parts))
            )
            for batch in [batch for each in rounds for batch in each][:steps]:
                wanted = None if self.embeddings is None else self.embeddings[batch]
                inputs, targets = self._train.inputs(batch, view, renamed), self._targets.of(batch)
                yield epic_loss(network, inputs, targets, wanted, settings)

        def valid() -> Tensor:
            runs = np.array_split(np.arange(len(data.valid)), len(data.valid) // _RUN + 1)
            return torch.cat([network(self._valid.inputs(run)) for run in runs])

        optimizer = adamw(network, settings.learning_rate, settings.weight_decay)
        schedule = Schedule(
            title=title,
            epochs=epochs,
            steps_per_epoch=steps,
            patience=settings.patience,
            seed=setup.settings.seed,
            checkpoint=checkpoint,
            checks=_CHECKS,
            steady=True,
        )
        return network, fit_and_calibrate(setup, network, optimizer, schedule, losses, valid)

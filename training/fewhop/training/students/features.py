"""The features student: one small MLP on the ranks of a plan's named features."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor, nn

from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.unlabelled import with_unlabelled
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.parallel import chunks
from fewhop.training.engine.precompute import in_one_run, precompute, scores_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import Dropout, Embedder
from fewhop.training.nn.losses import task_loss
from fewhop.training.nn.ranks import Ranked
from fewhop.training.settings import FeatureSettings, Section

log = logging.getLogger(__name__)
STEPS_PER_SQRT_N, TUTOR_STEPS_PER_SQRT_N = 14, 6
"""On n examples, a fit takes so many times √n steps."""
GROUP_LASSO = 0.25
"""With n labels, the tutor's penalty has the weight GROUP_LASSO / √n."""
UNLABELLED_PER_LABEL, ENOUGH_EXAMPLES = 6, 100_000
"""By default so many unlabelled examples are added for each label, until there are enough."""
_BATCH_SIZE, _SAMPLE = 256, 20_000
_TUTOR = FeatureSettings(dropout=0.15, learning_rate=0.005)
_TUTOR_INPUT_DROPOUT = 0.1


class FeatureMlp(Embedder):
    """An MLP with two hidden layers, on the ranks of the features."""

    def __init__(
        self, sample: Array, prior: Array, settings: FeatureSettings, input_dropout: float
    ) -> None:
        super().__init__()
        self.ranked, hidden = Ranked(sample), settings.hidden
        self.input_dropout, self.dropout = Dropout(input_dropout), Dropout(settings.dropout)
        self.first, self.second = nn.Linear(self.ranked.width, hidden), nn.Linear(hidden, hidden)
        self.head = nn.Linear(hidden, len(prior))
        self.head.bias.data = torch.tensor(prior).clamp(min=1e-4).log()

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.embed_ranks(self.ranked(inputs["features"]))

    def embed_ranks(self, ranks: Tensor) -> Tensor:
        """Return the embedding of features that `ranked` has been through already."""
        first = self.first(self.input_dropout(ranks)).relu()
        hidden: Tensor = self.second(self.dropout(first)).relu()
        return hidden

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(embedding))
        return logits


def train_features(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Distil the features student, on the training examples and on many that have no label.

    It learns from the teacher alone, which has learnt the labels. The teacher's scores have little
    noise and there can be any number of them, so this fit needs hardly any regularisation.
    """
    data, given = setup.data, setup.settings.features
    assert teacher.served
    usual = min(UNLABELLED_PER_LABEL * len(data.train), max(ENOUGH_EXAMPLES - len(data.train), 0))
    more = usual if given.unlabelled is None else given.unlabelled
    labelled = data.distil_examples
    wider = replace(
        setup, data=with_unlabelled(data, more, np.random.default_rng(setup.settings.seed))
    )
    unlabelled = np.arange(len(data.examples), len(wider.data.examples))
    log.info(f"features: {len(labelled):,} examples, and {len(unlabelled):,} with no label")
    scores = [teacher.scores(data.view, labelled)]
    if len(unlabelled):
        scores.append(scores_of(wider, teacher.served, wider.data.view, unlabelled))
    examples = np.concatenate([labelled, unlabelled])
    return _fit(wider, given, examples, np.concatenate(scores))


def train_feature_tutor(
    setup: TrainSetup, _chosen: Section | None = None, *, recency: float = 0.0
) -> Trained:
    """Fit the same network on the labels alone, as a member of the teacher.

    The latest example is drawn e to the power of `recency` times as often as the earliest.
    """
    data, settings = setup.data, setup.settings.features.over(_TUTOR)
    chances = np.exp(recency * rankdata(data.seeds[data.train].times) / len(data.train))
    return _fit(setup, settings, data.train, data.targets(data.train), chances / chances.sum())


def _fit(
    setup: TrainSetup,
    chosen: FeatureSettings,
    examples: Array,
    scores: Array,
    label_chances: Array | None = None,
) -> Trained:
    """Fit a network to give these `scores` for the examples.

    A tutor's scores are labels, and it draws them by `label_chances`.
    """
    data, encoder, is_tutor = setup.data, setup.plan, label_chances is not None
    assert encoder

    def encoded(view: GraphView, wanted: Array) -> Array:
        return precompute(setup, in_one_run(setup, encoder, view), wanted)["features"]

    def ranks_of(values: Array) -> Tensor:
        parts = (torch.tensor(part, device=setup.device) for part in chunks(values))
        return torch.cat(list(map(network.ranked, parts)))

    values, count = encoded(data.view, examples), len(examples)
    torch.manual_seed(setup.settings.seed)
    sample, input_dropout = values[:: count // _SAMPLE + 1], _TUTOR_INPUT_DROPOUT * is_tutor
    network = FeatureMlp(sample, scores.mean(0), chosen, input_dropout).to(setup.device)
    ranks, valid_ranks = ranks_of(values), ranks_of(encoded(data.valid_view, data.valid))
    wanted = torch.tensor(scores, device=setup.device)
    size = chosen.batch_size or min(count, _BATCH_SIZE)
    usual_steps = (TUTOR_STEPS_PER_SQRT_N if is_tutor else STEPS_PER_SQRT_N) * count**0.5
    steps = math.ceil(chosen.epochs * count / size if chosen.epochs else usual_steps)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for drawn in random.choice(count, (steps, size), p=label_chances):
            batch = torch.from_numpy(distributed.share(drawn, 1))
            logits = network.classify(network.embed_ranks(ranks[batch]))
            loss = task_loss(logits, wanted[batch], data.kind).mean()
            if is_tutor:
                loss = loss + GROUP_LASSO / count**0.5 * network.first.weight.norm(dim=0).sum()
            yield loss

    def valid() -> Tensor:
        return network.classify(network.embed_ranks(valid_ranks))

    schedule = Schedule(
        title="features",
        epochs=1,
        steps_per_epoch=steps,
        patience=1,
        seed=setup.settings.seed,
        checkpoint=None,
    )
    optimizer = adamw(network, chosen.learning_rate, chosen.weight_decay)
    fitted = fit_and_calibrate(setup, network, optimizer, schedule, losses, valid)
    return Trained(
        network, encoder, chosen.model_copy(update={"add": (), "forbid": ()}), fitted=fitted
    )

"""The networks of a ranking: tutors that learn from its labels, and the student of their blend."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from fewhop.core.inference.ranker import WANTED
from fewhop.core.jit import Array
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.parallel import chunks
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.list_mlp import ListMlp
from fewhop.training.ranking.pairs import PairData, pair_features
from fewhop.training.settings import FeatureSettings, Section

STEPS_PER_SQRT_N, TUTOR_STEPS_PER_SQRT_N = 55, 40
"""On n lists, a fit takes so many times √n steps."""
_LISTS_PER_STEP, _SAMPLE = 16, 20_000


def train_ranker(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Distil the student, which learns the teacher's chance for each candidate."""
    data = setup.data
    wanted = teacher.scores(data.view, data.distil_examples)[:, WANTED]
    return _fit(setup, setup.settings.features, wanted, STEPS_PER_SQRT_N, setup.settings.seed)


def train_ranking_tutor(
    setup: TrainSetup, _chosen: Section | None = None, *, number: int, recency: float
) -> Trained:
    """Fit a member of the teacher on the labels. Each `number` starts from other weights.

    The latest list is drawn e to the power of `recency` times as often as the earliest.
    """
    data, settings = setup.data, setup.settings.features
    seed = setup.settings.seed + (number << 32)
    return _fit(setup, settings, data.codes[data.train], TUTOR_STEPS_PER_SQRT_N, seed, recency)


def _fit(
    setup: TrainSetup,
    chosen: FeatureSettings,
    wanted: Array,
    steps_per_sqrt_n: int,
    seed: int,
    recency: float = 0.0,
) -> Trained:
    """Fit a network to give the `wanted` chance for each of the training pairs."""
    data, encoder, device = setup.data, setup.plan, setup.device
    assert isinstance(data, PairData)
    assert encoder
    values, count = pair_features(setup), data.num_train_lists
    torch.manual_seed(seed)
    is_of_row = np.array([feature.side == "row" for feature in encoder.features])
    sample = values[: len(data.train) : len(data.train) // _SAMPLE + 1]
    network = ListMlp(sample, is_of_row, chosen.hidden, chosen.dropout).to(device)
    scaled = torch.cat(
        [network.scaled(torch.tensor(each, device=device)) for each in chunks(values)]
    )
    targets = torch.tensor(wanted, dtype=torch.float32, device=device)
    starts, lengths = data.starts[:count], np.diff(data.starts)[:count]
    # The metric counts each row alike, and the plain loss each wanted item. This lies between.
    of_each_loss = np.stack([data.sizes[:count] ** -0.5, data.stands_for[:count]])
    weights = torch.tensor(of_each_loss, dtype=torch.float32, device=device)
    chances = np.exp(recency * rankdata(data.seeds[starts].times) / count)
    size = chosen.batch_size or _LISTS_PER_STEP
    usual_steps = steps_per_sqrt_n * count**0.5
    steps = math.ceil(chosen.epochs * count / size if chosen.epochs else usual_steps)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for drawn in random.choice(count, (steps, size), p=chances / chances.sum()):
            lists = distributed.share(drawn, 1)
            places = np.arange(lengths[lists].max())
            is_filled = places < lengths[lists, None]
            pairs = torch.from_numpy(starts[lists, None] + places * is_filled)
            both = network.losses(
                scaled[pairs], targets[pairs], torch.tensor(is_filled, device=device)
            )
            yield (torch.stack(both) * weights[:, lists]).mean()

    def valid() -> Tensor:
        return network.classify(network.embed_scaled(scaled[len(data.train) :]))

    schedule = Schedule(
        title="features", epochs=1, steps_per_epoch=steps, patience=1, seed=seed, checkpoint=None
    )
    optimizer = adamw(network, chosen.learning_rate, chosen.weight_decay)
    fitted = fit_and_calibrate(setup, network, optimizer, schedule, losses, valid)
    return Trained(
        network, encoder, chosen.model_copy(update={"add": (), "forbid": ()}), fitted=fitted
    )

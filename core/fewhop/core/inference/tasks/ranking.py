"""Ranking: each row wants a few of the many rows of another table, which are its items.

Here a row's `scores` are one object, the list that `Ranker.score` gives. What is `chosen` is the
hash of the id of each of its first ten items, and 0 where it has fewer.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.data import Examples
from fewhop.core.inference.decision import Decision, Output
from fewhop.core.inference.messages import LISTED, AnyPrediction, RankedItem, RankedPrediction
from fewhop.core.inference.ranker import WANTED
from fewhop.core.inference.tasks.base import Activation, Goal, Scale, Scored, TaskKind
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest, ModelEntry
from fewhop.core.releases.report import ListScores
from fewhop.core.schema.ids import hash_id, hash_ids
from fewhop.core.schema.labels import Label, members
from fewhop.core.schema.task import TaskKindName

_PLACES = np.arange(1, LISTED + 1)
_LOW_MAP = 0.1
"""Below this MAP, a refresh's margin shrinks in proportion."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class RankingDecision(Decision):
    """Gives the first items of a row's list."""

    has_confidence = False
    classes = ()

    def manifest_fields(self) -> dict[str, Any]:
        return {"classes": ()}

    def entry_fields(self) -> dict[str, Any]:
        return {}

    def chosen(self, scores: Array) -> Array:
        hashes, hashed = np.zeros((len(scores), LISTED), np.uint64), cache(hash_id)
        for row, items in enumerate(scores[:, 0]):
            first = [hashed(item.id) for item in items[:LISTED]]
            hashes[row, : len(first)] = first
        return hashes

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        return RankedPrediction(node_id, scores[0][:top_k], model)

    def columns(self, scores: Array) -> dict[str, Array]:
        """The columns have a line for each item of each row in turn."""
        lists = scores[:, 0]
        return {
            "rank": np.array([rank for items in lists for rank in range(1, len(items) + 1)], int),
            "item": np.array([item.id for items in lists for item in items], object),
            "score": np.array([item.score for items in lists for item in items], np.float32),
        }

    @property
    def tensor_outputs(self) -> tuple[Output, ...]:
        return Output("items", "BYTES"), Output("scores", "BYTES")

    def tensors(
        self, predictions: Sequence[RankedPrediction], wanted: Collection[str]
    ) -> dict[str, list[str] | Array]:
        """Lists differ in length, so each row's is written in JSON."""
        return {
            "items": [json.dumps([item.id for item in each.items]) for each in predictions],
            "scores": [json.dumps([item.score for item in each.items]) for each in predictions],
        }

    def read_back(self, answers: Sequence[Mapping[str, Any]]) -> tuple[Array, Array]:
        lists = np.empty((len(answers), 1), object)
        for row, answer in enumerate(answers):
            lists[row, 0] = [RankedItem(item["id"], item["score"]) for item in answer["items"]]
        return lists, self.chosen(lists)

    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        """Two lists agree if they begin with the same item."""
        return np.asarray(chosen[:, 0] == teacher[:, 0])

    def tracked(self, scores: Array) -> Array:
        return np.array([items[0].score if items else 0.0 for items in scores[:, 0]])

    def tracked_in(self, prediction: RankedPrediction) -> float:
        return prediction.items[0].score if prediction.items else 0.0

    def effects(self, scores: Array, without: Array) -> Array:
        """These `scores` are the network's own, for one pair."""
        return np.asarray(scores[0, WANTED] - without[:, WANTED])


@dataclass(frozen=True)
class Ranking(TaskKind):
    """Its `truth` is each example's code, as [examples, 1], which stands for a set of items."""

    name = "ranking"
    label_kind: ClassVar[TaskKindName] = "ranking"
    metrics: ClassVar[Mapping[str, Scale]] = {"map": Scale.SHARE}
    activation: ClassVar[Activation] = "softmax"
    prediction_type: ClassVar[type] = RankedPrediction

    labels: tuple[Label, ...] = ()
    """The sets of items' ids that codes refer to."""

    @classmethod
    def stored_decision(cls, manifest: Manifest, entry: ModelEntry) -> RankingDecision:
        return RankingDecision()

    @staticmethod
    def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
        assert isinstance(prediction, RankedPrediction)
        assert isinstance(teacher, RankedPrediction)
        ours, theirs = ([item.id for item in each.items[:1]] for each in (prediction, teacher))
        return ours == theirs

    @classmethod
    def of(cls, examples: Examples, train: Array, goal: Goal) -> Self:
        if goal.metric not in (None, *cls.metrics):
            raise FewhopError(f"{option('metric')}: a ranking is judged by map. Leave it out.")
        for name in ("positive_class", "precision"):
            if getattr(goal, name) is not None:
                raise FewhopError(f"{option(name)}: a ranking has no classes. Leave it out.")
        return cls(decision=RankingDecision(), metric="map", labels=examples.classes)

    @classmethod
    def default_metric(cls, counts: Mapping[str, int], positive: str | None) -> str:
        return "map"

    def check_validation(self, truth: Array) -> None:
        if len(truth) == 0:
            raise FewhopError(
                "No example is for validation. Check valid_from and test_from.", "too_few_labels"
            )

    @property
    def outputs(self) -> int:
        return 2

    @property
    def description(self) -> str:
        return f"{self._sizes.mean():,.1f} items to an example"

    def targets(self, codes: Array) -> Array:
        raise TypeError("A ranking's networks learn from pairs, which are a task of two classes.")

    def fitted(self, scores: Array, truth: Array) -> Decision:
        return self.decision

    def truth(self, codes: Array) -> Array:
        return codes[:, None]

    def hits(self, hashes: Array, truth: Array) -> Array:
        """Return a mask of the items, by their `hashes` [examples, any], that were wanted."""
        mixed = _mixed(hashes, truth)
        return np.asarray(self._wanted.take(self._wanted.searchsorted(mixed), mode="clip") == mixed)

    def sizes(self, truth: Array) -> Array:
        """Return how many items each example wanted."""
        return np.asarray(self._sizes[truth[:, 0]])

    def each_score(self, chosen: Array, truth: Array) -> Array:
        return average_precision(self.hits(chosen, truth), self.sizes(truth))

    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        return float(self.each_score(chosen, truth).mean()) if len(truth) else None

    def score(self, scores: Array, truth: Array, decision: Decision | None = None) -> float | None:
        return self.judge(scores, self.decision.chosen(scores), truth)

    def report_fields(self, decision: Decision, judged: Scored) -> dict[str, Any]:
        return {}

    def warnings(self, model: str, decision: Decision, valid: Scored, test: Scored) -> list[str]:
        return []

    def rare_count(self, truth: Array) -> int:
        return len(truth)

    def aligned(self, decision: Decision, values: Array) -> Array:
        return values

    def guessed(self, chosen: Array, random: np.random.Generator) -> Array:
        """Draw lists of random items.

        Shuffled lists would be no guess: one list of popular items for all rows may be the best.
        """
        items = random.permutation(self._items)
        places = random.integers(len(items), size=(len(chosen), 1)) + np.arange(LISTED)
        return np.where(len(items) >= _PLACES, items.take(places, mode="wrap"), 0)

    def margin(self, given: float, current: float) -> float:
        """Among many items a good MAP may be 2%, of which a whole point would be half."""
        return given * min(current / _LOW_MAP, 1)

    @cached_property
    def _items(self) -> Array:
        """The hashes of the items that any example wants, in ascending order."""
        return np.sort(hash_ids(list({item for each in self.labels for item in members(each)})))

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(members(label)) for label in self.labels], np.int64)

    @cached_property
    def _wanted(self) -> Array:
        """Each item of each label, mixed with the label's code, in ascending order."""
        hashed = cache(hash_id)
        hashes = np.array(
            [hashed(item) for each in self.labels for item in members(each)], np.uint64
        )
        return np.sort(_mixed(hashes, np.repeat(np.arange(len(self.labels)), self._sizes)))


def average_precision(hits: Array, sizes: Array) -> Array:
    """Return that of each list, as RelBench defines it, given how many items its row wanted.

    It is the sum of the precisions at the list's hits, over the most hits that it could have.
    """
    return np.asarray((hits * hits.cumsum(1) / _PLACES).sum(1) / np.minimum(sizes, LISTED))


def list_scores(hits: Array, sizes: Array) -> ListScores:
    """Return the figures of those lists whose rows wanted any item."""
    hits, sizes = hits[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return ListScores(examples=0, map=None, recall=None, ndcg=None)
    gains = 1 / np.log2(1 + _PLACES)
    ideal = gains.cumsum()[np.minimum(sizes, LISTED) - 1]
    return ListScores(
        examples=len(sizes),
        map=average_precision(hits, sizes).mean(),
        recall=(hits.sum(1) / sizes).mean(),
        ndcg=(hits @ gains / ideal).mean(),
    )


def _mixed(hashes: Array, codes: Array) -> Array:
    return np.asarray(hashes + _MIXER * (codes.astype(np.uint64) + np.uint64(1)))

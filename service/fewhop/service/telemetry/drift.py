"""How a sample of the predictions, and the values behind them, compare with training's."""

import math
from bisect import bisect_right
from collections import Counter as Tally
from collections.abc import Sequence
from contextlib import suppress
from random import Random
from time import thread_time
from typing import NamedTuple
from uuid import uuid4

from prometheus_client import Counter, Gauge

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.gaps import MISSING, SEEN, UNKNOWN, Gaps
from fewhop.core.inference.messages import AnyPrediction, InlineNode, PredictRequest, Reply
from fewhop.core.inference.tasks import decision_of
from fewhop.core.releases.baseline import Baseline, ColumnBaseline
from fewhop.core.releases.release import Release
from fewhop.core.schema.change import Change, Upsert
from fewhop.core.schema.times import ALWAYS
from fewhop.service.limits import assumes_unbounded_work
from fewhop.service.telemetry.families import NAME_LENGTH, Families, Family

SAMPLED_NODES = 64
"""Each flush samples this many nodes, whatever the load."""
BUDGET_SECONDS = 0.0005
"""Each flush may take this long over the nodes' values. Further nodes are not looked at."""
_MOST_ASSUMED = 16
_NO_ID = uuid4().hex
"""An inline node that came without an id is given this one, which no stored node has."""
_random = Random()


class Answered(NamedTuple):
    """A request, with the view that it was answered on and its reply."""

    view: GraphView
    request: PredictRequest
    reply: Reply


class Reference(NamedTuple):
    """What a release is compared with."""

    baseline: Baseline
    decision: Decision
    """It says which number of a prediction is watched, for any of the release's models."""
    gaps: Gaps

    @classmethod
    def of(cls, release: Release) -> "Reference | None":
        """Return a release's figures, or None if it is from before they were kept."""
        if not (baseline := release.baseline()):
            return None
        gaps = Gaps(baseline.columns, release.inputs())
        manifest = release.manifest
        return cls(baseline, decision_of(manifest, manifest.default_model), gaps)


class Drift:
    """One task's metrics about drift. Use it from the event loop alone.

    Its series follow from the release, and never from requests.
    """

    def __init__(self, families: Families) -> None:
        counter, gauge = families.counter, families.gauge
        column = "table", "column"
        self._bins = counter("score_bins", "Sampled nodes, by their score.", "model", "bin")
        self._flagged = counter("flagged_nodes", "Those of them that were flagged.", "model")
        self._values = counter("column_values", "Sampled values.", *column)
        self._gaps = counter("column_gaps", "Those that were missing or unknown.", *column, "gap")
        self._usual_bins = gauge("release_score_share", "In training.", "model", "bin")
        self._usual_flagged = gauge("release_flagged_share", "In training.", "model")
        self._usual_gaps = gauge("release_gap_share", "In training.", *column, "gap")
        self._reference: Reference | None = None
        self._set: list[Gauge] = []

    def follow(self, reference: Reference | None, models: Sequence[str]) -> None:
        """Compare with another release. Each counter starts at 0, or `rate` would miss a rise."""
        while self._set:  # several workers' series cannot be removed, and NaN raises no alert
            self._set.pop().set(math.nan)
        self._reference = reference
        if not reference:
            return
        usual: list[tuple[Family[Counter], Family[Gauge], tuple[str, ...], float | None]] = []
        for name in reference.baseline.models.keys() & models:
            model = reference.baseline.models[name]
            usual.append((self._flagged, self._usual_flagged, (name,), model.flagged))
            for index, share in enumerate(model.shares):
                usual.append((self._bins, self._usual_bins, (name, str(index)), share))
        for column in reference.baseline.columns:
            self._values.labels(*_labels(column))
            for gap, known in (("missing", column.missing), ("unknown", column.unknown)):
                usual.append((self._gaps, self._usual_gaps, (*_labels(column), gap), known))
        for counter, gauge, labels, value in usual:
            if value is not None:
                counter.labels(*labels)
                self._set.append(gauge.labels(*labels))
                self._set[-1].set(value)

    def sample(self, answers: Sequence[Answered]) -> None:
        """Count a sample of the nodes in some answers of the release that is followed."""
        if not (self._reference and answers):
            return
        quota = max(SAMPLED_NODES // len(answers), 1)
        drawn: list[tuple[Answered, int]] = []
        for each in answers:
            count = len(each.reply.predictions)
            drawn += ((each, index) for index in _random.sample(range(count), min(quota, count)))
        _random.shuffle(drawn)
        predictions = [each.reply.predictions[index] for each, index in drawn]
        self._count_scores(self._reference, predictions)
        self._count_gaps(self._reference, drawn)

    def _count_scores(self, reference: Reference, predictions: list[AnyPrediction]) -> None:
        baseline, bins, flagged = reference.baseline, Tally[tuple[str, int]](), Tally[str]()
        flagging = set(baseline.flagging)
        for each in predictions:
            if not (usual := baseline.models.get(each.model)):
                continue
            score = reference.decision.tracked_in(each)
            bins[each.model, bisect_right(usual.edges, score)] += 1
            if usual.flagged is not None:
                flagged[each.model] += not flagging.isdisjoint(each.labels)
        for (name, index), count in bins.items():
            self._bins.labels(name, index).inc(count)
        for name, count in flagged.items():
            self._flagged.labels(name).inc(count)

    def _count_gaps(self, reference: Reference, drawn: list[tuple[Answered, int]]) -> None:
        end = thread_time() + BUDGET_SECONDS
        for answered, position in drawn:
            with suppress(FewhopError):  # such as a value that the release had no need to read
                _look_at(reference.gaps, answered, position)
            if thread_time() > end:
                break
        for column, counts in zip(reference.baseline.columns, reference.gaps.counts, strict=True):
            if counts[SEEN]:
                self._values.labels(*_labels(column)).inc(counts[SEEN])
            for gap, index in (("missing", MISSING), ("unknown", UNKNOWN)):
                if counts[index]:
                    self._gaps.labels(*_labels(column), gap).inc(counts[index])
            counts[:] = 0, 0, 0


def _labels(column: ColumnBaseline) -> tuple[str, str]:
    return column.table[:NAME_LENGTH], column.name[:NAME_LENGTH]


def _look_at(gaps: Gaps, answered: Answered, position: int) -> None:
    """Count the gaps of the node behind one of a reply's predictions, as the request had it."""
    view, request, reply = answered
    as_of = reply.as_of()
    at = ALWAYS if as_of is None else as_of
    if assumed := request.assume:
        if assumed.size > _MOST_ASSUMED or assumes_unbounded_work(request):
            return
        view = view.assuming(view.cleaned(assumed), at)
    node = (request.scored(reply) if reply.unknown else request.nodes)[position]
    if isinstance(node, InlineNode):  # Its edges are left out, since they have no columns here.
        written = {} if node.features is None else {"features": node.features}
        upsert = Upsert(id=node.id or _NO_ID, **written)
        view, node = view.apply(Change(upsert_nodes=[upsert], extend=True)), upsert.id
    if (number := view.node(view.stored_id(node), at=as_of)) is not None:
        gaps.add(view, view.seeds([number], at))

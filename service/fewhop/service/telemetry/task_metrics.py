"""The metrics that each task has of its own: its release, its models' times and their answers."""

from collections import defaultdict
from collections.abc import Mapping
from random import Random

from fewhop.core.inference.messages import RankedPrediction, Reply, ValuePrediction
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.baseline import Lateness
from fewhop.core.releases.report import Report
from fewhop.service.telemetry.drift import Answered, Drift, Reference
from fewhop.service.telemetry.families import Families
from fewhop.service.telemetry.histogram import BufferedHistogram
from fewhop.service.telemetry.lateness import UsualLateness

_SCORES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_RATIOS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5)
_STAGES = "encode", "network", "total"
SAMPLED_REPLIES = 16
_choice = Random().choice  # which leaves the sequence of a program that embeds the service alone


class TaskMetrics:
    """The metrics of one task.

    What each request adds is kept apart until `flush`. Use those parts from the event loop alone.
    """

    def __init__(self, families: Families) -> None:
        """`families` gives each series the task's label."""
        counter, gauge, histogram = families.counter, families.gauge, families.histogram

        self._latency = histogram("prediction_seconds", "Time in each stage.", "model", "stage")
        self._predicted = counter("predicted_nodes", "Nodes that were scored.", "model")
        self.skipped_fallbacks = counter("skipped_fallbacks", "For lack of time.", "model")
        self._stages: dict[str, list[BufferedHistogram]] = {}
        self._nodes: defaultdict[str, int] = defaultdict(int)

        self._release = gauge("release", "The release being served, or 0.", lowest=True).labels()
        self.swaps = counter("release_swaps", "Times that a worker switched release.").labels()
        self.refused = gauge("release_refused", "1 while the current release is refused.").labels()

        self.sample: list[Answered] = []
        """The first SAMPLED_REPLIES answers since the last flush."""
        self._confidence = histogram("confidence", "Of sampled nodes.", "model", buckets=_SCORES)
        meaning = "Of sampled nodes, over the median in the release's report."
        self._widths = histogram("interval_width_ratio", meaning, "model", buckets=_RATIOS)
        self._usual_widths: Mapping[str, float | None] = {}
        self._ages = counter("sampled_nodes", "By whether the release knew them.", "model", "age")
        self._drift = Drift(families)
        self._lateness = UsualLateness(families)
        self.shadowed = counter("shadow_nodes", "Nodes put to the teacher too.", "model", "outcome")
        self._agreement = gauge("release_agreement", "With the teacher, in training.", "model")

    def follow(
        self, scorer: Scorer, report: Report, reference: Reference | None, lateness: Lateness | None
    ) -> None:
        """Turn to another release. Each series starts at 0, or `rate` would miss its first rise."""
        self._release.set(scorer.manifest.release)
        self.sample.clear()
        self._drift.follow(reference, list(scorer.models))
        self._lateness.follow(lateness)
        self._usual_widths = {name: model.interval_width for name, model in report.models.items()}
        for name in scorer.models.keys() - self._stages.keys():
            self._stages[name] = [
                BufferedHistogram(self._latency.labels(name, stage), unit=0.001)
                for stage in _STAGES
            ]
            self._predicted.labels(name)
            for age in ("known", "new"):
                self._ages.labels(name, age)
        for name in self._stages:
            entry = report.models.get(name)
            self._agreement.labels(name).set((entry and entry.agreement) or 0)
            if entry and entry.agreement is not None:
                for outcome in ("agree", "disagree"):
                    self.shadowed.labels(name, outcome)

    def observe(self, reply: Reply) -> None:
        """Count a reply's nodes and timings."""
        encode, network, total = self._stages[reply.model]
        timing = reply.timing_ms
        encode.add(timing.encode)
        network.add(timing.network)
        total.add(timing.total)
        self._nodes[reply.model] += len(reply.predictions)

    def flush(self, scorer: Scorer) -> None:
        """Hand what has been counted to Prometheus's client."""
        for histograms in self._stages.values():
            for histogram in histograms:
                histogram.flush()
        while self._nodes:
            model, count = self._nodes.popitem()
            self._predicted.labels(model).inc(count)
        self._sample_replies(scorer)

    def _sample_replies(self, scorer: Scorer) -> None:
        """Look at only a few replies, so that the cost does not grow with the load."""
        release = scorer.manifest.release
        answers = [each for each in self.sample if each.reply.release == release]
        self.sample.clear()
        self._drift.sample([each._replace(view=scorer.view_of(each.view)) for each in answers])
        for _, _, reply in answers:
            if reply.predictions:
                node = _choice(reply.predictions)
                new = node.id is None or scorer.is_new(node.id)
                self._ages.labels(reply.model, "new" if new else "known").inc()
                if isinstance(node, ValuePrediction):
                    if usual := self._usual_widths.get(reply.model):
                        low, high = node.interval
                        self._widths.labels(reply.model).observe((high - low) / usual)
                elif not isinstance(node, RankedPrediction):  # A list has no confidence.
                    self._confidence.labels(reply.model).observe(node.confidence)

"""A release that is loaded and warm. A request takes one at its start, and keeps it to its end."""

import math
from dataclasses import dataclass, field
from time import thread_time

import numpy as np

from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.bundle import digest_of
from fewhop.core.releases.current import Current
from fewhop.core.releases.release import Release
from fewhop.core.releases.report import Report
from fewhop.service.engine.batcher import DynamicBatcher
from fewhop.service.settings import Settings
from fewhop.service.telemetry.drift import Reference

_TIMED_NODES = 32


@dataclass(frozen=True)
class LoadedRelease:
    scorer: Scorer
    report: Report
    digest: str
    seconds_per_node: dict[str, float]
    reference: Reference | None
    batchers: dict[str, DynamicBatcher] = field(default_factory=dict)

    @classmethod
    def load(cls, release: Release, view: GraphView, settings: Settings) -> "LoadedRelease":
        scorer = Scorer(release, settings.models, settings.target)
        scorer.warm(view)
        costs = {name: _cost(model, view) for name, model in scorer.models.items()}
        return cls(scorer, release.report(), digest_of(release), costs, Reference.of(release))

    @property
    def number(self) -> int:
        return self.scorer.manifest.release

    def matches(self, current: Current) -> bool:
        """A store that was restored may mean another release by the same number."""
        return current.release == self.number and current.digest in ("", self.digest)


def _cost(model: Model, view: GraphView) -> float:
    """By this thread's own clock. Beside a busy event loop, the wall's would be far too high."""
    if tables := view.tables:
        subject = tables.schema.entity_table
        ids = tables.sample(subject, _TIMED_NODES, np.random.default_rng(1))
        rows = np.array([(tables.schema.tables[subject].key(each), tables.newest) for each in ids])
    else:
        rows = view.live_rows()
    if not model.encoder.bounded or not len(rows):
        return math.inf
    return model.latency(view, np.random.default_rng(1).choice(rows, _TIMED_NODES), thread_time)

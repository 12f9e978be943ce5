"""A release that is loaded and warm. A request takes one at its start, and keeps it to its end."""

import math
from dataclasses import dataclass, field
from functools import partial
from time import thread_time

import numpy as np

from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.model import Model
from fewhop.core.inference.scorer import Scorer, check_has_task
from fewhop.core.inference.tasks import decision_of
from fewhop.core.inference.warm_up import build_indexes, warm_up
from fewhop.core.releases.baseline import Lateness
from fewhop.core.releases.bundle import digest_of
from fewhop.core.releases.current import Current
from fewhop.core.releases.release import Release
from fewhop.core.releases.report import Report
from fewhop.core.replica.replica import Replica
from fewhop.service.engine.batcher import DynamicBatcher
from fewhop.service.settings import Settings
from fewhop.service.telemetry.drift import Reference

_TIMED_NODES = 32


@dataclass(frozen=True)
class LoadedRelease:
    """A release's scorer, with what the service keeps for as long as it serves that release."""

    task: str
    scorer: Scorer
    decision: Decision
    """That of the default model. It tells the shape of any model's answers."""
    report: Report
    digest: str
    seconds_per_node: dict[str, float]
    """What one stored node costs each model. It decides where a request runs."""
    reference: Reference | None
    lateness: Lateness | None
    batchers: dict[str, DynamicBatcher] = field(default_factory=dict)
    """Each model whose cost is bounded has one."""

    @classmethod
    def load(
        cls, task: str, release: Release, view: GraphView, settings: Settings
    ) -> "LoadedRelease":
        """Load the models that `settings` names, and warm and time them on `view`."""
        check_has_task(view.schema, task)  # It is cheap, and so can be tried again and again.
        scorer = Scorer(release, settings.model_names, settings.target)
        view = scorer.view_of(view)
        warm_up(scorer, view)
        return cls(
            task=task,
            scorer=scorer,
            decision=decision_of(release.manifest, scorer.default),
            report=release.report(),
            digest=digest_of(release),
            seconds_per_node={
                name: _seconds_per_node(model, view) for name, model in scorer.models.items()
            },
            reference=Reference.of(release),
            lateness=release.lateness(),
        )

    def keep_indexed(self, replica: Replica) -> "LoadedRelease":
        """Have the replica build its indexes ahead, and no longer the last release's."""
        replica.keep_prepared(self.task, partial(build_indexes, self.scorer))
        return self

    @property
    def number(self) -> int:
        """The release's number."""
        return self.scorer.manifest.release

    def matches(self, current: Current) -> bool:
        """Say whether this is `current`. A restored store may mean another by the same number."""
        return current.release == self.number and current.digest in ("", self.digest)


def _seconds_per_node(model: Model, view: GraphView) -> float:
    """Time a model on some stored nodes. One whose cost is not bounded counts as endless.

    It goes by this thread's own clock. Beside a busy event loop, the wall's would be far too high.
    """
    ids = view.sample(_TIMED_NODES, np.random.default_rng(1)) if model.encoder.bounded else []
    nodes = [node for node in map(view.node, ids) if node is not None]
    if not nodes:
        return math.inf
    return model.latency(view, view.seeds(nodes, view.newest), thread_time)

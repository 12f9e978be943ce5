"""Hands decisions to a thread that writes the decision log. No answer ever waits for it."""

import logging
import threading
import time
from collections import deque
from contextvars import copy_context
from pathlib import Path

from fewhop.core.decisions.lines import Asked
from fewhop.core.decisions.writer import Decided, LogWriter
from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import LISTED, PredictRequest, RankedPrediction, Reply
from fewhop.core.replica.replica import Replica
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.settings import Settings
from fewhop.service.telemetry.metrics import Metrics

log = logging.getLogger(__name__)
FLUSH_SECONDS = 0.25
MAX_HELD_BYTES = 64 << 20
"""About the most memory that the decisions which wait for the disk may take."""
_REPLY_BYTES, _PREDICTION_BYTES, _RICH_PREDICTION_BYTES = 1_500, 500, 8_000
_ITEM_BYTES = 250
_STOP_SECONDS = 5
_COMPLAINT_SECONDS = 60


class Recorder:
    """A queue of decisions that is bounded in bytes, and the thread that empties it."""

    def __init__(self, replica: Replica, settings: Settings, metrics: Metrics) -> None:
        assert settings.decision_log
        self._writer = LogWriter(Path(settings.decision_log), settings.retention, replica)
        self._outcomes = metrics.decisions
        self._waiting: deque[Decided] = deque()
        # Each of these has one thread that raises it, so they need no lock.
        self._held = self._freed = 0
        self._complained = -float("inf")
        self._stopped = threading.Event()
        # The context says how the thread's messages spell an option.
        self._thread = threading.Thread(
            target=copy_context().run, args=[self._run], name="fewhop-decisions", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Write what still waits, unless the disk takes too long."""
        self._stopped.set()
        self._thread.join(_STOP_SECONDS)
        if self._thread.is_alive():
            log.error("The decision log's disk does not answer, so the last decisions are lost.")

    def record(
        self,
        asked: Asked,
        served: LoadedRelease,
        view: GraphView,
        request: PredictRequest,
        *replies: Reply,
    ) -> None:
        """Queue a request's replies, of which a comparison has several. Call it on the loop."""
        for reply in replies:
            if self._held - self._freed > MAX_HELD_BYTES:
                self._outcomes["dropped"].inc(len(reply.predictions))
                continue
            decided = Decided(asked, request, reply, view, served.scorer, served.digest)
            self._waiting.append(decided)
            self._held += _bytes(decided)

    def _run(self) -> None:
        while not self._stopped.wait(FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        held = self._held
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        count, outcomes = sum(len(each.reply.predictions) for each in batch), self._outcomes
        try:
            lacking, reason = self._writer.write(batch) if count else (0, None)
        except Exception as error:  # whatever it is, the service goes on
            outcomes["dropped"].inc(count)
            self._complain("Decisions are being dropped", error)
        else:
            outcomes["logged"].inc(count - lacking)
            outcomes["no_evidence"].inc(lacking)
            if reason:
                self._complain("Decisions are being logged without their evidence", reason)
        self._freed = held
        try:
            self._writer.upkeep()
        except Exception as error:
            self._complain("Old decisions cannot be deleted", error)

    def _complain(self, what: str, error: Exception) -> None:
        if time.monotonic() - self._complained >= _COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            unexpected = None if isinstance(error, OSError | FewhopError) else error
            log.error("%s in %s: %s", what, self._writer.folder.path, error, exc_info=unexpected)


def _bytes(decided: Decided) -> int:
    """Estimate a decision's memory. Its body is held both as it came and parsed."""
    request = decided.request
    rich = request.explain or request.embedding or request.top_k > 10
    each = _RICH_PREDICTION_BYTES if rich else _PREDICTION_BYTES
    size = _REPLY_BYTES + 6 * len(decided.asked.body) + each * len(decided.reply.predictions)
    for prediction in decided.reply.predictions:
        if isinstance(prediction, RankedPrediction):
            size += _ITEM_BYTES * len(prediction.items)
            size += _RICH_PREDICTION_BYTES * LISTED if request.explain else 0
    return size

"""What is particular to a request on linked tables: it has a time, and no inline nodes."""

from collections.abc import Iterable

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import TableView
from fewhop.core.inference import row_warnings
from fewhop.core.inference.explain_rows import explain_row
from fewhop.core.inference.feature_filter import MAX_WARNINGS
from fewhop.core.inference.messages import Explanation, InlineNode, TimedReply, Timing
from fewhop.core.inference.question import Question
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import NEVER, format_time


class RowQuestion(Question[TableView]):
    """A question about rows as of a time. `Question` explains the methods."""

    EXPLANATION_COST = 300  # The network runs for each past row, and often for each feature.
    _early: list[str]
    """The ids that are asked about as of a time before their own rows."""

    def _checked_time(self) -> int:
        self._early = []
        at = self._stored.present() if self.request.at is None else self.request.at
        self._warn(
            row_warnings.about_time(self._stored, at, self._released.model.encoder.time_unit)
        )
        return at

    def _after_assuming(self, change: Change) -> None:
        unread = self._view.rows_written_over(self._stored, after=self._at)
        if unread and self.request.at is None:  # The present covers what is assumed, too.
            self._at = max(self._at, self._view.present())
            unread = self._view.rows_written_over(self._stored, after=self._at)
        self._warn(row_warnings.about_assumed(self._stored, self._view, unread))

    def _find(self, node_id: str) -> int | None:
        table = self._view.schema.entity_table()
        node = table.key(node_id)
        time = self._view.time_of(node, self._at)
        if time == NEVER and self._view.node(node_id, at=self._at) is None:
            return None  # Nor does any row link to it.
        if table.time and time > self._at:
            self._early.append(self._stored_id(node_id))
        return node

    def _unknown_id(self, node_id: str, place: str) -> FewhopError:
        remedy = "Send it first or under assume, or set skip_unknown."
        return self._view.unknown_id(node_id, place, remedy)

    def _with_inline_node(self, node: InlineNode, place: str) -> tuple[TableView, int]:
        raise FewhopError(
            f"{place}: must be an id of {self._view.schema.task().table}. For a row that is not "
            "stored, name its id here, and send it under assume, as upsert_rows."
        )

    def _explain(self, view: TableView, node: int) -> Explanation:
        return explain_row(self._released.model, self._released.decision, view, node, self._at)

    def _reply(self, timing: Timing) -> TimedReply:
        warnings = list(self._warnings)
        if self._early:
            warnings.append(row_warnings.about_early(self._view.schema.entity_table(), self._early))
        return TimedReply(
            model=self._released.name,
            release=self._released.release,
            graph_version=self._stored.version,
            predictions=self.predictions,
            timing_ms=timing,
            unknown=list(self._unknown),
            warnings=warnings,
            at=format_time(self._at),
            task=self._stored.schema.task().name,
        )

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if len(self._warnings) < MAX_WARNINGS:
                self._warnings[warning] = None

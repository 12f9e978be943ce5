"""The two layouts, for the few places that must tell them apart.

An edge takes 8 bytes in CSR and 96 as a row of a table, and the push needs nodes that are numbered
densely. So a plain graph is not stored as two tables, though its schema describes it that way.
"""

from typing import overload

from fewhop.core.graph.csr.snapshot import CsrSnapshot
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.draft import most_rows
from fewhop.core.graph.temporal.matching import RowMatcher
from fewhop.core.graph.temporal.rows import LabelRow, Row, RowsAsOf
from fewhop.core.graph.temporal.snapshot import TableSnapshot
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView

__all__ = [
    "CsrSnapshot",
    "CsrView",
    "LabelRow",
    "Row",
    "RowMatcher",
    "RowsAsOf",
    "TableSnapshot",
    "TableView",
    "most_rows",
    "view_of",
]


@overload
def view_of(snapshot: CsrSnapshot) -> CsrView: ...
@overload
def view_of(snapshot: TableSnapshot) -> TableView: ...
@overload
def view_of(snapshot: Snapshot) -> GraphView: ...
def view_of(snapshot: Snapshot) -> GraphView:
    """Return the view of a snapshot that has no change laid over it."""
    if isinstance(snapshot, CsrSnapshot):
        return CsrView.of(snapshot)
    assert isinstance(snapshot, TableSnapshot)
    return TableView.of(snapshot)

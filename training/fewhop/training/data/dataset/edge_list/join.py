"""Numbers the nodes of all tables by their ids, and says where the tables do not fit together."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from duckdb import DuckDBPyConnection

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.names import code_key
from fewhop.training.data.columns.ids import check_ids
from fewhop.training.data.dataset.edge_list.edges import Edges
from fewhop.training.data.sources.reading import Reading, counted

_WHOLE_FLOAT = re.compile(r"\d+\.0|\de\+\d\d")  # as pandas and R write one


@dataclass(frozen=True)
class Listing:
    """The ids that one file of nodes or features has, in its order."""

    name: str
    ids: list[str]


def join(
    db: DuckDBPyConnection, edges: Edges | None, listings: Sequence[Listing], reading: Reading
) -> tuple[list[str], Array, list[Array]]:
    """Number the nodes in the order of their ids.

    Returns all ids, the two nodes of each edge as [2, edges], and the nodes of each listing.
    Edges that have features keep the order of their table. Others are spared the sort.
    """
    ends: list[str] = []
    pairs = np.empty((2, 0), np.int32)
    if edges:
        numbered = "SELECT id, (row_number() OVER () - 1)::INTEGER AS place"
        db.execute(f"CREATE TABLE ends AS {numbered} FROM (SELECT DISTINCT id FROM ({edges.ids}))")
        ends = db.execute("SELECT id FROM ends ORDER BY place").fetchnumpy()["id"].tolist()
        places = db.execute(
            f"SELECT s.place AS s, t.place AS t FROM {edges.table.sql} "
            f"JOIN ends s ON s.id = {edges.source} JOIN ends t ON t.id = {edges.target}"
            + (" ORDER BY n" if edges.features else "")
        ).fetchnumpy()
        pairs = np.stack([places["s"], places["t"]])
    # In the order of the ids, so that the order of a file's rows changes nothing.
    ids = sorted({*ends}.union(*(listing.ids for listing in listings)))
    rows = {node_id: row for row, node_id in enumerate(ids)}
    everyone = [*listings, *([Listing(edges.table.name, ends)] if edges else [])]
    found = [np.fromiter(map(rows.__getitem__, each.ids), np.int32) for each in everyone]
    for listing in everyone:
        check_ids(listing.name, listing.ids)
    for other in everyone[1:]:
        _compare(everyone[0], other, other.ids is ends, reading)
    return ids, found[-1][pairs] if edges else pairs, found[: len(listings)]


def _compare(nodes: Listing, other: Listing, are_edges: bool, reading: Reading) -> None:
    """Warn of ids that only one of two files has, and refuse files that do not fit at all."""
    known, live = set(nodes.ids), reading.live if reading.merging else None
    strangers = sorted(i for i in other.ids if i not in known and not (live and reading.is_live(i)))
    if not are_edges and (lacking := len(known.difference(other.ids))):
        reading.warn(f"{other.name} has no row for {counted(lacking, 'node')} of {nodes.name}.")
    if not strangers:
        return
    for node_id in strangers:
        if _WHOLE_FLOAT.fullmatch(node_id) and (whole := f"{Decimal(node_id):.0f}") in known:
            raise FewhopError(
                f"{other.name} has the id {quoted(node_id)} where {nodes.name} has "
                f"{quoted(whole)}, since it was saved as a number. Export the ids as text."
            )
    alike = {code_key(node_id): node_id for node_id in nodes.ids}
    near = next(((i, alike[code_key(i)]) for i in strangers if code_key(i) in alike), None)
    hint = ""
    if near:
        shown = ascii if len({unicodedata.normalize("NFC", i) for i in near}) == 1 else quoted
        hint = f" Is {shown(near[0])} meant to be {shown(near[1])}? Ids must match as text."
    elif are_edges and "NA" in strangers:
        hint = f' If "NA" means no node, add {option("missing", "NA")}.'
    if len(strangers) == len(other.ids) and not live:
        hint = hint or f" Check {option('id')}, {option('source')} and {option('target')}."
        raise FewhopError(
            f"{other.name} and {nodes.name} share no id. One has {_some(strangers)}, and the other "
            f"{_some(nodes.ids) or 'none'}.{hint}"
        )
    reading.warn(
        f"{other.name} has {counted(len(strangers), 'id')} that {nodes.name} lacks, such as "
        f"{_some(strangers)}. Each becomes a node with no values from that file.{hint}"
    )


def _some(ids: Sequence[str]) -> str:
    return listed(map(quoted, ids[:3]))

"""Knows columns by their names, and settles whether a text table's first row is its header."""

import re
from collections.abc import Sequence

from fewhop.core.errors import quoted
from fewhop.training.data.sources.files.stacking import stack
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Heading, Table, key
from fewhop.training.data_options import Options

ID_NAMES = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
LABEL_NAMES = ("label", "labels", "class")
_AROUND = "(?:node|vertex|id|account|user)*"
_ENDS = [
    ("source|src", "target|destination|dst|dest|tgt|trg"),
    ("from", "to"),
    ("start", "end"),
    ("sender", "receiver|recipient"),
    ("head", "tail"),
    ("u", "v"),
    ("(?:node|vertex|id)[1a]", "(?:node|vertex|id)[2b]"),
]
_SURE_ENDS = 2  # the later pairs could be ids


def named_ends(names: Sequence[str], pairs: int | None = None) -> tuple[int, int] | None:
    """Find the columns whose names say that they are an edge's two ends."""
    for pair in _ENDS[:pairs]:
        found = [
            [position for position, name in enumerate(names) if re.fullmatch(pattern, key(name))]
            for pattern in (f"{_AROUND}(?:{words}){_AROUND}" for words in pair)
        ]
        if all(len(each) == 1 for each in found):
            return found[0][0], found[1][0]
    return None


def is_edge_header(options: Options, row: list[str]) -> bool:
    """Say whether a row has names that only the header of a table of edges would have."""
    names = options.source, options.target, *options.edge_features
    return _names_any(row, *names) or bool(named_ends(row, _SURE_ENDS))


def is_node_header(options: Options, row: list[str]) -> bool:
    """Say whether a row has names that only the header of a table of nodes would have."""
    return _names_any(row, options.id, *options.label, *ID_NAMES[:2], *LABEL_NAMES)


def settle(table: Table, known: bool, ids: int, others: Sequence[Table], reading: Reading) -> None:
    """Decide whether a table's first row is its header, and join its parts if it has several.

    A row that is not `known` as a header is data if it is shaped like the later rows, or if its
    first `ids` cells are ids that the `others` or the live graph have.
    """
    _settle(table, known, ids, others, reading)
    names = {key(heading.written) for heading in table.headings if table.named} - {""}
    for part in table.later_parts:
        row = part.first_row or []
        shared = names.intersection(map(key, row))
        again = shared and (shared == names or not all(map(str.isdecimal, shared)))
        _settle(part, bool(again), ids, [*others, table], reading)
    if table.whole and not table.parts:
        stack(table, reading)


def _settle(table: Table, known: bool, ids: int, others: Sequence[Table], reading: Reading) -> None:
    if (row := table.first_row) is None:
        return
    shaped = _shaped_as_data(table, row)
    if ids == 2 and others and row == ["0", "1"]:  # an edge, or the names that pandas gives
        shaped = False
    if not known and all(row[:ids]) and (shaped or _occurs(table, row, ids, others, reading)):
        table.named = False
        names = table.comment or []
        if len(names) == len(row) and (named_ends(names) or is_node_header(reading.options, names)):
            table.named, table.headings = True, _headings(names)
    else:
        table.headings = _headings(row)
        if repeats := table.delete(_same_as(row), row) - 1:
            reading.warn(f"{table.name}: left out {counted(repeats, 'repeat')} of the header.")
        if not (known or named_ends(row) or (ids == 2 and others)) and shaped is None:
            reading.warn(
                f"{table.name}: {quoted((table.separator or '').join(row))} was taken as the "
                "header. If it is data, add a header above it."
            )
    table.first_row = None


def _headings(row: list[str]) -> list[Heading]:
    return [Heading.of(name, position) for position, name in enumerate(row)]


def _names_any(row: list[str], *names: str | None) -> bool:
    wanted = {key(name) for name in names if name and not name.isdecimal()} - {""}
    return any(
        key(heading.name) in wanted or heading.declared in ("id", "start_id")
        for heading in _headings(row)
    )


def _same_as(row: list[str]) -> str:
    return " AND ".join(f"coalesce(c{position}, '') = ?" for position in range(len(row)))


def _shaped_as_data(table: Table, row: list[str]) -> bool | None:
    """Say whether a row has digits wherever the next rows all do, or None if they nowhere do."""
    if len(row) > 3 and row[1:] == list(map(str, range(len(row) - 1))):
        return False  # the names that pandas gives to a matrix's columns
    columns = ", ".join(f"c{position}" for position in range(len(row)))
    later = table.rows(columns, "WHERE n > 0 LIMIT 100")
    if not later:  # A part of one row is judged by how the next parts begin.
        starts = (part.first_row or [] for part in table.later_parts)
        later = [tuple(start) for start in starts if len(start) == len(row) and start != row]
    verdicts = []
    for first, *cells in zip(row, *later, strict=True):
        shapes = {_shape(cell) for cell in cells if cell}
        if first and len(shapes) == 1 and "0" in (shape := shapes.pop()):
            verdicts.append(_shape(first) == shape)
    return all(verdicts) if verdicts else None


def _shape(cell: str) -> str:
    return re.sub(r"-?\d[\d.,]*(?:e-?\d+)?", "0", cell)


def _occurs(
    table: Table, row: list[str], ids: int, others: Sequence[Table], reading: Reading
) -> bool:
    if any(map(reading.is_live, row[:ids])):
        return True
    tables = (*others, table) if ids == 2 else others
    for other in (part for each in tables for part in (each, *each.later_parts)):
        first, width = other.first_row or [], min(len(other.headings), 2)
        places = " OR ".join(f"{other.text(position)} IN ?" for position in range(width))
        wanted = [row[:ids]] * width
        elsewhere = f"AND NOT ({_same_as(first)})" if first else ""
        if other.rows("1", f"WHERE ({places}) {elsewhere} LIMIT 1", [*wanted, *first]):
            return True
    return False

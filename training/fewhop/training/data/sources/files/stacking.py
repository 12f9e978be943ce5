"""Puts the parts of a table one below the other, with their columns matched by name."""

from copy import copy
from dataclasses import replace

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.training.data.sources.column_types import UNTYPED
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import PART_ROWS, Heading, Table, key


def stack(table: Table, reading: Reading) -> None:
    """Make `table` hold the rows of its later parts too. Each has its header settled."""
    parts = [copy(table), *table.later_parts]
    for part in table.later_parts:
        _check_marks(table, part)
    widest = max(parts, key=lambda part: len(_positions(part)))
    names = _positions(widest)
    headings = [widest.headings[position] for position in names.values()]
    own = set(map(key, (heading.name for heading in headings)))
    added = sorted({name for part in parts for name in part.partition if key(name) not in own})
    headings += [Heading(name, name) for name in added]
    found = [_matched(part, widest, reading) for part in parts]
    for position in range(len(names)):
        given = zip(parts, (own[position] for own in found), strict=True)
        types = {part.headings[own].type for part, own in given if own is not None}
        # Where the parts disagree, the cells become text, and are read as those of a CSV are.
        kind = types.pop() if len(types) == 1 else UNTYPED
        headings[position] = replace(headings[position], type=kind)
    columns = "".join(f", c{position} {each.type.sql}" for position, each in enumerate(headings))
    table.db.execute(f"CREATE TABLE {table.sql}_parts (n BIGINT{columns})")
    for number, part in enumerate(parts):
        cells = [_cell(part, *each) for each in zip(found[number], headings, strict=False)]
        cells += ["?"] * len(added)
        table.db.execute(
            f"INSERT INTO {table.sql}_parts SELECT n + {number * PART_ROWS}, {', '.join(cells)} "
            f"FROM {part.sql}",
            [part.partition.get(name) for name in added],
        )
        table.db.execute(f"DROP TABLE {part.sql}")
    table.sql, table.headings, table.named = f"{table.sql}_parts", headings, widest.named
    table.name, table.parts, table.later_parts = table.whole, parts, []
    table.separator = next((part.separator for part in parts if part.separator), None)
    if any(part.exported != table.exported for part in parts):
        table.exported = None


def _positions(part: Table) -> dict[tuple[str, int], int]:
    """Return the position of each column, by its name and by which use of that name it is."""
    found: dict[tuple[str, int], int] = {}
    seen: dict[str, int] = {}
    for position, heading in enumerate(part.headings):
        name = "" if heading.declared == "index" else key(heading.name) or heading.name
        seen[name] = seen.get(name, 0) + 1
        found[name, seen[name]] = position
    return found


def _cell(part: Table, position: int | None, wanted: Heading) -> str:
    """Return the SQL that takes a column of `part` in the type that the whole table has for it."""
    if position is None:
        return "NULL"
    return part.text(position) if wanted.type.is_text else f"c{position}"


def _matched(part: Table, widest: Table, reading: Reading) -> list[int | None]:
    """Return the position in `part` of each of the columns of `widest`, if it has that column."""
    own, wanted = _positions(part), _positions(widest)
    if not part.named and len(own) == len(wanted):  # only the first has a header, or none has
        return list(own.values())
    if not own.keys() <= wanted.keys():
        raise FewhopError(
            f"{widest.columns()}, but {part.columns()}. The parts of a table need the same "
            f"columns. Rename them, or add more columns of the nodes with {option('features')}."
        )
    lacking = [widest.headings[position] for name, position in wanted.items() if name not in own]
    if names := [quoted(heading.name) for heading in lacking if heading.declared != "index"]:
        reading.warn(f"{part.name} lacks {listed(names)}, so its rows have no value there.")
    return list(map(own.get, wanted))


def _check_marks(first: Table, part: Table) -> None:
    if first.separator != part.separator:
        ours, theirs = first.decimal_marks, part.decimal_marks
        if ours and theirs and ours != theirs:
            raise FewhopError(
                f"{first.name} and {part.name} have different decimal marks. Save them alike."
            )

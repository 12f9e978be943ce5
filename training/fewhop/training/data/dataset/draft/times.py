"""Guesses from when each table's rows are known.

A time that is too early lets an example see its future, and the report then flatters the model. So
a table gets a time only where one column fits and nothing speaks against it.
"""

import re
from collections.abc import Iterator

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.jit import Array
from fewhop.core.schema.times import DAY
from fewhop.training.data.dataset.draft.profile import Profile
from fewhop.training.data.dataset.draft.tables import DraftTable, Value, guessed, undecided

_FACTS = re.compile(r"\b(?:dob|born|founded|expiry|expires)\b|birth")
"""Such a date is a feature. It says nothing of when the row was written."""
_STAMPS = re.compile(
    r"updat|modif|\b(?:last|latest|upd|changed|edited|refresh|sync|load|ingest|import|export"
    r"|extract|insert|batch|snapshot|etl|dbt|airbyte|sdc)"
)
"""Such a time says when a row was last changed or copied."""
_INSERTIONS = re.compile(r"\b(?:insert|ingest|load)")
_ENDINGS = re.compile(r"\b(?:due|end|ends|ended|until|to|next)\b|sched|planned|delet|churn")
_JOININGS = re.compile(r"since|sign|regist|join|first|open|member")
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|z|[-+][\d:]+)?", re.IGNORECASE)
_CLOCK_WORDS = {"time", "clock", "hour", "hhmm", "of", "day", "utc", "local"}
_PLAIN_WORDS = {"at", "on", "ts", "date", "time", "timestamp", "utc", "created", "creation"}
_PARTS = {"line", "item", "detail"}
_QUESTION = "From when is each row known?"
_ALWAYS = "false if the rows were always there, and never change"


def guess_times(tables: list[DraftTable], label_files: list[DraftTable]) -> None:
    """Fill in the tables' times, and leave out the columns of times that may come after them."""
    due = [each.time.times for each in label_files if each.time]
    examples = np.concatenate([np.empty(0), *due])
    for table in tables:
        _guess_own_time(table, [*tables, *label_files], examples)
    if any("time" in table.keys for table in (*tables, *label_files)):
        for table in tables:
            if table.links and "time" not in table.keys:
                table.keys["time"] = _time_from_links(table)
    for table in tables:
        table.ignored |= dict(_untimely(table))


def dated(table: DraftTable) -> list[Profile]:
    """Return the columns of times that may tell when a row happened, or was written."""
    versions = [table.keys[key].value for key in ("updated", "until") if key in table.keys]
    return [
        column
        for column in table.columns
        if column.holds_times or (column not in (table.id, *table.links) and column.may_hold_times)
        if column not in table.ignored and column.name not in versions and not column.says(_FACTS)
    ]


def is_stamp(column: Profile) -> bool:
    """Say whether a column of times is named for when a row was last changed or copied."""
    return column.says(_STAMPS)


def set_time(table: DraftTable, column: Profile, reason: str) -> None:
    """Make a column the time of a table, with the time of day if that stands beside it."""
    clocks = list(_clocks(table, column))
    if not clocks:
        table.keys["time"] = guessed(column.name, reason)
    elif len(clocks) == 1 and _is_clock(clocks[0]) and _is_named_for(clocks[0], column):
        both = [column.name, clocks[0].name]
        table.keys["time"] = guessed(both, "they are a date and its time of day")
        table.used.add(clocks[0])
    else:
        pairs = ", ".join(f"[{quoted(column.name)}, {quoted(each.name)}]" for each in clocks)
        other = f"a date with its time of day, written as 14:30: {pairs}"
        table.keys["time"] = undecided("Has the date a time of day?", [column.name], other)
    table.time = column
    table.used.add(column)


def _guess_own_time(table: DraftTable, tables: list[DraftTable], examples: Array) -> None:
    # One time for all rows is that of an export.
    stamps = [c for c in dated(table) if is_stamp(c) or (len(c.values) == 1 and c.rows > 1)]
    candidates = [c for c in dated(table) if c not in stamps and 2 * c.blanks < max(c.rows, 3)]
    copies = [column for column in candidates if _is_copied(table, column)]
    own = [column for column in candidates if column not in copies]
    sparse = [c for c in dated(table) if c not in (*stamps, *candidates) and not c.says(_ENDINGS)]
    if len(own) == 1 and sparse and not _is_named_for_rows(own[0], table):
        candidates += sparse
        doubt = f"{quoted(sparse[0].name)} is mostly empty, but {quoted(own[0].name)} may be older."
    elif len(own) == 1:
        objection = _doubt(table, own[0], copies, tables, examples)
        if not objection:
            reason = "its other times are copies" if copies else "no other column fits"
            set_time(table, own[0], reason)
            return
        doubt = f"{quoted(own[0].name)} {objection}."
    elif own:
        doubt = "Several times fit."
    elif copies:
        doubt = f"{quoted(copies[0].name)} seems to be copied from a row that it links to."
    elif late := [c for c in stamps if (c.times > np.fmin.reduce(examples, initial=np.inf)).any()]:
        candidates = late
        doubt = f"By {quoted(late[0].name)}, rows were written after examples that would read them."
    else:
        return
    for column in candidates:
        if np.isnan(column.times).all() and not column.holds_times:
            doubt += f" To use {quoted(column.name)}, export it as 2025-09-01 10:00:00+02:00."
    other = _ALWAYS
    if any(next(_clocks(table, column), None) for column in candidates):
        other = f'["DATE", "TIME"] to join a date and a time of day, or {_ALWAYS}'
    table.keys["time"] = undecided(f"{doubt} {_QUESTION}", [c.name for c in candidates], other)


def _is_named_for_rows(column: Profile, table: DraftTable) -> bool:
    """Say whether a time is named for the start of its own row, as ordered_at is in orders."""
    words = [word for word in column.words if word not in _PLAIN_WORDS]
    is_joining = not table.links and column.says(_JOININGS)
    return is_joining or all(word[:5] == table.noun[:5] for word in words)


def _doubt(
    table: DraftTable,
    column: Profile,
    copies: list[Profile],
    tables: list[DraftTable],
    examples: Array,
) -> str | None:
    """Say what speaks against a table's only time of its own, if anything does."""
    if not column.holds_times:
        return "may hold times"
    if column.blanks > max(1, column.rows // 10):
        return f"is empty in {column.blanks:,} rows"
    if column.says(_ENDINGS):
        return "is named as an end or a plan"
    if any((column.times + DAY <= each.times).mean() > 0.2 for each in copies):
        return "is older than the rows that it links to"
    if len(examples) and (column.times > np.fmax.reduce(examples)).mean() > 0.9:
        return "is later than every example in nearly all rows"
    if column.says(_JOININGS) or "created" in column.words:
        return None
    for other in dated(table):
        is_later = (other.times > column.times + 7 * DAY).mean() > 0.5
        if other.says(_INSERTIONS) and len(other.values) > 1 and is_later:
            return f"is over a week before {quoted(other.name)} in most rows"
    shares = list(_shares_of_older_children(table, column, tables))
    if shares and min(shares) > 0.2:
        return "is later than many rows that link to it"
    return None


def _shares_of_older_children(
    table: DraftTable, column: Profile, tables: list[DraftTable]
) -> Iterator[float]:
    """Yield, for each link to a table, the share of its rows that are a day before the parent."""
    for child in tables:
        times = [each.times for each in dated(child) if not is_stamp(each)]
        for link, parent in child.parents.items():
            if parent is table and times:
                of_parents = column.times_at(_parent_rows(link, table))
                yield float((np.fmax.reduce(times) + DAY <= of_parents).mean())


def _parent_rows(link: Profile, parent: DraftTable) -> Array:
    """Return the position in `parent` that each row of the sample links to, or -1."""
    assert parent.id
    ids, codes = parent.id.cells, link.cells.codes[link.sample].tolist()
    row_of_code = np.full(len(ids.values) + 1, -1)
    row_of_code[ids.codes] = np.arange(len(ids.codes))
    row_of_id = dict(zip(ids.values, row_of_code.tolist(), strict=False))
    rows = [row_of_id.get(link.cells.values[code], -1) if code >= 0 else -1 for code in codes]
    return np.array(rows, np.int64)


def _is_copied(table: DraftTable, column: Profile) -> bool:
    """Say whether a time belongs to a row that the table links to, and may be older than its own.

    A copy is as good as its own where the rows are parts of the parent, as an invoice's lines are.
    """
    for link, parent in table.parents.items():
        if _is_part_of(table, link, parent) and not column.says(_JOININGS):
            continue
        if not parent.id or not dated(parent):
            if _follows(column, link):
                return True
            continue
        rows = _parent_rows(link, parent)
        for original in dated(parent):
            times = original.times_at(rows)
            is_same = (column.times == times) | (column.times == times - times % DAY)
            if is_same.sum() > 0.9 * np.isfinite(column.times + times).sum():
                is_shared = column.name == original.name and not column.says(_JOININGS)
                if not (is_shared and parent.parents and _covers(link, parent)):
                    return True
    return False


def _follows(column: Profile, link: Profile) -> bool:
    """Say whether a link repeats, and the rows that share it all have the same value."""
    linked = link.cells.codes >= 0
    pairs = link.cells.codes[linked].astype(np.int64) << 32 | (column.cells.codes[linked] + 1)
    return 0 < 1.5 * len(link.values) < len(pairs) and len(np.unique(pairs)) == len(link.values)


def _covers(link: Profile, parent: DraftTable) -> bool:
    """Say whether nearly each row of `parent` has children, so that having one tells nothing."""
    return parent.id is not None and parent.id.share_in(link) >= 0.8


def _is_part_of(table: DraftTable, link: Profile, parent: DraftTable) -> bool:
    """Say whether a table is named as the lines of a parent, which nearly all have some."""
    if not table.words or table.words[-1] not in _PARTS or link.blanks:
        return False
    is_named = "".join(table.words[:-1]) == parent.noun or table.words == ["line"]
    # The lines of a sale come with it, where the items of a cart or a playlist come later.
    is_sale = bool(re.search(r"invoice|order|receipt|sale|bill|purchase|transaction", parent.noun))
    return is_named and is_sale and _covers(link, parent)


def _time_from_links(table: DraftTable) -> Value:
    """Return the time of a table of links that has none of its own, in a graph that has times."""
    timed = {link: parent for link, parent in table.parents.items() if "time" in parent.keys}
    wholes = [link for link, parent in timed.items() if _is_part_of(table, link, parent)]
    if len(wholes) == 1:
        reason = f"its rows are parts of those of {quoted(timed[wholes[0]].name)}, at their time"
        return guessed(wholes[0].name, reason)
    links = [
        f"{quoted(link.name)} if it came with its row of {parent.name}"
        for link, parent in timed.items()
    ]
    names = [column.name for column in dated(table)]
    other = ", or ".join([*links, _ALWAYS])
    return undecided(f"It has links, and no time of its own. {_QUESTION}", names, other)


def _untimely(table: DraftTable) -> Iterator[tuple[Profile, str]]:
    """Yield the columns of times that must not be features, each with the reason."""
    for column in dated(table):
        if column in table.used or column in table.links:
            continue
        if is_stamp(column):
            yield column, "it says when the row was last written. Leave out what changed then, too"
        elif table.time is None or not column.holds_times:
            yield column, "unless it is the row's time, it may be later than that"
        elif (column.times > table.time.times).any():
            yield column, "it is later than the row, so was not known then"


def _clocks(table: DraftTable, date: Profile) -> Iterator[Profile]:
    """Yield the columns that may hold the time of day of a column that has dates alone."""
    if (date.times % DAY > 0).any():
        return
    for column in table.rest:
        if column is not date and not column.holds_times:
            is_spelt = all(value[0].isdecimal() for value in column.cells.values[:100])
            if _is_clock(column) or (is_spelt and _is_named_for(column, date)):
                yield column


def _is_clock(column: Profile) -> bool:
    some = column.cells.values[:100]
    return sum(bool(_CLOCK.fullmatch(value)) for value in some) >= 0.9 * len(some)


def _is_named_for(clock: Profile, date: Profile) -> bool:
    """Say whether a column is named as a date's time of day, as order_time is for order_date."""
    says_time = not {"time", "clock", "hour", "hhmm"}.isdisjoint(clock.words)
    return says_time and set(clock.words) - _CLOCK_WORDS <= set(date.words)

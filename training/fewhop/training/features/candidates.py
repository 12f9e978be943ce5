"""The features that the search may try, with their names.

Each *family* of features, which is one term at one place, first sends a few of its members. Only
the families that matter then send all of theirs, so the search can afford to look widely.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, get_args

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.features.definitions import (
    Aggregate,
    Calendar,
    Combine,
    Feature,
    Term,
)
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema.times import DAY, SECOND, parse_duration
from fewhop.training.data.splits import TrainData
from fewhop.training.features.places import Place, Places
from fewhop.training.features.terms import TableTerms, table_terms, term_name

_LATEST_ROWS = 1, 3, 10, 30
_MOST_OWN, _MOST_LINKED, _MOST_SUMMED = 256, 32, 12
"""So many numbers and as many flags are read of the task's row, of another, and of a source."""
_WORDS = {"since_first": "days_since_first", "since_last": "days_since_last"}
_WINDOW = re.compile(r"[(,] ?(?:last (?P<rows>\d{1,6})|(?P<length>[\d.]+ ?[a-z]+))\)$")
_THRESHOLD = re.compile(r" (?P<side>>|<=) (?P<cut>-?\d+(?:\.\d+)?(?:e[+-]?\d\d?)?)(?=[,)])")
_UNITS = {"d": DAY, "h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND}


class Family(NamedTuple):
    """One term at one place. With no term, it is the counts and the ages there."""

    place: Place
    term: Term | None = None


@dataclass(frozen=True)
class Candidate:
    """A feature, and the family that it is of."""

    feature: Feature
    family: Family


class Candidates:
    """Makes the candidates of one task."""

    def __init__(self, data: TrainData, scaling: Scaling) -> None:
        self.places, self._timed = Places(data.view.schema), data.examples.task.timed
        self.terms = cache(lambda table: table_terms(data, scaling, table))

    def families(self, place: Place) -> list[Family]:
        """Return the families at a place."""
        terms = self.terms(place.table)
        if place.source:
            most = _MOST_SUMMED if place.most_anchors == 1 else _MOST_SUMMED // 3
            tails = [
                each for number in terms.numbers for each in terms.tails.get(number.column, ())
            ]
            kinds = [terms.numbers, terms.flags, terms.products, terms.gaps[: most // 3]]
            kinds.append(tails[: most // 2])
        else:
            most = _MOST_LINKED if place.name else _MOST_OWN
            kinds = [terms.numbers, terms.flags, terms.dates, terms.products[: most // 8]]
        return [Family(place), *(Family(place, term) for kind in kinds for term in kind[:most])]

    def first(self, family: Family, windows: Sequence[int]) -> Iterator[Candidate]:
        """Yield a family's first few members, given the windows that suit its place."""
        place, term = family
        if not place.source:
            combines = self._combines(place)
            yield from self._of_rows(family, combines[:1] if _is_flag(term) else combines)
            return
        middle = windows[len(windows) // 2 :][:1]
        if term is None:
            few = windows[::-2] if place.most_anchors == 1 else middle
            yield from self._counts(family, few, "mean")
            return
        spans: list[dict[str, Any]] = [{"window": each} for each in (*middle, None)]
        if place.most_anchors == 1 and self.places.has_times(place.table):
            spans.append({"latest": _LATEST_ROWS[1]})
        yield from (candidate(family, "mean", **span) for span in spans)
        if not place.route and not place.pair and term.category is None:
            yield candidate(family, "sum", **spans[0])

    def every(
        self, family: Family, windows: Sequence[int], rows: Sequence[int] = _LATEST_ROWS
    ) -> Iterator[Candidate]:
        """Yield all of a family's members that have these windows and numbers of latest rows."""
        place, term = family
        if not place.source:
            yield from self._of_rows(family, self._combines(place))
            return
        if not self.places.has_times(place.table):
            windows, rows = (), ()
        for combine in self._combines(place):
            if term is None:
                yield from self._counts(family, windows, combine)
                continue
            aggregates: list[Aggregate] = ["mean", "sum"]
            if not _is_flag(term) and term.times is None:
                aggregates += ["spread", "change"]
            for aggregate in aggregates:
                for window in (*windows, None):
                    yield candidate(family, aggregate, combine, window=window)
                for latest in rows:
                    if (aggregate, latest) != ("change", 1):  # That would always be 1.
                        yield candidate(family, aggregate, combine, latest=latest)

    def relatives(self, family: Family) -> list[Family]:
        """Return the families that test the same column at the same place against thresholds."""
        place, term = family
        if not place.source or term is None or term.times or term.missing:
            return []
        return [Family(place, each) for each in self.terms(place.table).of_column(term.column)]

    def named(self, name: str) -> Candidate:
        """Return the feature that a user names. It may have any window and any threshold."""
        wanted, windows, rows = _as_usually_written(name)
        words, known = re.findall(r"\w+", name), dict[str, Candidate]()

        @cache
        def is_meant(column: str) -> bool:
            return column in name or bool(difflib.get_close_matches(column, words))

        for place in sorted(
            self.places.all, key=lambda each: -len(each.name) * (each.name in name)
        ):
            terms = _all_terms(self.terms(place.table), wanted, is_summed=bool(place.source))
            for term in (None, *(each for each in terms if is_meant(each.column))):
                members = self.every(Family(place, term), windows, rows)
                known |= {each.feature.name: each for each in members}
            if found := known.get(name) or known.get(wanted):
                return found
        near = listed(map(quoted, difflib.get_close_matches(wanted, known, n=3, cutoff=0)))
        raise FewhopError(
            f"features.add: these tables have no feature {quoted(name)}. "
            f"The nearest names are {near}."
        )

    def _combines(self, place: Place) -> Sequence[Combine]:
        return get_args(Combine) if place.most_anchors > 1 else ("mean",)

    def _of_rows(self, family: Family, combines: Sequence[Combine]) -> Iterator[Candidate]:
        place, term = family
        if term:
            yield from (candidate(family, "value", combine) for combine in combines)
            return
        if self.places.has_times(place.table):
            yield from (candidate(family, "age", combine) for combine in combines)
        if self._timed and not place.name:
            yield from (candidate(family, part) for part in get_args(Calendar))
        texts = self.terms(place.table).components if place.distance <= 1 else {}
        for column, count in texts.items():
            text = Family(place, Term(column=column))
            yield from (candidate(text, "component", component=each) for each in range(count))

    def _counts(self, family: Family, windows: Sequence[int], combine: Combine) -> list[Candidate]:
        place = family.place
        assert place.source
        found = [candidate(family, "count", combine, window=each) for each in (*windows, None)]
        if self.places.has_times(place.table):
            found += (candidate(family, each, combine) for each in ("since_first", "since_last"))
        if [len(path) for path in place.source.by] == [1] and place.most_anchors == 1:
            for link in self.places.links_out_of(place.table):
                for window in (*windows, None) if (link.name,) not in place.source.by else ():
                    found.append(candidate(family, "distinct", of_link=link.name, window=window))
        return found


def duration_name(length: int) -> str:
    """Write a window's length exactly, in the largest unit that divides it."""
    unit = next((unit for unit, size in _UNITS.items() if length % size == 0), "s")
    return f"{length / _UNITS[unit]:.10g}{unit}"


def _as_usually_written(name: str) -> tuple[str, list[int], list[int]]:
    """Return a name with its numbers as `_name` has them, and any window or count of rows in it."""
    name = _THRESHOLD.sub(lambda test: f" {test['side']} {float(test['cut']):.10g}", name.strip())
    if (span := _WINDOW.search(name)) and span["rows"]:
        return name, [], [max(int(span["rows"]), 1)]
    if span and (length := _duration(span["length"])):
        return f"{name[: span.start('length')]}{duration_name(length)})", [length], []
    return name, [], []


def _duration(text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError:
        return 0


def _all_terms(terms: TableTerms, name: str, *, is_summed: bool) -> list[Term]:
    """Return the terms that a name may speak of, with its own threshold if it has one."""
    found = [
        *terms.numbers,
        *terms.flags,
        *terms.products,
        *(terms.gaps if is_summed else terms.dates),
    ]
    for number in terms.numbers:
        for other in terms.numbers:
            if f"{number.column} * {other.column}" in name:
                size = (abs(number.mean) + number.deviation) * (abs(other.mean) + other.deviation)
                found.insert(0, Term(column=number.column, times=other.column, deviation=size))
        if is_summed and (test := _THRESHOLD.search(name)):
            side = "above" if test["side"] == ">" else "at_most"
            found.append(Term.model_validate({"column": number.column, side: float(test["cut"])}))
    return found


def _is_flag(term: Term | None) -> bool:
    return term is not None and (term.mean, term.deviation) == (0, 1)


def candidate(
    family: Family, aggregate: Aggregate, combine: Combine = "mean", **fields: Any
) -> Candidate:
    """Return a member of a family, with its name. `fields` are those of a `Feature`."""
    place, term = family
    name = _name(family, aggregate, fields)
    feature = Feature(
        name=f"{combine} of {name}" if place.most_anchors > 1 else name,
        side=place.side,
        route=place.route,
        aggregate=aggregate,
        combine=combine,
        term=term,
        source=place.source,
        pair=place.pair,
        **fields,
    )
    return Candidate(feature, family)


def _name(family: Family, aggregate: Aggregate, fields: Mapping[str, Any]) -> str:
    place, term = family
    arguments = [term_name(term)] if term else []
    if aggregate == "value":
        measure = arguments[0]
    elif aggregate == "component":
        measure = f"component({arguments[0]}, {fields['component'] + 1})"
    else:
        if link := fields.get("of_link"):
            arguments.append(link.removeprefix(f"{place.table}."))
        if window := fields.get("window"):
            arguments.append(duration_name(window))
        if latest := fields.get("latest"):
            arguments.append(f"last {latest}")
        measure = f"{_WORDS.get(aggregate, aggregate)}({', '.join(arguments)})"
    return f"{place.name}: {measure}" if place.name else measure

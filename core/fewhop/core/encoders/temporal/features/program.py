"""Lays a plan's features out as the arrays that one kernel runs, for one graph's schema.

Features share all that they can: the steps of their routes, an index for each source, and one
window for each *group*, which is the features that read one source at the anchors of one route.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

import numpy as np

from fewhop.core.encoders.scaling import TEST, Input, Scaling
from fewhop.core.encoders.temporal.features import index, joins
from fewhop.core.encoders.temporal.features.definitions import (
    Aggregate,
    Combine,
    Feature,
    OfWalk,
    OfWindow,
    Source,
    Step,
    Term,
)
from fewhop.core.encoders.temporal.features.index import Indexes
from fewhop.core.encoders.temporal.features.joins import ABSENT
from fewhop.core.encoders.temporal.plan import (
    CHILD,
    FIRST_TEXT_INPUT,
    FOREVER,
    HIDDEN,
    KEEP,
    NUM_INPUTS,
    PARENT,
    REACH,
    SLOT,
    STORED,
    Plan,
    misfit,
)
from fewhop.core.jit import Array

ROUTE_ABOVE, ROUTE_RELATION, ROUTE_LATEST, ROUTE_TABLE, FIRST_ANCHOR, READS_ROWS, OF_ITEM = range(7)
"""These are the columns of `Program.routes`. A route is another with one step more, or else it has
none and stands for the row or the item. READS_ROWS is 0 if the keys of its anchors are all that is
needed of them."""
GROUP_ROUTE, GROUP_KIND, GROUP_SOURCE, GROUP_KEEP, GROUP_END, FIRST_LINK, SECOND_LINK = range(7)
"""These are the columns of `Program.groups`. Its features end at GROUP_END. The two links are the
relations that name a pair. For distinct counts they are the source's, and that which is counted."""
OF_ROW, OF_ANCHOR, OF_LABELS, OF_PAIR, OF_TABLE, OF_DISTINCT, OF_BOTH = range(7)
"""These are the kinds of group. OF_LABELS is as OF_ANCHOR, for the labels of the anchor itself."""
AGGREGATE, COMBINE, TERM, SQUARES, WINDOW, LATEST, OUTPUT = range(7)
"""These are the columns of `Program.features`. TERM is a line of `Program.terms`, or the input that
is a text's component. SQUARES is the term by which a spread is found."""
(
    HOUR,
    WEEKDAY,
    DAY_OF_YEAR,
    VALUE,
    COMPONENT,
    AGE,
    COUNT,
    SUM,
    MEAN,
    SPREAD,
    CHANGE,
    SINCE_FIRST,
    SINCE_LAST,
    DISTINCT,
    WEIGHT,
    PLACE,
) = range(len(get_args(Aggregate)))
AVERAGE, LEAST, MOST = range(len(get_args(Combine)))
_NO_VALUE = -1.0
"""No member of a set is stored as this, so a test for it is 0 wherever the set is not missing."""
_PRECISION_BITS = 28
"""The unit of a running sum is the usual size of its term, divided by 2 to this power."""


@dataclass(frozen=True, eq=False)
class Program:
    """A plan as kernels read it. Tables and relations go by their numbers in the `Plan`."""

    routes: Array
    groups: Array
    features: Array
    sources: Array
    """As `joins` describes them."""
    terms: Array
    """As `index` describes them. Those of each source lie together, and those of rows follow."""
    num_anchors: int
    """How many anchors all routes may have together."""
    indexes: Indexes
    of_walks: Array
    """The features that the kernel leaves out, as [2, features]: the output of each, and then its
    column in `Pairs.walks`."""

    @classmethod
    def of(cls, features: Sequence[Feature], plan: Plan, scaling: Scaling) -> "Program":
        """Lay out `features`, or raise if the graph lacks a table or a link that they name."""
        try:
            return _Layout(plan, scaling).program(features)
        except (KeyError, ValueError) as error:
            raise misfit(plan.schema) from error


def is_indexed(feature: Feature) -> bool:
    """Say whether a feature is read from running sums."""
    return feature.aggregate in get_args(OfWindow)


class _Layout:
    """Makes one program. Kernels check no bounds, so a name that does not fit raises here."""

    def __init__(self, plan: Plan, scaling: Scaling) -> None:
        self._plan, self._scaling, self._schema = plan, scaling, plan.read
        self._route_numbers: dict[tuple[bool, tuple[Step, ...]], int] = {(False, ()): 0}
        self._routes = [[ABSENT, ABSENT, 0, self._schema.entity_table, 0, 1, 0]]
        self._most_anchors = [1]
        self._terms: dict[tuple[Source | None, tuple[float, ...]], int] = {}
        self._operations: dict[tuple[int, Term], tuple[int, int, float]] = {}

    def program(self, features: Sequence[Feature]) -> Program:
        sources = list(dict.fromkeys(each.source for each in features if is_indexed(each)))
        described = []
        for source in sources:
            assert source
            first_term = len(self._terms)
            for feature in features:
                if feature.source == source and is_indexed(feature):
                    self._terms_of(feature)
            described.append([*self._source(source), first_term, len(self._terms) - first_term])
        num_summed = len(self._terms)

        keys, of_walks = {}, []
        for output, feature in enumerate(features):
            if feature.walk is None:
                keys[output] = self._group(feature, sources)
            else:
                column = 2 * feature.walk + get_args(OfWalk).index(feature.aggregate)
                of_walks.append((output, column))
        order = sorted(keys, key=lambda i: (keys[i], _window_order(features[i])))
        lines: list[list[int]] = []
        groups = []
        for (route, kind, source_number, keep, *links), outputs in groupby(order, keys.__getitem__):
            lines += (self._feature(features[output], output) for output in outputs)
            groups.append([route, kind, source_number, keep, len(lines), *links])

        terms = np.array([term for _, term in self._terms]).reshape(-1, index.TERM_WIDTH)
        source_lines = np.array(described, np.int64).reshape(-1, joins.SOURCE_WIDTH)
        return Program(
            routes=np.array(self._routes, np.int64),
            groups=np.array(groups, np.int64).reshape(-1, SECOND_LINK + 1),
            features=np.array(lines, np.int64).reshape(-1, OUTPUT + 1),
            sources=source_lines,
            terms=terms,
            num_anchors=sum(self._most_anchors),
            indexes=Indexes.of(source_lines, terms[:num_summed]),
            of_walks=np.array(of_walks, np.int64).reshape(-1, 2).T,
        )

    def _relation(self, link: str, table: int | None = None, end: int = CHILD) -> int:
        """Return the number of a link, whose CHILD or PARENT must be any `table` that is given."""
        number = self._schema.relation_numbers[link]
        if table not in (None, self._plan.relations[number, end]):
            raise ValueError(f"{link} is a link of another table")
        return number

    def _route(self, feature: Feature) -> int:
        return self._route_from(feature.side != "row", feature.route)

    def _route_from(self, of_item: bool, steps: tuple[Step, ...]) -> int:
        """Return the number of a route, and add it and those that it extends if they are new."""
        if (of_item, steps) in self._route_numbers:
            return self._route_numbers[of_item, steps]
        if not steps:
            table = self._schema.numbers[self._schema.graph.item_table().name]
            above, relation, latest, most = ABSENT, ABSENT, 0, 1
        else:
            above, step = self._route_from(of_item, steps[:-1]), steps[-1]
            near, far = (PARENT, CHILD) if step.latest else (CHILD, PARENT)
            relation = self._relation(step.link, self._routes[above][ROUTE_TABLE], near)
            table = self._plan.relations[relation, far]
            self._routes[above][READS_ROWS] |= not step.latest
            latest, most = step.latest, self._most_anchors[above] * max(step.latest, 1)
        self._route_numbers[of_item, steps] = len(self._routes)
        self._routes.append([above, relation, latest, table, sum(self._most_anchors), 0, of_item])
        self._most_anchors.append(most)
        return len(self._routes) - 1

    def _source(self, source: Source) -> list[int]:
        plan, stored = self._plan, self._plan.schema
        via, holders = [ABSENT] * 4, [self._schema.numbers[source.table]]
        if source.via:
            relation = plan.relations[self._relation(source.via, holders[0])]
            holders.append(relation[PARENT])
            middle = self._schema.tables[relation[PARENT]]
            keep = FOREVER if middle.keep is None else middle.keep
            via = [stored.numbers[middle.name], relation[SLOT], relation[STORED], keep]
        by = []
        for *first_links, last in source.by:
            relation = plan.relations[self._relation(last, holders[len(first_links)])]
            by.append((relation[SLOT], len(first_links)))
        first, second = [*by, (ABSENT, 0), (ABSENT, 0)][:2]
        return [stored.numbers[source.table], *via, *first, *second]

    def _group(self, feature: Feature, sources: list[Source | None]) -> tuple[int, ...]:
        """Return the columns of a feature's group, but for GROUP_END."""
        route, source = self._route(feature), feature.source
        self._routes[route][READS_ROWS] |= source is None or bool(feature.pair)
        if source is None:
            return route, OF_ROW, ABSENT, FOREVER, ABSENT, ABSENT
        if feature.of_link:
            ((link,),) = source.by
            links = self._relation(link), self._relation(feature.of_link)
            return route, OF_DISTINCT, ABSENT, FOREVER, *links
        table = self._schema.numbers[source.table]
        relations = [self._relation(link) for path in source.by for link in path]
        is_hidden = (self._plan.relations[relations, REACH] == HIDDEN).any()
        keep = HIDDEN if is_hidden else int(self._plan.tables[table, KEEP])
        kind = OF_BOTH if feature.side == "both" else (OF_TABLE, OF_ANCHOR, OF_PAIR)[len(source.by)]
        if kind == OF_ANCHOR and table == self._schema.label_table:
            kind = OF_LABELS
        first, second = map(self._relation, feature.pair) if kind == OF_PAIR else (ABSENT, ABSENT)
        return route, kind, sources.index(source), keep, first, second

    def _feature(self, feature: Feature, output: int) -> list[int]:
        aggregate = get_args(Aggregate).index(feature.aggregate)
        combine = get_args(Combine).index(feature.combine)
        window = FOREVER if feature.window is None else feature.window
        return [aggregate, combine, *self._terms_of(feature), window, feature.latest or 0, output]

    def _terms_of(self, feature: Feature) -> tuple[int, int]:
        """Return a feature's TERM and SQUARES, and add the terms that are new."""
        term, source = feature.term, feature.source
        if term is None:
            return ABSENT, ABSENT
        anchors = self._routes[self._route(feature)][ROUTE_TABLE]
        table = self._schema.numbers[source.table] if source else anchors
        if feature.component is not None:
            return self._component(table, term.column, feature.component), ABSENT
        if (table, term) not in self._operations:
            self._operations[table, term] = self._operation(table, term)
        kind, column, operand = self._operations[table, term]
        line = kind, column, operand, _unit(abs(term.mean) + term.deviation)
        number = self._terms.setdefault((source, line), len(self._terms))
        if feature.aggregate != "spread":
            return number, ABSENT
        if kind != index.NUMBER:
            raise ValueError("a spread is of a column of numbers")
        squares = index.SQUARE, column, term.mean, _unit(term.deviation**2)
        return number, self._terms.setdefault((source, squares), len(self._terms))

    def _operation(self, table: int, term: Term) -> tuple[int, int, float]:
        """Return a term's kind, the position of its column, and its operand."""
        features = self._schema.tables[table].features
        wanted = Input(column=term.column, category=term.category), Input(column=term.times or "")
        (column, other), tests, *_ = Scaling(wanted).plan(features).recipe
        if term.category is not None:
            return index.EQUALS, column, float(tests[TEST, 0])
        for each in features.set_fields:
            # An erasure may have taken the last row that had a member, and so its column's name.
            if column == len(features.columns) and term.column.startswith(f"{each.name}["):
                return index.EQUALS, each.position, _NO_VALUE
        if term.missing:
            return index.MISSING, column, 0.0
        if term.above is not None:
            return index.ABOVE, column, float(np.float32(term.above))
        if term.at_most is not None:
            return index.AT_MOST, column, float(np.float32(term.at_most))
        if term.times is not None:
            return index.PRODUCT, column, other
        is_date = column < len(features.columns) and features.columns[column].kind == "date"
        return index.DATE if is_date and self._schema.timed else index.NUMBER, column, 0.0

    def _component(self, table: int, column: str, component: int) -> int:
        """Return which of a table's inputs is this component of a text."""
        name = self._schema.tables[table].name
        columns = [each.column for each in self._scaling.inputs if each.table == name]
        position = columns.index(column, self._plan.tables[table, FIRST_TEXT_INPUT]) + component
        if position >= self._plan.tables[table, NUM_INPUTS]:
            raise ValueError(f"{column} has fewer components")
        return position


def _window_order(feature: Feature) -> tuple[bool, int]:
    """Order a group so that its window only grows: first by rows, and then by time."""
    if feature.aggregate == "since_last":
        return False, 0
    return feature.latest is None, feature.latest or feature.window or FOREVER


def _unit(size: float) -> float:
    return math.ldexp(1.0, math.frexp(size or 1.0)[1] - _PRECISION_BITS)

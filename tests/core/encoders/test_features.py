"""Each kind of named feature against SQL, while rows change, come late and go."""

from functools import cache

import numpy as np
import pytest

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature, Source, Term
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.encoders.temporal.features.survey import feature_values
from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training.features.places import Places
from support.linked import ACCOUNTS, DAY, change_of, day, identity, seeds_of
from support.orders import (
    LINKS,
    LOGS,
    SCALING,
    TERMS,
    Database,
    empty,
    every_kind,
    route,
    source,
)

HOUR = DAY // 24
IDS = {
    "regions": ["r0", "r1"],
    "products": ["p0", "p1", "p2"],
    "accounts": ACCOUNTS,
    "orders": [f"o{number}" for number in range(24)],
}
NUMBERS = [None, 0, 1, 2.5, 2.5, 4, 7.25, -3, 30]
"""These are few, so that rows tie and some lie on a threshold."""


@cache
def encoder(features):
    return FeatureEncoder.fitted(DAY, features, empty())


def encoded(view, at, ids=ACCOUNTS, features=None):
    (run,) = encoder(features or every_kind()).encode(view, seeds_of(view, ids, at), SCALING)
    return run["features"]


def bits(view, at, ids=ACCOUNTS, features=None):
    return encoded(view, at, ids, features).view(np.uint32).tolist()


def assert_as_sql(found, database, features, numbers=None):
    for number in range(len(features)) if numbers is None else numbers:
        feature = features[number]
        # A spread is the root of a difference, so near 0 it has half the digits.
        near = 0.02 if feature.aggregate == "spread" else 1e-5
        expected = database.values(feature)
        np.testing.assert_allclose(found[:, number], expected, 1e-5, near, err_msg=repr(feature))


def as_examples(view, ids, at):
    return view_of(view.compacted().as_arrived(seeds_of(view, ids, at)))


class History:
    """Random changes, and the rows that they leave, as a database with no history has them."""

    def __init__(self, seed):
        self.random, self.rows, self._labels = np.random.default_rng(seed), {}, 0

    def _one_of(self, choices):
        return choices[self.random.integers(len(choices))]

    def row(self, table, latest, **cells):
        """A row from the last few days by `latest`. Its time is a whole day, so many tie."""
        row = {"id": self._one_of(IDS[table])} if table in IDS else {}
        for column, parent in LINKS[table].items():
            row[column] = self._one_of([*IDS[parent] * 4, *[None] * (table != "fraud")])
        time = format_time((latest // DAY - self._one_of([0, 0, 1, 1, 2, 3, 5])) * DAY)
        numbers = [self._one_of(NUMBERS) for _ in range(2)]
        if table == "products":
            row |= {"weight": numbers[0]}
        elif table == "accounts":
            row |= {"at": time, "credit": numbers[0], "due": self._one_of([None, "2020-01-06"])}
        elif table == "orders":
            row |= {"at": time, "total": numbers[0], "way": self._one_of(["app", "web", None])}
        elif table == "lines":  # A log's key follows from its cells, so no two are alike.
            price = self.random.integers(1 << 20) / (1 << 16)
            row |= {"at": time, "quantity": numbers[0], "price": price}
        elif table == "fraud":
            self._labels += 1
            known = format_time(parse_time(time) + self._one_of([0, 2]) * DAY)
            row |= {"at": format_time(day(-20) + self._labels), "known": known}
            row |= {"fraud": self._one_of([0, 1])}
        return table, row | cells

    def upserts(self, rows, **fields):
        for table, row in rows:
            key = identity(table, row)
            self.rows[key] = table, self.rows.get(key, (table, {}))[1] | row
        return change_of(rows, **fields)

    def first(self):
        """An example reads its own row and its parents however late they came, so these lead."""
        parents = [(table, each) for table in ("products", "accounts") for each in IDS[table]]
        return self.upserts([self.row(table, day(0), id=each) for table, each in parents])

    def some_rows(self, latest):
        tables = ["products", "accounts", "fraud", "fraud", *["orders", "lines"] * 4]
        return [self.row(self._one_of(tables), latest) for _ in range(self.random.integers(1, 12))]

    def new_values(self, table):
        """Upserts of a few stored rows, which keep their times and their links."""
        stored = [row for name, row in self.rows.values() if name == table]
        column = TERMS[table][0].column
        return [(table, row | {column: self._one_of(NUMBERS)}) for row in stored[-3:]]

    def removal(self, at):
        table = self._one_of(["accounts", "products", "orders", "orders", "lines", "lines"])
        keys = [key for key, (name, _) in self.rows.items() if name == table]
        gone = [self.rows.pop(self._one_of(keys))[1]] if keys else []
        gone = [row.get("id", row) for row in gone]
        self.rows = {
            key: (name, row)
            for key, (name, row) in self.rows.items()
            if name not in LOGS or not any(row[link] in gone for link in LINKS[name])
        }
        return Change(remove_rows={table: gone}, at=format_time(at))

    def steps(self, keep, *, rewrites=False):
        """Yield the time of each step and the view after it. One that `rewrites` the past is a
        correction, which may bring rows of the future, or a compaction that drops expired rows."""
        view = empty(keep).apply(self.first()).committed()
        for number in range(24):
            at, kind = day(number / 3) + HOUR, self.random.integers(10)
            if kind == 0:
                view = view_of(view.compacted(forget=rewrites))
            elif kind < 3:
                view = view.apply(self.removal(at)).committed()
            elif kind < 5 and rewrites:
                view = view.apply(self.upserts(self.some_rows(at + 2 * DAY))).committed()
            else:
                rows = self.new_values(self._one_of(["accounts", "orders"])) if kind == 9 else []
                rows = [each for each in rows if parse_time(each[1]["at"]) <= at]
                change = self.upserts(rows or self.some_rows(at), at=format_time(at))
                view = view.apply(change).committed()
            yield at, view


@pytest.fixture(params=[(0, 0, None), (1, 128, None), (2, 0, 4 * DAY)], ids=str)
def case(request, monkeypatch):
    """A history and its `keep`. Where no segment counts as small, the stack grows deep."""
    seed, small, keep = request.param
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", small)
    return History(seed), keep


def test_server_gives_what_sql_does_for_the_rows_that_stand(case):
    (history, keep), features = case, every_kind()
    filled = np.zeros(len(features), bool)
    for step, (at, view) in enumerate(history.steps(keep, rewrites=True)):
        at = (at // DAY + 1) * DAY if step % 2 else at  # Rows then lie on the ends of the windows.
        found = encoded(view, at)
        numbers = range(step % 8, len(features), 8)
        assert_as_sql(found, Database(history.rows.values(), at, ACCOUNTS, keep), features, numbers)
        filled[numbers] |= np.nan_to_num(found[:, numbers]).any(0)
    assert filled.mean() > 0.6
    compacted = view_of(view.compacted())
    for earlier in range(day(0), at, DAY):
        assert bits(view, earlier) == bits(compacted, earlier)


def test_examples_get_the_bits_that_the_server_gave_whatever_came_later(case):
    history, keep = case
    served = {}
    for at, view in history.steps(keep):
        served |= {time: bits(view, time) for time in (at, at + HOUR)}
    snapshot = view.compacted()
    training = view_of(snapshot.as_arrived(snapshot.examples().seeds))
    for time, expected in served.items():
        assert bits(training, time) == expected
    assert any(bits(view, time) != expected for time, expected in served.items())


def test_no_later_row_version_or_removal_moves_a_servers_answer(case):
    history, keep = case
    *_, (at, view) = history.steps(keep)
    answers = {time: bits(view, time) for time in (at - 3 * DAY, at)}
    for number in range(1, 12):
        later = at + number * HOUR
        rows = [
            (table, row | {"known" if table == "fraud" else "at": format_time(later)})
            for table, row in history.some_rows(later)
            if table != "products"
        ]
        change = history.upserts(rows, at=format_time(later))
        view = view.apply(change).committed().apply(history.removal(later)).committed()
        assert {time: bits(view, time) for time in answers} == answers


def test_search_measures_what_the_encoder_does():
    *_, (at, view) = History(0).steps(None)
    training = as_examples(view, ACCOUNTS, at - DAY)
    found = feature_values(every_kind(), training, seeds_of(view, ACCOUNTS, at - DAY), SCALING, 1)
    assert found.view(np.uint32).tolist() == bits(training, at - DAY)


@pytest.mark.parametrize(("seed", "more_orders"), [(0, 0), (1, 1_500)])
def test_example_reads_its_late_row_and_parents_as_a_request_assumes_them(seed, more_orders):
    history, at, late_ids = History(seed), day(6), ACCOUNTS[:3]
    tables = ["orders", "lines", "fraud"] * 30
    early = [history.row(table, at) for table in tables]
    early += [history.row("products", at, id=each) for each in IDS["products"]]
    early += [history.row("accounts", at, id=each) for each in ACCOUNTS[3:]]
    early += [history.row("orders", at, id=f"many-{n}", buyer="a0") for n in range(more_orders)]
    late = {
        each: history.row("accounts", at, id=each, referrer=referrer)
        for each, referrer in zip(late_ids, ["a1", "a2", "a3"], strict=True)
    }
    held = empty().apply(history.upserts(early)).committed()
    after = [*late.values(), *(history.row("lines", at) for _ in range(9))]
    training = as_examples(held.apply(change_of(after, at=format_time(day(9)))), ACCOUNTS, at)
    referrers = {row["id"]: row["referrer"] for _, row in [*early, *after] if "referrer" in row}

    together = bits(training, at)
    for account, found in zip(ACCOUNTS, together, strict=True):
        own = [late[each] for each in {account, referrers[account]} if each in late]
        asked = held.assuming(change_of(own, correct=False), at) if own else held
        assert [found] == bits(asked, at, [account])
    if not more_orders:
        database = Database([*history.rows.values(), late["a0"], late["a1"]], at, ["a0"])
        assert_as_sql(encoded(training, at, ["a0"]), database, every_kind())


def test_hub_whose_rows_come_late_move_change_and_go_is_read_as_it_stood():
    """The lists are long enough for many blocks of sums, and two levels of the tree of spans."""
    history, ids, count = History(0), ["a0", "a1"], 700
    random, sources = history.random, [source("orders.buyer"), source("lines.sale orders.buyer")]
    features = tuple(each for each in every_kind() if each.source in sources)
    view, served = empty().apply(history.first()).committed(), {}
    times = np.sort(random.integers(24 * 8, size=count)) * HOUR + day(0)
    moved = np.where(random.random(count) < 0.3, times // DAY + random.integers(2, 5, count), 0)
    moved[200:500] = day(9) // DAY
    moved[moved > day(10) // DAY] = 0
    for at in range(day(1), day(12), DAY):
        rows = []
        for number in np.flatnonzero(times // DAY + 1 == at // DAY):
            cells = {"at": format_time(times[number])}
            rows.append(history.row("orders", at, id=f"h{number}", buyer="a0", **cells))
            rows += [history.row("lines", at, sale=f"h{number}", **cells)] * int(number % 4 == 0)
        for number in np.flatnonzero(moved == at // DAY):
            cells = {"buyer": "a1"} if number % 5 else {"total": 11}
            rows.append(("orders", {"id": f"h{number}", **cells}))
        view = view.apply(history.upserts(rows, at=format_time(at))).committed()
        if at == day(10):  # The first and the latest go, so that neither end of the list stands.
            gone = [f"h{number}" for number in (*range(60), *range(count - 90, count))]
            view = view.apply(Change(remove_rows={"orders": gone}, at=format_time(at))).committed()
            history.rows = {
                key: (table, row)
                for key, (table, row) in history.rows.items()
                if row.get("id", row.get("sale")) not in gone
            }
        served[at] = bits(view, at, ids, features)
        if at in (day(7), day(11)):
            database = Database(history.rows.values(), at, ids)
            assert_as_sql(encoded(view, at, ids, features), database, features)
    compacted, training = view_of(view.compacted()), as_examples(view, ids, day(0))
    for at, expected in served.items():
        assert bits(training, at, ids, features) == expected
        assert bits(view, at - HOUR, ids, features) == bits(compacted, at - HOUR, ids, features)


def test_calendar_is_that_of_sql():
    features, view = every_kind()[:3], empty()
    ends = "1999-12-31", "2000-12-31 23:59", "2020-01-01", "2020-02-29 12:30", "2100-03-01"
    for at in (*map(parse_time, ends), *range(day(0), day(3_000), 97 * DAY + HOUR)):
        assert_as_sql(encoded(view, at, ["a0"], features), Database([], at, ["a0"]), features)


def test_without_times_no_place_reads_a_rows_own_label_and_others_do_read_it():
    history, view = History(0), empty(timed=False)
    rows = [history.row(table, 0, id=each) for table in IDS for each in IDS[table]]
    rows += [history.row("lines", 0) for _ in range(20)]
    rows.append(("accounts", {"id": "a0", "referrer": "a0", "region": "r0"}))
    rows.append(("orders", {"id": "o0", "buyer": "a0", "seller": "a0"}))
    rows += [("fraud", {"account": each, "fraud": 1}) for each in ACCOUNTS[1:]]
    rows = [(table, {k: v for k, v in row.items() if k != "at"}) for table, row in rows]
    view = view.apply(change_of(rows, correct=False)).committed()

    features = []
    for place in Places(view.schema).all:
        where = {"route": place.route, "source": place.source, "pair": place.pair}
        features += [Feature(aggregate="count", **where)] if place.source else []
        for term in TERMS[place.table][:1]:
            features.append(
                Feature(aggregate="sum" if place.source else "value", term=term, **where)
            )
    before = bits(view, 0, features=tuple(features))
    for account, own in zip(ACCOUNTS, before, strict=True):
        label = "fraud", {"account": account, "fraud": int(account == "a0")}
        after = bits(view.apply(change_of([label], correct=False)), 0, features=tuple(features))
        assert [each for each in after if each in before] == [own]


@pytest.mark.parametrize(
    "fields",
    [
        {"aggregate": "age", "route": route("accounts.owner")},
        {"aggregate": "age", "route": route("orders.buyer")},
        {"aggregate": "age", "route": route(("lines.sale", 2))},
        {"aggregate": "count", "source": Source("visits")},
        {"aggregate": "count", "source": Source("lines", (("orders.buyer",),))},
        {"aggregate": "component", "term": Term(column="credit"), "component": 0},
    ],
)
def test_plan_for_other_tables_is_refused(fields):
    view = empty()
    with pytest.raises(FewhopError, match="do not fit the graph"):
        next(encoder((Feature(**fields),)).encode(view, seeds_of(view, ["a0"], 0), Scaling(())))


@pytest.mark.parametrize(
    "fields",
    [
        {"aggregate": "value"},
        {"aggregate": "count"},
        {"aggregate": "sum", "source": source("orders.buyer")},
        {"aggregate": "age", "source": source("orders.buyer")},
        {"aggregate": "distinct", "source": source("orders.buyer")},
        {"aggregate": "component", "term": Term(column="credit")},
        {"aggregate": "count", "source": source("orders.buyer", "orders.seller")},
    ],
)
def test_feature_that_lacks_a_part_never_reaches_a_kernel(fields):
    with pytest.raises(ValueError, match="must have"):
        Feature(**fields)

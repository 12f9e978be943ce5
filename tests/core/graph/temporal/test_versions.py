"""Rows that change and come late, against a plain record of what a server held at each time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.replica.replay import applied, stored_form
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time, now
from support.linked import (
    ACCOUNTS,
    DAY,
    change_of,
    day,
    empty,
    holding,
    identity,
    inputs,
    rows_between,
    schema,
    seeds_of,
    without_rows,
)

HOUR = DAY // 24
ALWAYS_THERE = [("accounts", {"id": each, "at": format_time(day(-9))}) for each in ACCOUNTS]
"""An example reads its own row however late it came, so these come first."""


@st.composite
def partial(draw):
    """An upsert that names only some of a row's cells."""
    table, row = draw(rows_between(0, 6, with_ids=True))
    kept = draw(st.sets(st.sampled_from(sorted(row))))
    return table, {name: row[name] for name in row if name in {"id", "at"} | kept}


ROWS = st.lists(rows_between(0, 6) | partial(), min_size=1, max_size=8)
REMOVALS = st.one_of(
    st.tuples(st.just("accounts"), st.sampled_from(ACCOUNTS)),
    st.tuples(st.sampled_from(["payments", "devices"]), st.sampled_from(["p", "q", "r", "d1"])),
    st.tuples(st.just("logins"), st.integers(0, 99)),
)
STEPS = st.lists(st.one_of(ROWS, ROWS, ROWS, REMOVALS, st.just("compact")), min_size=6, max_size=20)


class Plain:
    """The rows that stand, as a database with no history would have them."""

    def __init__(self):
        self.rows = {identity(*each): each for each in ALWAYS_THERE}

    def change(self, step, at):
        """Make the change here, and return it."""
        if isinstance(step, list):
            for table, row in step:
                key = identity(table, row)
                self.rows[key] = table, self.rows.get(key, (table, {}))[1] | row
            return change_of(step, at=format_time(at))
        table, item = step
        if table == "logins":
            logins = [key for key, (name, _) in self.rows.items() if name == table]
            items = [self.rows.pop(logins[item % len(logins)])[1]] if logins else []
        else:
            column, items = {"accounts": "account", "devices": "device"}.get(table), [item]
            self.rows = {
                key: (name, row)
                for key, (name, row) in self.rows.items()
                if key != step and row.get(column) != item
            }
        return Change(remove_rows={table: items}, at=format_time(at))


def history_of(steps, with_labels=True):
    """Yield the time of each step, the view after it, and the plain record."""
    view, plain = holding(ALWAYS_THERE), Plain()
    for number, step in enumerate(steps):
        at = day(number * 8 / len(steps)) + HOUR
        if step == "compact":
            view = view_of(view.compacted())
        else:
            if isinstance(step, list) and not with_labels:
                step = [each for each in step if each[0] != "fraud"]
            view = view.apply(plain.change(step, at)).committed()
        yield at, view, plain


@settings(max_examples=40)
@given(STEPS, st.sampled_from([0, 128]))
def test_server_reads_the_rows_that_stand(monkeypatch, steps, small):
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", small)
    for at, view, plain in history_of(steps, with_labels=False):
        afresh = holding(list(plain.rows.values()))
        assert inputs(view, at) == inputs(afresh, at)
        assert (view.size, view.newest) == (afresh.size, afresh.newest)


@settings(max_examples=60)
@given(STEPS, st.sampled_from([0, 128]))
def test_examples_read_what_the_server_held_at_their_times(monkeypatch, tmp_path, steps, small):
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", small)
    served = {}
    for at, view, _ in history_of(steps):
        served |= {time: inputs(view, time) for time in (at, at + HOUR)}
    write_snapshot(view.compacted(), "graph", tmp_path / "snapshot")
    snapshot = read_snapshot(tmp_path / "snapshot")
    training = view_of(snapshot.as_arrived(snapshot.examples().seeds))
    assert {time: inputs(training, time) for time in served} == served


@settings(max_examples=40)
@given(ROWS, st.lists(st.lists(partial(), max_size=4) | REMOVALS, min_size=3, max_size=12))
def test_no_upsert_or_removal_moves_an_earlier_answer(monkeypatch, first, steps):
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", 0)
    plain, answers = Plain(), {}
    view = holding(ALWAYS_THERE).apply(plain.change(first, day(0))).committed()
    stored = set(plain.rows)
    for number, step in enumerate(steps):
        at = day(1 + number / 2)
        answers[at - 1] = inputs(view, at - 1)
        if isinstance(step, list):
            step = [each for each in step if identity(*each) in stored]
        view = view.apply(plain.change(step, at)).committed()
        assert {time: inputs(view, time) for time in answers} == answers
    assert {time: inputs(view_of(view.compacted()), time) for time in answers} == answers


@settings(max_examples=40)
@given(st.lists(partial(), min_size=2, max_size=12), st.randoms())
def test_changes_that_come_out_of_order_leave_what_the_right_order_does(rows, random):
    rows = [(table, row | {"id": "a0"}) for table, row in rows]
    times = [day(6 + number) for number in range(len(rows))]
    changes = [change_of([row], at=format_time(at)) for row, at in zip(rows, times, strict=True)]
    ordered = shuffled = holding([("accounts", {"id": "a1", "at": "2020-01-01", "tags": ["new"]})])
    for change, other in zip(changes, random.sample(changes, len(changes)), strict=True):
        ordered, shuffled = ordered.apply(change).committed(), shuffled.apply(other).committed()
    for at in (day(5), *times):
        assert inputs(shuffled, at) == inputs(ordered, at)


def test_hub_whose_rows_come_late_move_and_go_is_read_as_it_stood():
    """The lists are long enough for three levels of the tree over their spans."""
    random, count = np.random.default_rng(0), 5_000
    times = np.sort(random.integers(day(0), day(10), count))
    arrived = (times // DAY + 1) * DAY
    moved = np.where(random.random(count) < 0.3, arrived + random.integers(1, 4, count) * DAY, 0)
    moved[1_000:3_000] = day(9)

    def payment(number, payer):
        return "payments", {"id": f"p{number}", "payer": payer, "at": format_time(times[number])}

    view = holding(ALWAYS_THERE)
    for at in range(day(1), day(15), DAY):
        rows = [payment(number, "a0") for number in np.flatnonzero(arrived == at)]
        rows += [payment(number, "a1") for number in np.flatnonzero(moved == at)]
        view = view.apply(change_of(rows, at=format_time(at))).committed()
    snapshot = view.compacted()
    training = view_of(snapshot.as_arrived(snapshot.examples().seeds))
    for at in (day(3.5), day(8.5), day(9.5)):
        rows = [payment(n, "a1" if 0 < moved[n] <= at else "a0") for n in range(count)]
        served = inputs(holding(ALWAYS_THERE + rows), at)
        assert inputs(view, at) == inputs(view_of(snapshot), at) == served
        held = [rows[number] for number in np.flatnonzero(arrived <= at)]
        assert inputs(training, at) == inputs(holding(ALWAYS_THERE + held), at)


def as_examples(view, ids, at):
    seeds = seeds_of(view, ids, at)
    return view_of(view.compacted().as_arrived(Seeds(seeds.nodes, seeds.times)))


def test_example_reads_its_own_row_though_it_came_late_and_no_other_example_does():
    account = "accounts", {"id": "a0", "at": format_time(day(1)), "limit": 7}
    payment = "payments", {"id": "p", "payer": "a0", "payee": "a1", "at": format_time(day(0))}
    view = holding([payment]).apply(change_of([account], at=format_time(day(3))))
    training = as_examples(view, ["a0", "a1"], day(2))
    assert inputs(training, day(2), ["a0"]) == inputs(view, day(2), ["a0"])
    assert inputs(training, day(2), ["a1"]) == inputs(holding([payment]), day(2), ["a1"])
    assert inputs(training, day(2), ["a1"]) != inputs(view, day(2), ["a1"])


@pytest.mark.parametrize(("seconds", "is_read"), [(2, True), (90, False)])
def test_example_reads_the_event_that_was_stored_just_after_its_decision(seconds, is_read):
    payment = "payments", {"id": "p", "payer": "a0", "at": format_time(day(1))}
    stored_at = format_time(day(1) + seconds * 1_000_000)
    view = holding(ALWAYS_THERE).apply(change_of([payment], at=stored_at))
    expected = inputs(view if is_read else holding(ALWAYS_THERE), day(1), ["a0"])
    assert inputs(as_examples(view, ["a0"], day(1)), day(1), ["a0"]) == expected


@pytest.mark.parametrize(("days_old", "is_read"), [(3, False), (8, True)])
def test_row_with_no_at_arrives_now_unless_it_is_a_backfill(days_old, is_read):
    time = now() - days_old * DAY
    login = "logins", {"account": "a0", "at": format_time(time)}
    view = holding(ALWAYS_THERE).apply(change_of([login], correct=False))
    assert inputs(view, time + HOUR) != inputs(holding(ALWAYS_THERE), time + HOUR)
    expected = inputs(view if is_read else holding(ALWAYS_THERE), time + HOUR)
    assert inputs(as_examples(view, ["a0"], time + HOUR), time + HOUR) == expected


def test_correction_holds_in_every_version():
    def account(**cells):
        return [("accounts", {"id": "a0", **cells})]

    view = holding(account(at="2020-01-01", limit=1, tags=["old"]))
    view = view.apply(change_of(account(limit=2), at=format_time(day(2))))
    view = view.apply(change_of(account(tags=["new"])))
    for at, limit in ((day(1), 1), (day(3), 2)):
        features = view.describe("a0", slice(0, 9), at=at).features
        assert features == {"limit": limit, "tags": ["new"]}


def test_timeline_says_when_each_value_changed():
    view = holding([("accounts", {"id": "a0", "at": "2020-01-01", "limit": 1})])
    view = view.apply(change_of([("accounts", {"id": "a0", "limit": 2})], at="2020-01-03"))
    view = view.apply(Change(remove_rows={"accounts": ["a0"]}, at="2020-01-05"))
    versions = view.describe("a0", slice(0, 9), at=day(3)).versions
    assert [(each.since, each.changed) for each in versions] == [
        ("2020-01-03T00:00:00Z", {"limit": 2}),
        (None, {"at": "2020-01-01T00:00:00Z", "limit": 1}),
    ]
    with pytest.raises(FewhopError, match="has no row"):
        view.describe("a0", slice(0, 9))


def test_label_of_a_removed_row_still_makes_an_example_and_one_taken_away_does_not():
    labels = [
        ("fraud", {"account": each, "at": "2020-01-01", "known": "2020-01-02", "fraud": 1})
        for each in ACCOUNTS[:3]
    ]
    view = holding(ALWAYS_THERE + labels)
    view = view.apply(Change(remove_rows={"accounts": ["a0"], "fraud": ["a1"]}))
    snapshot = view.compacted()
    assert sorted(snapshot.table("accounts").ids(snapshot.examples().rows)) == ["a0", "a2"]


def test_later_change_wins_though_its_server_has_the_slower_clock(monkeypatch):
    view = holding(ALWAYS_THERE)
    for limit, ahead in ((1, 60_000_000), (2, 0)):
        with monkeypatch.context() as patch:
            patch.setattr("fewhop.core.graph.temporal.view.now", lambda by=ahead: now() + by)
            view = view.apply(Change(upsert_rows={"accounts": [{"id": "a0", "limit": limit}]}))
        assert view.describe("a0", slice(0, 0)).features["limit"] == limit


def test_row_from_a_slightly_fast_clock_is_read_and_one_from_the_future_is_refused():
    def login(time, **fields):
        return Change(
            upsert_rows={"logins": [{"account": "a0", "at": format_time(time)}]}, **fields
        )

    assert empty().apply(login(now() + 5_000_000)).describe("a0", slice(0, 1)).degree == 1
    with pytest.raises(FewhopError, match=r'column "at" is .* still to come.*time zone'):
        empty().apply(login(now() + HOUR))
    planned = empty().apply(login(now() + HOUR, at=format_time(now() + HOUR)))
    assert planned.describe("a0", slice(0, 1)).degree == 0


def test_erasure_leaves_no_version_and_no_former_link(tmp_path):
    view = holding([("payments", {"id": "p", "payer": "secret", "at": "2020-01-01"})])
    steps = [
        [("accounts", {"id": "secret", "at": "2020-01-01", "limit": 123.5})],
        [("accounts", {"id": "secret", "limit": 7}), ("payments", {"id": "p", "payer": "a1"})],
        [("logins", {"account": "secret", "at": "2020-01-02"})],
        [("fraud", {"account": "secret", "at": "2020-01-01", "known": "2020-01-02", "fraud": 1})],
    ]
    for number, rows in enumerate(steps):
        view = view.apply(change_of(rows, at=format_time(day(2 + number)))).committed()
    view = view.apply(Change(remove_rows={"accounts": ["secret"]})).committed()
    snapshot = view.erase([view.schema.tables["accounts"].key("secret")]).compacted()
    write_snapshot(snapshot, "graph", tmp_path / "snapshot")
    assert b"secret" not in (tmp_path / "snapshot").read_bytes()
    assert [len(snapshot.history(name)) for name in ("accounts", "logins", "fraud")] == [0, 0, 0]
    assert snapshot.history("payments").links("payer").tolist() == [-1, 0]


def test_keep_drops_the_versions_that_no_allowed_time_can_read():
    view = empty(keep=3 * DAY)
    for number in range(10):
        row = {"id": "p", "payer": "a0", "amount": number, "at": format_time(day(number))}
        view = view.apply(change_of([("payments", row)], at=row["at"])).committed()
    left = view.compacted(forget=True)
    assert left.history("payments").column(0).tolist() == [6, 7, 8, 9]
    assert inputs(view_of(left), day(9)) == inputs(view, day(9))


@settings(max_examples=30)
@given(
    st.floats(-1e30, 1e30).filter(lambda each: each == 0 or abs(each) > 1e-30) | st.just(150000.07)
)
def test_amount_comes_back_with_all_its_digits(amount):
    view = holding([("payments", {"id": "p", "at": "2020-01-01", "amount": amount})])
    view = view.apply(change_of([("payments", {"id": "p", "payer": "a0"})], at="2020-01-02"))
    assert view.describe("p", slice(0, 0), table="payments").features == {"amount": amount}
    assert view.compacted().history("payments").exact(0).tolist() == [amount] * 2


def with_updated():
    stored = schema()
    accounts = stored.tables[0].model_copy(update={"updated": "changed"})
    return without_rows(type(stored)(tables=(accounts, *stored.tables[1:]), task=stored.task))


def account(view, at, **cells):
    """The view after an upsert of a0. Each time is a number of days."""
    cells |= {name: format_time(day(cells[name])) for name in cells.keys() & {"changed"}}
    row = {"id": "a0", "at": format_time(day(0)), **cells}
    return view.apply(change_of([("accounts", row)], at=format_time(day(at)))).committed()


@pytest.mark.parametrize("dated_back_to", [0, 0.5])
def test_own_row_that_came_late_is_read_as_it_was_first_sent(dated_back_to):
    first = account(with_updated(), 1.5, changed=0, limit=1)
    mended = account(first, 30, changed=dated_back_to, limit=900)
    assert inputs(as_examples(mended, ["a0"], day(1)), day(1)) == inputs(first, day(1))


def test_cell_that_is_carried_into_a_later_version_arrives_with_its_own_change():
    held = account(account(with_updated(), 0, changed=0, limit=1), 2, changed=2, tags=["new"])
    final = account(held, 5, changed=1, limit=900)
    assert final.describe("a0", slice(0, 0), at=day(3)).features["limit"] == 900
    assert inputs(as_examples(final, ["a0"], day(3)), day(3)) == inputs(held, day(3))


def test_two_upserts_of_one_time_both_win_over_an_older_one_that_comes_after_them():
    view = account(account(account(account(empty(), 0), 5, limit=5), 5, tags=["new"]), 3, limit=1)
    assert view.describe("a0", slice(0, 0)).features["limit"] == 5


def test_removal_that_happened_before_a_row_was_made_does_not_end_it():
    removal = Change(remove_rows={"accounts": ["a0"]}, at=format_time(day(3)))
    assert account(empty(), 5).apply(removal).size == (1, 0)


def test_first_values_of_an_id_that_links_had_named_hold_from_then_on():
    view = holding([("logins", {"account": "a0", "device": "d1", "at": "2020-01-01"})])
    blocked = view.apply(change_of([("devices", {"id": "d1"})], at=format_time(day(30))))
    assert inputs(blocked, day(2)) == inputs(view, day(2))
    assert inputs(blocked, day(30)) != inputs(view, day(30))


def test_removal_of_a_row_keeps_a_label_that_was_to_replace_the_first():
    view = holding(ALWAYS_THERE)
    for fraud in (0, 1):
        label = {"account": "a0", "at": "2020-01-01", "known": "2020-01-15", "fraud": fraud}
        view = view.apply(change_of([("fraud", label)], at=format_time(day(1 + fraud))))
    removal = Change(remove_rows={"accounts": ["a0"]}, at=format_time(day(4)))
    examples = view.apply(removal).compacted().examples()
    assert [examples.classes[code] for code in examples.codes] == ["1"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"remove_rows": {"fraud": [{"account": "a0", "at": "2020-01-01"}]}}, "as null"),
        ({"upsert_rows": {"devices": [{"id": "d", "fewhop:until": "2020-01-01"}]}}, "own"),
    ],
)
def test_change_that_would_do_other_than_it_seems_to_is_refused(change, problem):
    with pytest.raises(FewhopError, match=problem):
        empty().apply(Change(**change))


def test_change_to_a_row_past_its_keep_replays_alike_where_that_row_was_dropped():
    rows = [
        ("payments", {"id": f"p{n}", "payer": "a0", "at": format_time(day(n))}) for n in range(20)
    ]
    lagging = holding(rows, keep=5 * DAY)
    change = Change(upsert_rows={"payments": [{"id": "p0", "amount": 9}]})
    body = stored_form(lagging.received(lagging.cleaned(change)))
    for view in (lagging, view_of(lagging.compacted(forget=True))):
        view = applied(view, body, "a change")
        assert view.row_of(view.node("p0", "payments")).cells() == {
            "id": "p0",
            "payer": "a0",
            "payee": None,
            "at": "2020-01-01T00:00:00Z",
            "amount": 9,
        }

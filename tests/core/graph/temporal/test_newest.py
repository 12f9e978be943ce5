"""The newest row, and the history that a compaction keeps, follow the rows that stand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.inference.row_warnings import about_time
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import format_time, parse_time
from support.linked import DAY, change_of, day, empty, holding

ALWAYS = -(2**62)
KEEP = 400 * DAY
BACKFILL = [
    ("logins", {"account": f"a{number % 5}", "at": format_time(day(number))})
    for number in range(300)
]
"""Of 2020, and all within `KEEP` of its last row."""


def payment(at, payment_id="p"):
    return "payments", {"id": payment_id, "payer": "a0", "at": at}


def written(view, *changes):
    for change in changes:
        view = view.apply(change).committed()
    return view


def compacted(view):
    return view_of(view.compacted(forget=True))


@pytest.mark.parametrize("year", [2021, 2024, 2205, 9999])
@pytest.mark.parametrize("mending", ["corrected", "removed", "left"])
@pytest.mark.parametrize("compacts_first", [False, True])
def test_one_mistyped_year_deletes_no_history(year, mending, compacts_first):
    view = written(holding(BACKFILL, KEEP), change_of([payment(f"{year}-10-01")]))
    if compacts_first:
        view = compacted(view)
    if mending == "corrected":
        view = written(view, change_of([payment("2020-10-01")]))
    elif mending == "removed":
        view = written(view, Change(remove_rows={"payments": ["p"]}))
    tables = compacted(view).storage
    assert (tables.rows, tables.schema.forgotten) == (len(BACKFILL) + (mending != "removed"), None)


def test_any_number_of_rows_ahead_of_the_clock_delete_no_history():
    future = [payment("2205-10-01", f"p{number}") for number in range(400)]
    assert compacted(holding(BACKFILL + future, KEEP)).storage.rows == 700


def logins(days):
    return [("logins", {"account": "a0", "at": format_time(day(number))}) for number in days]


def counted_from(days, keep):
    """The day from which a compaction of logins counts `keep` days back, if it drops any.

    The days count from 2000, so that all of them are past.
    """
    view = holding(logins(number - 7305 for number in days), int(keep * DAY))
    forgotten = compacted(view).storage.schema.forgotten
    return None if forgotten is None else (forgotten - day(-7305)) / DAY


YEAR = [number / 4 for number in range(4 * 365 + 1)]


@pytest.mark.parametrize(
    "mistyped",
    [
        pytest.param([3650] * 200, id="an eighth on one day"),
        pytest.param([3650] * 5_000, id="most on one day"),
        pytest.param([3650 + number for number in YEAR] * 2, id="most throughout a year"),
        pytest.param([1800, *[3650] * 5_000], id="most, and a stray between"),
        pytest.param(range(1000, 7000, 30), id="an eighth scattered over years"),
    ],
)
def test_many_mistyped_years_delete_no_history(mistyped):
    assert counted_from([*YEAR, *mistyped], keep=400) is None


@pytest.mark.parametrize("keep", [0.5, 7, 30])
def test_short_keep_counts_from_before_the_mistyped_years(keep):
    assert counted_from([*YEAR, 1800, *[3650] * 200], keep) == 365


WEEKDAYS = [number for number in range(5 * 365) if number % 7 < 5]
FEEDS = {
    "dates": range(5 * 365),
    "dates of weekdays": WEEKDAYS,
    "office hours": [number + hour / 8 for number in WEEKDAYS for hour in (3, 4, 5)],
    "a batch each month": [30 * month + step / 64 for month in range(60) for step in range(9)],
    "dates with a long holiday each year": [n for n in range(5 * 365) if not 200 < n % 365 < 222],
    "dates, and then a batch each month": [*range(365), *list(range(365, 1825, 30)) * 9],
}


@pytest.mark.parametrize("keep", [0.5, 7, 90])
@pytest.mark.parametrize("feed", FEEDS)
def test_keep_of_an_ordinary_feed_counts_from_its_newest_row(feed, keep):
    assert counted_from(FEEDS[feed], keep) == max(FEEDS[feed])


@pytest.mark.parametrize(("step", "most_kept"), [(1, 8), (30, 2)])
def test_rows_do_not_pile_up_when_each_change_is_compacted(step, most_kept):
    view = empty(7 * DAY)
    for number in range(0, 30 * step, step):
        view = compacted(written(view, change_of(logins([number]))))
        assert view.storage.rows <= most_kept


def test_feed_that_resumes_after_a_pause_has_its_old_rows_dropped_once_it_has_run_for_keep():
    assert counted_from([*range(300), *range(1000, 1400)], keep=400) is None
    assert counted_from([*range(300), *range(1000, 1401)], keep=400) == 1400


def test_feed_that_resumes_thinly_has_its_old_rows_dropped_once_it_outnumbers_them():
    assert counted_from([*range(300), *range(1000, 2500, 5)], keep=400) is None
    assert counted_from([*range(300), *range(1000, 2505, 5)], keep=400) == 2500


def test_history_that_was_dropped_for_rows_since_removed_can_be_sent_again():
    later = [payment(format_time(day(1000 + number)), f"p{number}") for number in range(401)]
    view = compacted(holding(BACKFILL + later, KEEP))
    removal = Change(remove_rows={"payments": [row["id"] for _, row in later]})
    tables = compacted(written(view, removal, change_of(BACKFILL))).storage
    assert (tables.rows, tables.schema.forgotten) == (len(BACKFILL), day(1400))


def test_row_in_the_future_does_not_hide_a_feed_that_has_stopped():
    view = written(holding(BACKFILL), change_of([payment("9999-12-31")]))
    for each in (view, compacted(view)):
        assert each.newest == day(299)
        (warning,) = about_time(each, day(399), unit=DAY)
        assert "100d older than at" in warning


IDS = st.sampled_from("pqrst")
STEPS = st.one_of(
    st.tuples(IDS, st.integers(0, 5) | st.just(100_000)),  # the last is in the year 2293
    st.tuples(IDS, st.none()),
    st.just("compact"),
)


@settings(max_examples=60)
@given(st.lists(STEPS, max_size=20))
def test_newest_is_the_latest_row_that_stands_by_now(monkeypatch, tmp_path, steps):
    monkeypatch.setattr("fewhop.core.graph.temporal.tables._SMALL", 0)
    label = {"account": "a0", "at": "2021-01-01", "known": "2021-01-02", "fraud": 1}
    view, days = written(empty(), change_of([("fraud", label), ("devices", {"id": "d"})])), {}
    for step in steps:
        if step == "compact":
            view = compacted(view)
        elif step[1] is None:
            view = written(view, Change(remove_rows={"payments": [step[0]]}))
            days.pop(step[0], None)
        else:
            view = written(view, change_of([payment(format_time(day(step[1])), step[0])]))
            days[step[0]] = step[1]
        past = [day(number) for number in days.values() if number < 100_000]
        assert view.storage.newest == max(past, default=ALWAYS)
    write_snapshot(view.compacted(), "0" * 32, tmp_path / "graph.snapshot")
    assert read_snapshot(tmp_path / "graph.snapshot").storage.newest == view.storage.newest


def test_question_about_the_future_counts_the_rows_that_are_dated_by_then():
    view = holding([*BACKFILL, payment("2205-10-01")])
    assert not list(about_time(view, parse_time("2205-10-02"), unit=7 * DAY))

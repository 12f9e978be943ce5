import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.schema.times import format_time, parse_duration, parse_time

SECOND = 10**6
DAY = 86_400 * SECOND
MOMENT = 1_756_720_800 * SECOND


@pytest.mark.parametrize(
    "written",
    [
        *("2025-09-01 10:00:00", "2025-09-01T10:00Z", "2025-09-01T12:00:00+02:00"),
        *("2025-09-01 10:00:00.000 UTC", "2025-09-01 05:00:00-0500", "1 Sep 2025 10:00"),
        *("Mon, 01 Sep 2025 10:00:00 GMT", "Sep 1, 2025 10:00 AM", "01.09.2025 10:00"),
        *(1_756_720_800, 1_756_720_800.0, "1756720800", "1756720800000", 1_756_720_800 * 10**9),
    ],
)
def test_spellings_of_one_moment_read_alike(written):
    assert parse_time(written) == MOMENT


def test_date_alone_is_its_midnight_and_fractions_are_kept():
    assert parse_time("2025-09-01") == parse_time(20250901) == MOMENT - 10 * 3_600 * SECOND
    assert parse_time("1 Sep 2025 10:00:00.25") == parse_time(1_756_720_800.25) == MOMENT + 250_000


@pytest.mark.parametrize(
    "written",
    [
        "01/02/2025",
        "2025-09-01 10:00 EST",
        "2025-13-01",
        2025,
        743,
        45_901.5,
        True,
        "",
        [],
        1e30,
        float("inf"),
    ],
)
def test_what_is_no_time_or_has_two_readings_is_refused(written):
    with pytest.raises(ValueError, match="must be a time"):
        parse_time(written)


@given(st.integers(-700_000 * DAY, 2_900_000 * DAY))
def test_formatted_time_reads_back_exactly(moment):
    assert parse_time(format_time(moment)) == moment


def test_lengths_of_time_need_a_unit_that_means_one_thing():
    assert [parse_duration(each) for each in ("30d", "1.5 days", "90m", "0s", 0)] == [
        30 * DAY,
        DAY * 3 // 2,
        5_400 * SECOND,
        0,
        0,
    ]
    for wrong in (30, "30", "3M", "1 month", "5ms", "-1d"):
        with pytest.raises(ValueError, match="length of time"):
            parse_duration(wrong)

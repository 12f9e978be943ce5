"""What a message says of a row. The encodings are those that Debezium's manual gives."""

import json
from base64 import b64encode
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.follow.kafka.messages import Decoder
from support.kafka import SCHEMA, envelope

EPOCH = datetime(1970, 1, 1)
MS = 1_750_000_000_000
UNAVAILABLE = "__debezium_unavailable_value"


def decode(value, table="accounts", key=None):
    value, key = (
        each if each is None or isinstance(each, bytes) else json.dumps(each).encode()
        for each in (value, key)
    )
    return Decoder(SCHEMA, table).decode(key, value)


def named(name, kind="int64", **more):
    return {"type": kind, "name": name, **more}


def decimal(scale):
    return named("org.apache.kafka.connect.data.Decimal", "bytes", parameters={"scale": str(scale)})


def base64(number):
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=None)


@pytest.mark.parametrize(
    ("kind", "sent", "meant"),
    [
        (named("io.debezium.time.Date"), 17_702, "2018-06-20"),
        (named("org.apache.kafka.connect.data.Date"), -1, "1969-12-31"),
        (named("io.debezium.time.Date"), 2**31 - 1, None),
        (named("io.debezium.time.Timestamp"), 1_000, "1970-01-01T00:00:01Z"),
        (named("io.debezium.time.MicroTimestamp"), 1529507596945104, "2018-06-20T15:13:16.945104Z"),
        (named("io.debezium.time.NanoTimestamp"), 10**18 + 1_999, "2001-09-09T01:46:40.000001Z"),
        (named("io.debezium.time.MicroTimestamp"), 9223372036825200000, None),
        (named("io.debezium.time.ZonedTimestamp", "string"), "-infinity", None),
        (named("io.debezium.time.IsoDate", "string"), "2018-06-20Z", "2018-06-20"),
        (named("io.debezium.time.Time"), 3_723_000, "01:02:03"),
        (named("io.debezium.time.MicroTime"), 3_720_250_000, "01:02:00.25"),
        (named("io.debezium.time.MicroDuration"), 90_500_000, 90.5),
        (decimal(2), "MDk=", 123.45),
        (decimal(2), base64(-5), -0.05),
        (decimal(0), base64(10**25 + 1), 10**25 + 1),
        (decimal(-2), base64(7), 700),
        (decimal(2), 1.5, 1.5),
        (named("io.debezium.data.VariableScaleDecimal"), {"scale": 1, "value": "Dw=="}, 1.5),
        ({"type": "array", "items": decimal(1)}, ["Dw==", None], [1.5, None]),
        ({"type": "struct", "fields": [{"field": "x"} | decimal(1)]}, {"x": "Dw=="}, {"x": 1.5}),
        ({"type": "bytes"}, "aGk=", "hi"),
        ({"type": "bytes"}, "/wA=", "ff00"),
        ({"type": "bytes"}, b64encode(b"\xff" * 16).decode(), "ffffffff-" + "ffff-" * 3 + "f" * 12),
        ({"type": "int64"}, 17_702, 17_702),
    ],
)
def test_schema_says_how_each_cell_is_read(kind, sent, meant):
    message = envelope("c", after={"id": 1, "born": sent}, ms=MS, types={"born": kind})
    assert decode(message) == ("c", None, {"id": 1, "born": meant}, MS * 1_000, None)
    row = {"schema": message["schema"]["fields"][1], "payload": {"id": 1, "born": sent}}
    assert decode(row).after == {"id": 1, "born": meant}


def test_schema_that_changes_within_a_topic_is_read_anew():
    decoder, amounts = Decoder(SCHEMA, "accounts"), []
    for scale in (1, 1, 2):
        message = envelope("c", after={"limit": "Dw=="}, ms=MS, types={"limit": decimal(scale)})
        amounts.append(decoder.decode(None, json.dumps(message).encode()).after["limit"])
    assert amounts == [1.5, 1.5, 0.15]


def counts_of(time):
    """Each way in which Debezium may write a time."""
    microseconds = (time - EPOCH) // timedelta(microseconds=1)
    yield from (microseconds, microseconds * 1_000)
    yield from (
        microseconds // unit for unit in (1_000, 86_400 * 10**6) if microseconds % unit == 0
    )


@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2199, 1, 1))
    | st.dates(date(1800, 1, 1), date(2199, 1, 1)).map(lambda day: moment(str(day)))
    | st.dates(date(1969, 9, 1), date(1970, 5, 1)).map(lambda day: moment(str(day)))
    | st.sampled_from([datetime(9999, 12, 31), datetime(2999, 12, 31), datetime(1, 1, 1)])
)
def test_date_with_no_schema_is_read_rightly_or_refused(time):
    for count in counts_of(time):
        decoded = decode(envelope("c", after={"id": 1, "born": count}, ms=MS))
        if decoded.problem:
            assert "schemas.enable=true" in decoded.problem
            assert decoded.after["born"] == count
        else:
            assert moment(decoded.after["born"]) == time


def test_nearly_every_birthday_with_no_schema_is_read():
    days = [EPOCH + timedelta(days) for days in range(-20_000, 20_000, 7)]
    counts = [count for day in days for count in counts_of(day)]
    refused = [n for n in counts if decode(envelope("c", after={"born": n}, ms=MS)).problem]
    assert len(refused) < 0.005 * len(counts)


def test_count_with_two_readings_is_refused_with_both():
    problem = decode(envelope("c", after={"born": 20 * 86_400 * 10**6}, ms=MS)).problem
    assert "1970-01-21T00:00:00Z or 2024-10-04T00:00:00Z" in problem


def test_with_no_schema_only_the_columns_of_times_and_numbers_are_converted():
    sent = {"id": 20_000, "AT": 20_000, "born": 20251231, "limit": {"scale": 1, "value": "Dw=="}}
    meant = {"id": 20_000, "AT": "2024-10-04", "born": "2025-12-31T00:00:00Z", "limit": 1.5}
    assert decode(envelope("r", after=sent, ms=MS)).after == meant
    assert decode(sent).after == sent  # A plain row is read as one that comes over HTTP is.
    assert decode(sent | {"__deleted": "false"}).after == meant


def test_decimal_whose_scale_is_unknown_is_refused():
    assert "base64" in decode(envelope("c", after={"limit": "MDk="}, ms=MS)).problem
    for text in ("1234", "12.5", "NaN"):
        assert decode(envelope("c", after={"limit": text}, ms=MS)).problem is None


@pytest.mark.parametrize(
    "mark",
    [
        UNAVAILABLE,
        [UNAVAILABLE],
        list(UNAVAILABLE.encode()),
        b64encode(UNAVAILABLE.encode()).decode(),
    ],
)
def test_large_value_that_an_update_left_alone_is_kept(mark):
    assert decode(envelope("u", after={"id": 1, "bio": mark}, ms=MS)).after == {"id": 1}
    update = envelope("u", {"way": "long", "n": 1}, {"way": mark, "n": 2}, ms=MS)
    assert decode(update, "logins").after == {"way": "long", "n": 2}


def test_delete_is_known_by_its_id_whatever_stands_in_the_other_cells():
    before = {"id": 7, "born": 86_400 * 10**6, "limit": "AA=="}
    assert decode(envelope("d", before, ms=MS)) == ("d", {"id": 7}, None, MS * 1_000, None)
    assert decode(before | {"__deleted": "true"})[:3] == ("d", {"id": 7}, None)


@pytest.mark.parametrize(
    ("key", "row_id"),
    [
        (b"a7", "a7"),
        (b"007", "007"),
        (b"1e5", "1e5"),
        (b'"a7"', "a7"),
        ({"id": 7}, 7),
        ({"schema": {"type": "int32"}, "payload": 7}, 7),
        ({"schema": {"fields": [{"field": "id"} | decimal(0)]}, "payload": {"id": "Dw=="}}, 15),
    ],
)
def test_tombstone_removes_the_row_that_its_key_names(key, row_id):
    assert decode(None, key=key) == ("d", {"id": row_id}, None, None, None)


def test_time_is_that_of_the_commit_to_the_finest_unit_given():
    message = envelope("c", after={"id": 1}, ms=MS)
    message["source"]["ts_us"] = MS * 1_000 + 7
    assert decode(message).at == MS * 1_000 + 7
    assert decode(envelope("r", after={"id": 1}, ms=0) | {"ts_ms": MS}).at == MS * 1_000


def test_row_with_columns_named_as_an_envelopes_stays_a_row():
    row = {"id": 1, "op": "d", "before": 3, "after": None, "source": "web", "payload": "x"}
    assert decode(row).after == row


@pytest.mark.parametrize(
    ("value", "key", "table", "reason"),
    [
        (b"id,at\n1,2", None, "accounts", "not JSON"),
        (b"\0\0\0\0\x01\xff", None, "accounts", "Avro"),
        (b"[" * 100_000, None, "accounts", "not JSON"),
        ([{"id": 1}], None, "accounts", "must be a JSON object"),
        (envelope("x", after={}, ms=MS), None, "accounts", "op must be"),
        (envelope("c", after='{"id": 1}', ms=MS), None, "accounts", "after must be an object"),
        (envelope("d", ms=MS), None, "accounts", "REPLICA IDENTITY FULL"),
        ({"schema": 3, "payload": {"id": 1}}, None, "accounts", "schema is not"),
        (None, None, "accounts", "neither"),
        (None, b"\0\0\0\7", "accounts", "binary"),
        (None, b"a7", "logins", "logins has none"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_message_that_cannot_be_read_keeps_its_text_and_says_why(value, key, table, reason):
    decoded = decode(value, table, key)
    assert reason in decoded.problem
    if isinstance(value, dict | list):
        assert json.loads(decoded.after["message"]) == value


def test_update_of_a_log_that_lacks_the_old_row_is_not_taken_for_an_insert():
    decoded = decode(envelope("u", after={"way": "web"}, ms=MS), "logins")
    assert (decoded.after, "REPLICA IDENTITY FULL" in decoded.problem) == ({"way": "web"}, True)


_WORDS = (
    "op before after source schema payload fields field type name items parameters scale value id "
    "at born limit ts_ms __deleted c u d t bytes array struct io.debezium.time.Date"
)
_NAMES = st.sampled_from(_WORDS.split())
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=5),
)


@given(_JSON, _JSON, _JSON, st.sampled_from("cud"))
def test_no_json_makes_the_decoder_raise(key, value, other, op):
    row = {"id": value, "born": value, "limit": {"scale": value, "value": other}, "at": other}
    types = {"id": decimal(1), "born": named("io.debezium.time.Date"), "at": {"type": "bytes"}}
    for message in (
        value,
        None,
        {"schema": other, "payload": row},
        envelope(op, row, row, ms=MS),
        envelope(op, row, row, ms=MS, types=types),
    ):
        decoded = decode(message, key=key)
        assert decoded.problem or decoded.operation in "crudtm"

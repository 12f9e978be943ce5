"""Reads the cells of a message that has Kafka Connect's schema, which says how each is encoded.

Each comes out as training would read the same column from the database itself.
"""

from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

from fewhop.core.errors import quoted
from fewhop.core.schema.times import DAY, FIRST_TIME, LAST_TIME, SECOND, format_time

Convert: TypeAlias = Callable[[Any], Any]
"""Turns a cell that is not null into what a change would have. Raises ValueError."""

_MAX_SCALE = 16_383
"""A PostgreSQL number has at most this many decimals."""
_CONNECT = "org.apache.kafka.connect.data."
_DEBEZIUM_TIME = "io.debezium.time."
_INFINITIES = "infinity", "-infinity"


def converters(row_schema: Mapping[str, Any]) -> dict[str, Convert]:
    """Return a converter for each column of a struct whose JSON is not its value already."""
    found = {field["field"]: _converter(field) for field in row_schema["fields"]}
    return {name: convert for name, convert in found.items() if convert}


def date_of(days: Any) -> str | None:
    """Return the date that is this many days after 1970 began."""
    time = _time_of(DAY * 1_000, days)
    return time and time[: len("2024-12-31")]


def variable_decimal(cell: Any) -> int | float:
    """Read a decimal that has a scale of its own, as a NUMERIC with no declared one does."""
    if not is_variable_decimal(cell):
        raise ValueError(f"must have a scale and a value, not {quoted(cell)}")
    return _decimal(cell["scale"], cell["value"])


def is_variable_decimal(cell: Any) -> bool:
    """Say whether a cell has the shape that `variable_decimal` reads."""
    return isinstance(cell, dict) and cell.keys() == {"scale", "value"}


def _converter(field: Mapping[str, Any]) -> Convert | None:
    name = field.get("name")
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name == f"{_CONNECT}Decimal":
        return partial(_decimal, int(field["parameters"]["scale"]))
    if field["type"] == "bytes":
        return _spelt_bytes
    if field["type"] == "array" and (convert := _converter(field["items"])):
        return partial(_each_item, convert)
    if field["type"] == "struct" and (within := converters(field)):
        return partial(_each_field, within)
    return None


def _each_item(convert: Convert, cell: Any) -> list[Any]:
    if not isinstance(cell, list):
        raise ValueError(f"must be a list, not {quoted(cell)}")
    return [None if item is None else convert(item) for item in cell]


def _each_field(within: Mapping[str, Convert], cell: Any) -> dict[str, Any]:
    if not isinstance(cell, dict):
        raise ValueError(f"must be an object, not {quoted(cell)}")
    present = (name for name in within if cell.get(name) is not None)
    return cell | {name: within[name](cell[name]) for name in present}


def _microseconds(nanoseconds_each: int, count: Any) -> int:
    if type(count) is not int:
        raise ValueError(f"must be a whole number, as its schema says, not {quoted(count)}")
    return count * nanoseconds_each // 1_000


def _time_of(nanoseconds_each: int, count: Any) -> str | None:
    """Debezium writes `infinity` as a count beyond the year 9999. It says that there is no time."""
    time = _microseconds(nanoseconds_each, count)
    return format_time(time) if FIRST_TIME <= time <= LAST_TIME else None


def _clock_of(nanoseconds_each: int, count: Any) -> str:
    seconds, fraction = divmod(_microseconds(nanoseconds_each, count), SECOND)
    clock = f"{seconds // 3_600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0") if fraction else clock


def _seconds_of(nanoseconds_each: int, count: Any) -> float:
    return _microseconds(nanoseconds_each, count) / SECOND


def _finite(cell: Any) -> Any:
    return None if cell in _INFINITIES else cell


def _without_zone(cell: Any) -> Any:
    """Debezium puts a Z after a date or a time of day, though neither has a zone."""
    return _finite(cell.removesuffix("Z")) if isinstance(cell, str) else cell


def _decimal(scale: Any, cell: Any) -> int | float:
    """Read the base64 of a big-endian integer, whose last `scale` digits are decimals."""
    if isinstance(cell, int | float):  # as with the converter's decimal.format=NUMERIC
        return cell
    if type(scale) is not int or abs(scale) > _MAX_SCALE:
        raise ValueError(f"has a decimal whose scale is {quoted(scale)}")
    digits: int = int.from_bytes(_bytes_of(cell), signed=True) * 10 ** max(-scale, 0)
    divisor: int = 10 ** max(scale, 0)
    try:
        number = digits / divisor
    except OverflowError:
        raise ValueError("has a decimal that is too large") from None
    return number if digits % divisor else digits // divisor  # A whole one may be a long id.


def _spelt_bytes(cell: Any) -> str | bool:
    """Spell bytes as those of a file are: as text, a boolean, a UUID or hexadecimal digits."""
    raw = _bytes_of(cell)
    with suppress(UnicodeDecodeError):
        if "".join((text := raw.decode()).split()).isprintable():
            return text
    if raw in (b"\0", b"\1"):
        return raw == b"\1"
    return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()


def _bytes_of(cell: Any) -> bytes:
    try:
        return b64decode(cell, validate=True)
    except (ValueError, TypeError):
        raise ValueError(f"must be base64, as its schema says, not {quoted(cell)}") from None


_BY_NAME: dict[str, Convert] = {
    f"{_CONNECT}Date": date_of,
    f"{_CONNECT}Time": partial(_clock_of, 1_000_000),
    f"{_CONNECT}Timestamp": partial(_time_of, 1_000_000),
    f"{_DEBEZIUM_TIME}Date": date_of,
    f"{_DEBEZIUM_TIME}Time": partial(_clock_of, 1_000_000),
    f"{_DEBEZIUM_TIME}MicroTime": partial(_clock_of, 1_000),
    f"{_DEBEZIUM_TIME}NanoTime": partial(_clock_of, 1),
    f"{_DEBEZIUM_TIME}Timestamp": partial(_time_of, 1_000_000),
    f"{_DEBEZIUM_TIME}MicroTimestamp": partial(_time_of, 1_000),
    f"{_DEBEZIUM_TIME}NanoTimestamp": partial(_time_of, 1),
    f"{_DEBEZIUM_TIME}MicroDuration": partial(_seconds_of, 1_000),
    f"{_DEBEZIUM_TIME}NanoDuration": partial(_seconds_of, 1),
    f"{_DEBEZIUM_TIME}ZonedTimestamp": _finite,
    f"{_DEBEZIUM_TIME}IsoTimestamp": _finite,
    f"{_DEBEZIUM_TIME}IsoDate": _without_zone,
    f"{_DEBEZIUM_TIME}IsoTime": _without_zone,
    "io.debezium.data.VariableScaleDecimal": variable_decimal,
}

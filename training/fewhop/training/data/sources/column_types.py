"""The type that a source gives to a column, and the SQL that reads such a column's cells."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Family: TypeAlias = Literal[
    "untyped", "text", "integer", "float", "double", "decimal", "time", "nested", "other"
]
_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("varchar", "enum"), "text"),
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint", "hugeint"), "integer"),
    **dict.fromkeys(("utinyint", "usmallint", "uinteger", "ubigint", "uhugeint"), "integer"),
    **dict.fromkeys(("date", "timestamp", "timestamp with time zone"), "time"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms", "timestamp_ns"), "time"),
    **dict.fromkeys(("list", "array", "map"), "nested"),
    "float": "float",
    "double": "double",
    "decimal": "decimal",
}
_WHOLE_FLOATS = {"float": (2**24, 8), "double": (2**53, 16)}
"""The size from which each cannot hold every whole number, and the decimals that write it out."""
_DOUBLE_DIGITS = 15


@dataclass(frozen=True)
class ColumnType:
    """A column of a text file is "untyped". Only there are numbers guessed from their spelling."""

    family: Family
    sql: str = "VARCHAR"
    scale: int = 0
    """How many decimals a DECIMAL has."""

    @classmethod
    def of(cls, kind: Any) -> "ColumnType":
        """Return the type in which a column of DuckDB's type `kind` is kept."""
        if str(kind) == "JSON" or kind.id == "null":
            return UNTYPED
        if kind.id == "interval":  # It is kept as its seconds.
            return cls("double", "DOUBLE")
        family = _FAMILIES.get(kind.id, "other")
        if family == "text":
            return TEXT
        return cls(family, str(kind), dict(kind.children)["scale"] if family == "decimal" else 0)

    @property
    def is_text(self) -> bool:
        """Whether the cells are kept as text."""
        return self.family in ("untyped", "text")

    @property
    def is_number(self) -> bool:
        return self.family in ("integer", "float", "double", "decimal")

    @property
    def whole_limit(self) -> float:
        """The size from which a number of this type may have lost digits."""
        return _WHOLE_FLOATS[self.family][0] if self.family in _WHOLE_FLOATS else math.inf

    def as_text(self, cell: str) -> str:
        """Return the SQL for a cell as text. A whole number has no fraction, whatever its type."""
        if self.is_text:
            return cell
        if self.family == "nested":
            return f"to_json({cell})::VARCHAR"
        if self.scale:
            return f"rtrim(rtrim({cell}::VARCHAR, '0'), '.')"
        if self.family not in _WHOLE_FLOATS:
            return f"{cell}::VARCHAR"
        # pandas makes floats of whole numbers, ids among them, in a column that has a gap. One that
        # may have lost digits gets an exponent, by which it is refused as an id.
        limit, decimals = _WHOLE_FLOATS[self.family]
        return (
            f"CASE WHEN abs({cell}) >= 1e16 OR {cell} <> trunc({cell}) THEN {cell}::VARCHAR "
            f"WHEN abs({cell}) < {limit} THEN {cell}::BIGINT::VARCHAR "
            f"ELSE printf('%.{decimals}e', {cell}) END"
        )

    def as_double(self, cell: str) -> str:
        """Return the SQL for a number as the double that is nearest to its shortest decimal."""
        by_text = f"{cell}::VARCHAR::DOUBLE"
        if self.family == "float":
            return f"if(abs({cell}) < 1e7 AND {cell} = trunc({cell}), {cell}::DOUBLE, {by_text})"
        if self.family == "decimal":  # With more digits, DuckDB's own cast rounds twice.
            limit = f"1e{_DOUBLE_DIGITS - self.scale}"
            return f"if(abs({cell}::DOUBLE) < {limit}, {cell}::DOUBLE, {by_text})"
        return f"{cell}::DOUBLE"

    def as_microseconds(self, cell: str) -> str:
        """Return the SQL for a date or a timestamp as microseconds since 1970."""
        return f"epoch_ns({cell}) // 1000" if self.sql == "TIMESTAMP_NS" else f"epoch_us({cell})"


UNTYPED, TEXT = ColumnType("untyped"), ColumnType("text")

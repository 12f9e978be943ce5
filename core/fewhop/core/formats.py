"""Format numbers, and how what an older fewhop stored becomes what this one reads."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from fewhop.core.errors import FewhopError, explained
from fewhop.core.files import damaged, read_bytes, sha256

Migration: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]
"""Such a function makes the fields of the next format from those of one format."""


class Record(BaseModel):
    """A JSON document that is stored with its format number and a checksum of its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    MIGRATIONS: ClassVar[tuple[Migration, ...]] = ()
    """These lead on from format 1. To change a released format, add one to raise its number."""

    def dump(self) -> bytes:
        """Return the document as it is stored."""
        fields = self.model_dump(mode="json")
        stored = {"format": len(self.MIGRATIONS) + 1, **fields, "checksum": _checksum(fields)}
        return json.dumps(stored, indent=1).encode() + b"\n"

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        """Read a stored document of this format or an earlier one. `source` names it in errors."""
        try:
            fields = json.loads(content)
            number = fields.pop("format")
            check_format(number, len(cls.MIGRATIONS) + 1, source)
            if fields.pop("checksum") != _checksum(fields):
                raise damaged(source, "its content does not match its checksum")
            return cls.model_validate(migrated(fields, number, cls.MIGRATIONS, source))
        except ValidationError as error:
            if all(each["type"] == "extra_forbidden" for each in error.errors()):
                raise newer(f"{source} has a field", f"({explained(error)})") from error
            raise damaged(source, explained(error)) from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(source, "it is not the JSON that was written") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the document in a file."""
        return cls.parse(read_bytes(path), path)


def migrated(fields: Any, number: int, migrations: Sequence[Migration], source: object) -> Any:
    """Return fields that were stored in the format `number` as the latest format has them."""
    check_format(number, len(migrations) + 1, source)
    for migration in migrations[number - 1 :]:
        fields = migration(fields)
    return fields


def check_format(number: int, known: int, source: object) -> None:
    """Raise if the format `number` is later than the latest that is `known`."""
    if number > known:
        raise newer(f"{source} has format {number},", f"(up to {known})")


def newer(what: str, detail: str) -> FewhopError:
    """Return the error for something that a later fewhop stored."""
    message = f"{what} which is newer than this fewhop reads {detail}. Upgrade fewhop."
    return FewhopError(message, "newer_format")


def _checksum(fields: object) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode())

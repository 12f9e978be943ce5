"""A column's categories, or a graph's classes."""

import re
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any, TypeVar, overload

from xxhash import xxh3_64_hexdigest

T = TypeVar("T", bound=Hashable)
_MAX_RECENT = 256
_ALIAS = re.compile(r"hash:[0-9a-f]{16}")


def alias(value: str) -> str:
    """Return what a release has for a value that it must not name. Releases depend on this."""
    return f"hash:{xxh3_64_hexdigest(value.encode(errors='surrogatepass'))}"


def is_alias(name: str) -> bool:
    """Say whether `name` has the form that `alias` gives."""
    return _ALIAS.fullmatch(name) is not None


class Vocabulary(Sequence[T]):
    """Distinct values, whose positions are their codes. It never changes, and equals a tuple.

    An extension shares all but the last few values with what it extends, so a write that adds one
    does not pay for the rest.
    """

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._shared = tuple(values)
        self._recent: tuple[T, ...] = ()
        self._shared_aliases: dict[str, int] = {}
        """It is filled when it is first needed, for all that share the values."""

    @cached_property
    def codes(self) -> Mapping[T, int]:
        """The position of each value."""
        recent = dict(zip(self._recent, count(len(self._shared))))
        return ChainMap(recent, self._shared_codes) if recent else self._shared_codes

    def extended(self, new: Iterable[T]) -> "Vocabulary[T]":
        """Return a vocabulary that has `new` values after these."""
        base = self._merged if len(self._recent) > _MAX_RECENT else self
        grown = Vocabulary(base._shared)
        grown._shared_codes, grown._recent = base._shared_codes, (*base._recent, *new)
        grown._shared_aliases = base._shared_aliases
        return grown

    def code_of_alias(self: "Vocabulary[str]", name: str) -> int | None:
        """Return the code of the value that has this alias, if any has."""
        if not self._shared_aliases:
            self._shared_aliases.update(dict(zip(map(alias, self._shared), count())))
        return self._shared_aliases.get(name, self._recent_aliases.get(name))

    def starts_with(self, other: "Vocabulary[T]") -> bool:
        """Say whether each value of `other` has the same code here."""
        if self._shared is other._shared:
            return self._recent[: len(other._recent)] == other._recent
        return other == self[: len(other)]

    @cached_property
    def _shared_codes(self) -> dict[T, int]:
        return dict(zip(self._shared, count()))

    @cached_property
    def _recent_aliases(self) -> dict[str, int]:
        return {alias(str(each)): code for code, each in enumerate(self._recent, len(self._shared))}

    @cached_property
    def _merged(self) -> "Vocabulary[T]":
        """All the values as shared ones. Each request that assumes a new value asks for this."""
        merged = Vocabulary(self._shared + self._recent)
        merged._shared_codes = self._shared_codes.copy()
        merged._shared_codes.update(zip(self._recent, count(len(self._shared))))
        return merged

    def __len__(self) -> int:
        return len(self._shared) + len(self._recent)

    def __iter__(self) -> Iterator[T]:
        return chain(self._shared, self._recent)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[T, ...]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return (self._shared + self._recent)[index]
        beyond = range(len(self))[index] - len(self._shared)
        return self._shared[beyond] if beyond < 0 else self._recent[beyond]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary | tuple) and self[:] == other[:]

    def __hash__(self) -> int:
        return hash(self[:])

    def __repr__(self) -> str:
        return f"Vocabulary({self[:]!r})"

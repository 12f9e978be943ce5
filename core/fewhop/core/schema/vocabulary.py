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
    """What a release has in place of a value that it must not name. Releases depend on it."""
    return f"hash:{xxh3_64_hexdigest(value.encode(errors='surrogatepass'))}"


def is_alias(name: str) -> bool:
    return _ALIAS.fullmatch(name) is not None


class Vocabulary(Sequence[T]):
    """Distinct values, whose positions are their codes. Immutable, and equal to a tuple of them.

    An extension shares all but the last few values with what it extends, so a write that adds one
    does not pay for the rest.
    """

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._shared = tuple(values)
        self._recent: tuple[T, ...] = ()
        self._shared_aliases: dict[str, int] = {}
        """Filled when it is first needed, for all that share the values."""

    @cached_property
    def codes(self) -> Mapping[T, int]:
        recent = dict(zip(self._recent, count(len(self._shared))))
        return ChainMap(recent, self._shared_codes) if recent else self._shared_codes

    def extended(self, new: Iterable[T]) -> "Vocabulary[T]":
        base = self._merged if len(self._recent) > _MAX_RECENT else self
        grown = Vocabulary(base._shared)
        grown._shared_codes, grown._recent = base._shared_codes, (*base._recent, *new)
        grown._shared_aliases = base._shared_aliases
        return grown

    def code_of_alias(self: "Vocabulary[str]", name: str) -> int | None:
        if not self._shared_aliases:
            self._shared_aliases.update(dict(zip(map(alias, self._shared), count())))
        return self._shared_aliases.get(name, self._recent_aliases.get(name))

    def starts_with(self, other: "Vocabulary[T]") -> bool:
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
        """Kept, since each request that assumes a new value extends the same vocabulary."""
        merged = Vocabulary(self._shared + self._recent)
        merged._shared_codes = self._shared_codes.copy()
        merged._shared_codes.update(zip(self._recent, count(len(self._shared))))
        return merged

    def __len__(self) -> int:
        return len(self._shared) + len(self._recent)

    def __iter__(self) -> Iterator[T]:
        return chain(self._shared, self._recent)

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[T, ...]: ...
    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return (self._shared + self._recent)[at]
        beyond = range(len(self))[at] - len(self._shared)
        return self._shared[beyond] if beyond < 0 else self._recent[beyond]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary | tuple) and self[:] == other[:]

    def __hash__(self) -> int:
        return hash(self[:])

    def __repr__(self) -> str:
        return f"Vocabulary({self[:]!r})"

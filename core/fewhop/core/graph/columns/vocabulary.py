"""A column's categories, or a graph's classes."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any, TypeVar, overload

T = TypeVar("T", bound=Hashable)
_MAX_RECENT = 256


class Vocabulary(Sequence[T]):
    """Distinct values, whose positions are their codes. Immutable, and equal to a tuple of them.

    An extension shares all but the last few values with what it extends, so a write that adds one
    does not pay for the rest.
    """

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._shared = tuple(values)
        self._recent: tuple[T, ...] = ()

    @cached_property
    def codes(self) -> Mapping[T, int]:
        recent = dict(zip(self._recent, count(len(self._shared))))
        return ChainMap(recent, self._shared_codes) if recent else self._shared_codes

    def extended(self, new: Iterable[T]) -> "Vocabulary[T]":
        base = self._merged if len(self._recent) > _MAX_RECENT else self
        grown = Vocabulary(base._shared)
        grown._shared_codes, grown._recent = base._shared_codes, (*base._recent, *new)
        return grown

    def starts_with(self, other: "Vocabulary[T]") -> bool:
        if self._shared is other._shared:
            return self._recent[: len(other._recent)] == other._recent
        return other == self[: len(other)]

    @cached_property
    def _shared_codes(self) -> dict[T, int]:
        return dict(zip(self._shared, count()))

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

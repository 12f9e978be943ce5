"""Which release is current, and how a promotion or a rollback changes that."""

from pydantic import Field, PositiveInt

from fewhop.core.errors import FewhopError
from fewhop.core.formats import Record

ROLLBACKS = 5
"""One can roll back this many times in a row."""


class Current(Record):
    """The record of which release is current, in a model folder or in a store's index."""

    release: PositiveInt
    held: bool = False
    """Whether it was rolled back to, so that only a promotion by hand replaces it."""
    previous: tuple[PositiveInt, ...] = ()
    """The releases that were current before, the latest last."""
    digest: str = ""
    """The SHA-256 of its manifest, as a catalog gives it. An erasure can rewrite a release, and a
    store that was emptied and filled again can give an old number to another. This shows both."""
    needs_name: bool = Field(default=False, exclude_if=lambda needs: not needs)
    """Whether the graph had other tasks at this one's first release, so callers must name it."""

    def promoted(self, number: int, *, by_hand: bool, expected: int | None) -> "Current":
        """Return the record after a promotion. `Catalog.promote` explains the arguments."""
        if self.held and not by_hand:
            raise FewhopError(
                f"Release {self.release} is held since a rollback, so release {number} was not "
                "promoted. To end the hold, promote a release with: fewhop promote",
                "held",
            )
        self._expect(expected)
        if number == self.release:
            return self._moved(number, self.previous)
        return self._moved(number, (*self.previous, self.release)[-ROLLBACKS:])

    def rolled_back(self, expected: int | None = None) -> "Current":
        """Return the record after a rollback, if the release `expected` is still current."""
        self._expect(expected)
        if not self.previous:
            raise FewhopError(
                f"No release is known to have been current before {self.release}. "
                "Choose one with: fewhop promote",
                "no_previous_release",
            )
        return self._moved(self.previous[-1], self.previous[:-1], held=True)

    def _moved(self, number: int, previous: tuple[int, ...], *, held: bool = False) -> "Current":
        return Current(release=number, held=held, previous=previous, needs_name=self.needs_name)

    def _expect(self, expected: int | None) -> None:
        if expected not in (None, self.release):
            raise FewhopError(
                f"Release {self.release} has become current in place of {expected} meanwhile, so "
                "nothing was changed. Look at fewhop releases, and try again.",
                "conflict",
            )

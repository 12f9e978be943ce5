"""Gives the labels that a change writes to a plain graph their codes."""

from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.schema.additions import MAX_CLASSES
from fewhop.core.schema.labels import Label, members, number_codes
from fewhop.core.schema.values import unknown_name
from fewhop.core.schema.vocabulary import Vocabulary


class LabelCoder:
    """Codes the parsed labels of one change, and collects the classes that it adds."""

    def __init__(self, view: CsrGraph, *, extend: bool) -> None:
        """Without `extend`, it refuses a class that `view` lacks."""
        self._view, self._extend = view, extend
        self._new: dict[Label, int] = {}

    def code(self, label: Label | float, place: str) -> int:
        """Return a label's code, in the way of `schema.labels`. `place` is for a message."""
        if self._view.snapshot.regression:
            return _number_code(label, place)
        if not isinstance(label, str | tuple):
            raise FewhopError(
                f"{place}: this graph has classes, so it must be text or an integer, "
                f"not {quoted(label)}."
            )
        if self._view.snapshot.multilabel:
            return self._class_code(members(label), place)
        if isinstance(label, tuple):
            raise FewhopError(f"{place}: a node of this graph has one class, not a list.")
        return self._class_code(label, place)

    def classes(self) -> Vocabulary[Label]:
        """Return the view's classes, and after them the new ones."""
        return self._view.classes.extended(self._new) if self._new else self._view.classes

    def _class_code(self, label: Label, place: str) -> int:
        known = self._view.classes
        if (code := known.codes.get(label)) is not None:
            return code
        # Where nodes have several, a new combination of the graph's classes is no new class.
        for name in () if self._extend else members(label):
            if name not in self._class_names:
                raise unknown_name("class", name, sorted(self._class_names), place)
        code = self._new.setdefault(label, len(known) + len(self._new))
        if code >= MAX_CLASSES:
            raise FewhopError(f"{place}: the graph has reached {MAX_CLASSES:,} classes.")
        return code

    @cached_property
    def _class_names(self) -> set[str]:
        return {name for label in self._view.classes for name in members(label)}


def _number_code(label: Label | float, place: str) -> int:
    """The nodes in changes of format 1 have a whole number as text, so that is taken too."""
    try:
        number = np.nan if isinstance(label, tuple | bool) else float(label)
    except ValueError:
        number = np.nan
    with np.errstate(over="ignore"):
        value = np.array(number, np.float32)
    if not np.isfinite(value):
        raise FewhopError(
            f"{place}: this graph's labels are numbers within ±3.4e38, not {quoted(label)}."
        )
    return int(number_codes(value))

"""Opens the file of a table or of a task that graph.toml describes."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from fewhop.core.errors import FewhopError
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.graph_toml.spec import SourceSpec, spelling_keys
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace, translated
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import key


@contextmanager
def open_source(
    place: str,
    spec: SourceSpec,
    reading: Reading,
    columns: Iterable[str] = (),
    workspace: Workspace | None = None,
) -> Iterator[SourceTable]:
    """Open the file of the section `place`, and read it by that section's options.

    `columns` are further names that its header has.

    Until it is closed, advice names options as keys of the section. Its warnings and the roles of
    its columns go to `reading`. Its rows stay in `workspace`, or without one are gone once it is
    closed.
    """
    own = Reading(spec.options, warnings=reading.warnings, roles=reading.roles)
    known_names = {key(name) for name in (spec.id, spec.time, *columns) if name}

    def is_header(row: list[str]) -> bool:
        return not known_names.isdisjoint(map(key, row))

    with (
        nullcontext(workspace) if workspace else Workspace() as workspace,
        translated(place),
        spelling_keys(place),
    ):
        try:
            table = workspace.open(spec.file, place, is_header, own)
            headers.settle(table, known=True, ids=1, others=[], reading=own)
        except FewhopError as error:
            message = f"{place}.{spec.source_key}: {error}"
            if os.strerror(errno.ENOENT) in message:
                message += " A path is relative to the folder of graph.toml."
            raise FewhopError(message, error.code) from error
        source = SourceTable(table, own, place)
        # A data frame's index with no name is no column that a row could have.
        source.unread = named_columns(source)
        yield source


def named_columns(source: SourceTable) -> list[int]:
    """Return the positions of all columns but a data frame's index."""
    headings = source.table.headings
    return [position for position, each in enumerate(headings) if each.declared != "index"]

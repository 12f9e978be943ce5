"""What an erasure cannot reach, and what to do about each."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewhop.core.errors import listed, option, quoted
from fewhop.core.graph.census import Census
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.stores.base import Remnant


def in_the_graph(
    before: Snapshot, keys: Sequence[int], ids: Sequence[str], left: Census
) -> Iterator[Remnant]:
    """Yield what stays in the graph because it belongs to other nodes too."""
    if values := [each for each in ids if each in left.values]:
        yield Remnant(
            f"Other nodes have {listed(map(quoted, values), 5)} as a category, a member of a set "
            "or a class.",
            "If that means the erased node, write other values there, and erase again.",
        )
    for name, rows in _unlinked_rows(before, keys):
        yield Remnant(
            f"Rows of {name} that have lost a link, and keep their other values: "
            f"{listed(map(quoted, sorted(rows)), 100)}.",
            f"If they must go too, erase them with {option('table', name)}.",
        )


def _unlinked_rows(before: Snapshot, keys: Sequence[int]) -> Iterator[tuple[str, list[str]]]:
    """Yield each table, with the ids of its rows that stay though they linked to an erased one."""

    def is_erased(table: str) -> Array:
        return np.isin(before.table(table).keys, np.array(keys, np.uint64))

    for name, schema in before.schema.tables.items():
        if schema.id and schema.links:
            table = before.history(name)
            linking = np.zeros(len(table), bool)
            stays = ~np.isin(table.keys, np.array(keys, np.uint64))
            for column, parent in schema.links.items():
                by_column = np.isin(table.links(column), np.flatnonzero(is_erased(parent)))
                linking |= by_column
                if column in schema.id_parts:
                    stays &= ~np.isin(table.keys, table.keys[by_column])
            if ids := table.ids(np.flatnonzero(linking & stays)):
                yield name, list(set(ids))


def remembered(stores: Sequence[str], decision_logs: Sequence[str]) -> Iterator[Remnant]:
    """Name the places that the model folder remembers, and that this erasure did not reach."""
    for name in stores:
        yield Remnant(f"The store {name}.", f"Erase again, and name it with {option('store')}.")
    for path in decision_logs:
        yield Remnant(
            f"The decision log {path}, which is not on this machine or has moved.",
            f"Erase again where it is, and name it with {option('decisions')}.",
        )


def elsewhere(folder: ModelFolder, trained_with: Sequence[str], logged: bool) -> Iterator[Remnant]:
    """Yield the other places that may hold the nodes.

    `trained_with` names the releases that may have learnt from them, and `logged` says whether the
    erasure reached a decision log.
    """
    if not folder.exists:
        yield Remnant(f"The model folder. {folder.path} is none.", "Erase again, and name it.")
    elif not folder.writable:
        yield Remnant(
            f"The model folder {folder.path}, which cannot be written to.",
            "Erase again where it can, and copy it here.",
        )
    if not logged:
        yield Remnant(
            "A decision log, if there is one.",
            f"Erase again, and name it with {option('decisions')}.",
        )
    if trained_with:
        yield Remnant(
            f"What was learnt: the weights of {'; '.join(trained_with)}.",
            "Train a new one with fewhop refresh, and delete the old one's folder under releases/. "
            "A store drops an old release once it has ten newer ones.",
        )
    yield Remnant(
        "Other machines' caches, decision logs and copies of the model folder, images included.",
        "Run the same command on each machine, and build the images again.",
    )
    yield Remnant(
        "Backups, exports, batch scores and snapshots of disks.",
        "Make new ones, and delete the old. fewhop graph restore leaves erased nodes out.",
    )
    yield Remnant(
        "The files that the graph was read from, and the logs of servers, proxies and callers.",
        "Delete the ids there.",
    )
    yield Remnant(
        "A hash of each id, which keeps it out, and of any value that a release reads. Whoever "
        "guesses one can confirm it.",
        "Limit who can read the folder, the store and the log.",
    )

"""Takes nodes out of a decision log, beside the servers that write to it."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from pydantic_core import from_json

from fewhop.core.decisions import lines
from fewhop.core.decisions.folder import CHANGES, SNAPSHOT, LogFolder
from fewhop.core.decisions.journal import Step, steps
from fewhop.core.files import staged_privately
from fewhop.core.graph.entry import id_columns
from fewhop.core.graph.erasure import find_ids, without
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.inference.messages import (
    InlineNode,
    PredictRequest,
    RankedPrediction,
    Reply,
    parsed,
)
from fewhop.core.replica.replay import change_of, rewritten_form
from fewhop.core.schema.change import Change, ParsedChange, with_fields
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import spellings, usual_id
from fewhop.core.schema.parsing import CellParser, parse_id


def erase(
    path: str | os.PathLike[str],
    ids: Collection[str],
    schema: GraphSchema,
    table: str | None = None,
) -> int:
    """Remove `ids` from the log at `path`, and keep every writer from recording them until `lift`.

    Their predictions go. So does each mention of them in other requests, in rankings' lists, in
    explanations, and in the graphs that are kept as evidence, however it is spelt. Name the ids'
    `table` if it is not the task's. Returns how many predictions went. If it is killed, run it
    again.
    """
    folder = LogFolder.open(path)
    hashes = _hashes(map(usual_id, ids), schema, table)
    header = _change_header(folder, lambda before: before | hashes)
    erased = Erased(frozenset(header), schema)
    suspect, gone = _mentions(ids).search, 0
    for file in folder.files():
        with folder.locked():  # for one file at a time, since writers wait meanwhile
            if file.exists() and suspect(content := file.read_bytes()):
                replies = lines.replies(content)
                kept = b"".join(erased.reply(r, file) if suspect(r) else r for r in replies)
                gone += content.count(b"\n") - kept.count(b"\n")
                replace_file(file, content, kept)
    for graph in folder.graphs():
        with folder.locked():
            if graph.exists():
                _erase_from_graph(graph, erased, folder.header().graph_id)
    return gone


def lift(
    path: str | os.PathLike[str],
    ids: Collection[str],
    schema: GraphSchema,
    table: str | None = None,
) -> None:
    """Let writers record `ids` again."""
    hashes = _hashes((each for given in ids for each in spellings(given)), schema, table)
    _change_header(LogFolder.open(path), lambda before: before - hashes)


@dataclass(frozen=True)
class Erased:
    """The erased ids, which are known only by their hashes.

    A method that is named for a thing returns that thing without them, as the same object if it
    had none.
    """

    hashes: frozenset[int]
    schema: GraphSchema

    def has(self, node_id: str | None, table: str | None = None) -> bool:
        """Say whether this id of a table, or of a task's table, is erased in any spelling."""
        if node_id is None:
            return False
        key = self.schema.id_table(table).key
        return any(key(each) in self.hashes for each in spellings(node_id))

    def has_item(self, item_id: str, task: str) -> bool:
        """Say whether this id of the table that a task ranks is erased."""
        return self.has(item_id, self.schema.for_task(task).item_table().name)

    def names_any(self, request: PredictRequest, reply: Reply, task: str) -> bool:
        """Say whether a request to a task, or a list in its reply, mentions an erased id.

        It must be quick.
        """
        for node in request.nodes:
            if self._node(node, task) is not node:
                return True
        items = set(chain.from_iterable(request.item_ids().values()))
        for prediction in reply.predictions:
            if isinstance(prediction, RankedPrediction):
                items.update(item.id for item in prediction.items)
        if any(self.has_item(each, task) for each in items):
            return True
        return request.assume is not None and self.change(request.assume) is not request.assume

    def request(self, request: PredictRequest, task: str) -> PredictRequest:
        nodes = [kept for node in request.nodes if (kept := self._node(node, task)) is not None]
        items = {
            name: [each for each in ids if not self.has_item(each, task)]
            for name, ids in request.item_ids().items()
        }
        assume = request.assume and self.change(request.assume)
        return with_fields(request, nodes=nodes, assume=assume, **items)

    def change(self, change: Change) -> Change:
        has = self.has
        upserted, removed = change.upsert_rows.items(), change.remove_rows.items()
        return with_fields(
            change,
            upsert_rows={name: self._rows(name, rows) for name, rows in upserted},
            remove_rows={name: self._removed(name, items) for name, items in removed},
            upsert_nodes=[node for node in change.upsert_nodes if not has(node.id)],
            add_edges=[edge for edge in change.add_edges if not any(map(has, edge[:2]))],
            remove_edges=[edge for edge in change.remove_edges if not any(map(has, edge))],
            remove_nodes=[node for node in change.remove_nodes if not has(node)],
        )

    def step(self, step: Step) -> Step:
        kept = self.change(change := change_of(step.body, "A change in the decision log"))
        if isinstance(kept, ParsedChange) and kept.progress:
            kept = with_fields(kept, progress=kept.progress.without(self.hashes))
        return step if kept is change else step._replace(body=rewritten_form(kept))

    def reply(self, content: bytes, source: Path) -> bytes:
        """Return the lines of one reply without the erased ids. `source` is their file."""
        found = lines.decoded(content, source)
        first, task = found[0], lines.task_of(found[0], self.schema)
        kept = [line for line in found if not self.has(line["id"], task)]
        sent = from_json(first["request"])
        request = self.request(before := parsed(PredictRequest, sent), task)
        was_assumed = request.assume is not before.assume
        changed = [
            self._list_without(line, task, was_assumed)
            if "items" in line
            else self._explain_without(line, was_assumed)
            for line in kept
        ]
        if request is before and not any(changed):
            return content
        if request is not before:
            naming = {"nodes", "assume", *request.item_ids()}
            sent |= request.model_dump(include=naming, exclude_unset=True)
            first["request"] = orjson.dumps(sent).decode()
            gone = set(before.candidates or ()).difference(request.candidates or ())
            first["unknown"] = [
                each for each in first["unknown"] if each not in gone and not self.has(each, task)
            ]
            first["warnings"] = []  # which may quote a value
        return lines.rewritten(first, kept)

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot without the erased nodes. One that keeps them out has none."""
        return snapshot if self.hashes <= snapshot.erased else without(snapshot, self.hashes)

    def _node(self, node: str | InlineNode, task: str) -> str | InlineNode | None:
        if isinstance(node, str):
            return None if self.has(node, task) else node
        if self.has(node.id):
            return None
        if not any(map(self.has, neighbors := node.neighbors or [])):
            return node
        kept = [index for index, neighbor in enumerate(neighbors) if not self.has(neighbor)]
        values = node.edge_features and [node.edge_features[index] for index in kept]
        return with_fields(node, neighbors=[neighbors[i] for i in kept], edge_features=values)

    def _rows(self, name: str, rows: list[Any]) -> list[Any]:
        """A row of a log goes with what it links to. One that has an id loses only the link."""
        if name not in self.schema.writable:  # The graph has been restored to before it had this.
            return []
        table, parser, kept = self.schema.writable[name], CellParser.of_rows(self.schema, name), []
        for row in rows:
            cells = parser.named(row, name)
            named = {
                column: None
                for column, parent in id_columns(self.schema, name).items()
                if self.has(parse_id(table, cells.get(column)), parent)
            }
            if not named:
                kept.append(row)
            elif table.id and table.id not in named:
                kept.append({**cells, **named})
        return kept

    def _removed(self, name: str, items: list[Any]) -> list[Any]:
        """Return the items of `remove_rows`, but for the erased ids and the rows that hold one."""
        kept = []
        for item in items if name in self.schema.writable else ():
            if isinstance(item, dict):
                kept += self._rows(name, [item])
            elif not self.has(item, name):
                kept.append(item)
        return kept

    def _list_without(self, line: lines.Line, task: str, was_assumed: bool) -> bool:
        """Take the erased items out of a ranking's line, and say whether that changed the line.

        Its explanations go too, since their features' values may be an erased row's cells.
        """
        kept = [item for item in line["items"] if not self.has_item(item["id"], task)]
        if changed := was_assumed or len(kept) < len(line["items"]):
            line["items"] = kept
            line.pop("explanation", None)
        return changed

    def _explain_without(self, line: lines.Line, was_assumed: bool) -> bool:
        """Where an erased row had a part in an answer, its cells may be the features' values."""
        if not line.get("explanation"):
            return False
        explanation = orjson.loads(line["explanation"])
        kept = list(filter(None, map(self._neighbor, explanation["neighbors"])))
        if changed := was_assumed or bool(kept != explanation["neighbors"]):
            left = {"neighbors": kept, "features": []}
            line["explanation"] = orjson.dumps(explanation | left).decode()
        return changed

    def _neighbor(self, neighbor: Mapping[str, Any]) -> Mapping[str, Any] | None:
        table = neighbor.get("table")
        if neighbor["id"] and self.has(neighbor["id"], table):
            return None
        if not table:
            return neighbor
        links, values = self.schema.writable[table].links, neighbor["values"]
        named = [column for column, parent in links.items() if self.has(values.get(column), parent)]
        if named and not neighbor["id"]:
            return None
        return {**neighbor, "values": values | dict.fromkeys(named)}


def _mentions(ids: Collection[str]) -> re.Pattern[bytes]:
    """Make a pattern that finds every line which may have one of `ids`, and a few others."""
    usual = [usual_id(each) for each in ids]
    patterns = [re.escape(orjson.dumps(each)[1:-1]) for each in usual]
    patterns.append(rb"\\\\")  # a request may have had escapes, which a line escapes again
    if any(each.removeprefix("-").isdecimal() for each in usual):
        patterns.append(rb"\d[eE]\+\d|[:\s]-?[\d.]+[eE]\d")  # or the number 1000 as 1e3
    return re.compile(b"|".join(patterns))


def _hashes(ids: Iterable[str], schema: GraphSchema, table: str | None) -> set[int]:
    """Return the keys that the graph has for `ids`, which also find them in a snapshot."""
    return set(map(schema.table_with_ids(table).key, ids))


def _change_header(folder: LogFolder, change: Callable[[set[int]], set[int]]) -> set[int]:
    with folder.locked():
        folder.sweep()
        hashes = change(set((header := folder.header()).erased))
        folder.set_header(header.model_copy(update={"erased": tuple(sorted(hashes))}))
    return hashes


def _erase_from_graph(graph: Path, erased: Erased, graph_id: str) -> None:
    used = graph.stat()
    if (journal := graph / CHANGES).exists():
        content = journal.read_bytes()
        replace_file(
            journal, content, b"".join(erased.step(step).line() for step in steps(content))
        )
    snapshot = read_snapshot(graph / SNAPSHOT)
    # It may keep an id out, and still have a node under another spelling of that id.
    if not erased.hashes <= snapshot.erased or find_ids(snapshot, erased.hashes):
        write_snapshot(without(snapshot, erased.hashes), graph_id, graph / SNAPSHOT)
    os.utime(graph, ns=(used.st_atime_ns, used.st_mtime_ns))


def replace_file(file: Path, before: bytes, content: bytes) -> None:
    """Put `content` in place of `before` in a file, which keeps its age. Empty files go."""
    if not content:
        file.unlink()
    elif content != before:
        used = file.stat()
        with staged_privately(file) as draft:
            draft.write_bytes(content)
            os.utime(draft, ns=(used.st_atime_ns, used.st_mtime_ns))

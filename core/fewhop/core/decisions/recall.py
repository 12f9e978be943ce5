"""Finds a decision in a log, and explains it on the release and the graph that it was made on."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic_core import from_json

from fewhop.core.decisions import lines
from fewhop.core.decisions.folder import CHANGES, SNAPSHOT, LogFolder
from fewhop.core.decisions.journal import leading_to
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.cleaning import LoggedRequest
from fewhop.core.inference.messages import parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.release import Release
from fewhop.core.replica.replay import applied

MOST_RECALLED = 20
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Recalled:
    """One logged request, with its reply."""

    request_id: str
    time: str
    route: str
    request: dict[str, Any]
    reply: dict[str, Any]
    """The reply as it was sent, with an explanation added to each prediction that had none."""
    reproduced: bool
    """Whether the release and the graph that the log has kept give the same scores again."""
    notes: list[str] = field(default_factory=list)


def recall(folder: LogFolder, request_id: str, task: str | None = None) -> list[Recalled]:
    """Return the latest few requests with this id, the latest first. A caller may reuse an id.

    With a `task`, those that name another are left out.
    """
    opening, by_time = lines.opening(request_id), dict[str, list[list[lines.Line]]]()
    for file in folder.files():
        if opening in (content := _read(file)):
            for reply in lines.replies(content[content.index(opening) :]):
                if reply.startswith(opening):
                    found = lines.decoded(reply, file)
                    if task is None or found[0].get("task", task) == task:
                        by_time.setdefault(found[0]["time"], []).append(found)
    if not by_time:
        of_task = "" if task is None else f" of the task {quoted(task)}"
        raise FewhopError(
            f"{folder.path} has no decision{of_task} under {quoted(request_id)}. Give the "
            "X-Request-Id header of a reply that had predictions. Decisions go when they pass the "
            "log's size or age, and when their node is erased.",
            "not_found",
        )
    evidence = _Evidence(folder)
    latest = sorted(by_time, key=lambda time: time.removesuffix("Z"), reverse=True)
    return [_recalled(by_time[time], evidence) for time in latest[:MOST_RECALLED]]


def logged_release(folder: LogFolder, evidence: str) -> Release:
    """Open the release that a line's `evidence` names."""
    return Release.open(folder.release(evidence.partition("/")[0]))


class _Evidence:
    """Rebuilds the release and the graph that a decision was made on, and keeps the last pair."""

    def __init__(self, folder: LogFolder) -> None:
        self._folder, self._place = folder, ""

    def of(self, place: str) -> tuple[Scorer, GraphView]:
        if place != self._place:
            self._found, self._place = self._rebuilt(place), place
        return self._found

    def _rebuilt(self, place: str) -> tuple[Scorer, GraphView]:
        digest, key, chain = place.split("/")
        graph = self._folder.graph(key)
        path = leading_to(chain, _read(graph / CHANGES))
        if path is None or not (graph.exists() and self._folder.release(digest).exists()):
            raise FewhopError(
                "The log no longer has the graph or the release of that time, or had no room for "
                "them."
            )
        view = view_of(read_snapshot(graph / SNAPSHOT))
        for step in path:
            view = applied(view, step.body, graph / CHANGES).committed()
        return Scorer(logged_release(self._folder, place)), view


def _recalled(replies: list[list[lines.Line]], evidence: _Evidence) -> Recalled:
    first, results, notes = replies[0][0], {}, []
    request = from_json(first["request"])
    for found in replies:
        reply = results[found[0]["asked_model"]] = _reply(found)
        try:
            if not _explain(reply, request, *evidence.of(found[0]["evidence"])):
                notes.append(
                    "The graph that the log has kept gives other scores than the reply had, most "
                    "likely since a node near this one was erased. The scores are the reply's. "
                    "An explanation that the reply lacked is of the graph that is left."
                )
        except FewhopError as error:
            notes.append(f"Only the explanations that the reply itself had are given. {error}")
    whole = {"results": results} if first["route"] == lines.COMPARE else reply
    return Recalled(
        request_id=first["request_id"],
        time=first["time"],
        route=first["route"],
        request=request,
        reply=whole,
        reproduced=not notes,
        notes=list(dict.fromkeys(notes)),
    )


def _reply(found: list[lines.Line]) -> dict[str, Any]:
    def prediction(line: lines.Line) -> dict[str, Any]:
        own = {name: cell for name, cell in line.items() if name in lines.PREDICTION}
        explanation = orjson.loads(line.get("explanation", "null"))
        if explanation and "items" in own:
            for item, its_own in zip(own["items"], explanation, strict=False):
                item["explanation"] = its_own
            explanation = explanation[0]
        return own | {"explanation": explanation, "embedding": None}

    first = found[0]
    return {
        "model": first["asked_model"],
        **{name: first[name] for name in ("release", "graph_version")},
        "predictions": list(map(prediction, found)),
        **{
            name: first[name]
            for name in ("timing_ms", "unknown", "warnings", "at", "task")
            if name in first
        },
    }


def _explain(reply: dict[str, Any], sent: dict[str, Any], scorer: Scorer, view: GraphView) -> bool:
    """Fill in the reply's explanations and embeddings. Returns whether the scores are the same."""
    fixed = {"at": reply.get("at"), "fallback": None, "skip_unknown": True}
    request, unknown, same = parsed(LoggedRequest, sent | fixed), set(reply["unknown"]), True
    nodes = [node for node in request.nodes if not (isinstance(node, str) and node in unknown)]
    if request.candidates:  # An unknown item may have the id of a row that is known.
        nodes = [each["id"] for each in reply["predictions"]]
    # A crash may have cut a reply's lines short.
    for node, logged in zip(nodes, reply["predictions"], strict=False):
        fields = {"nodes": [node], "explain": not logged["explanation"], "embedding": False}
        alone = request.model_copy(update=fields)
        if not (again := scorer.predict(view, alone, logged["model"]).predictions):
            same = False
            continue
        found = asdict(again[0])
        if "items" in logged:
            _explain_items(logged, found)
        else:
            logged["explanation"] = logged["explanation"] or found["explanation"]
        same &= _alike(logged, found)
        if request.embedding:  # which is that of the model that was asked, not of its fallback
            alone = alone.model_copy(update={"explain": False, "embedding": True})
            logged["embedding"] = (
                scorer.predict(view, alone, reply["model"]).predictions[0].embedding
            )
    return same


def _explain_items(logged: dict[str, Any], found: dict[str, Any]) -> None:
    """Give each item of a logged list the explanation that it has in the list that was `found`."""
    explanations = {item["id"]: item["explanation"] for item in found["items"]}
    for item in logged["items"]:
        if explanation := explanations.get(item["id"]):
            item["explanation"] = explanation
    if logged["items"]:
        logged["explanation"] = logged["items"][0].get("explanation")


def _alike(logged: dict[str, Any], found: dict[str, Any]) -> bool:
    if "items" in logged:
        then, now = (
            {item["id"]: item["score"] for item in each["items"]} for each in (logged, found)
        )
        return then.keys() == now.keys() and all(
            abs(then[item] - now[item]) <= _TOLERANCE for item in then
        )
    if "value" in logged:
        low, high = logged["interval"]
        room = 10 * _TOLERANCE * (high - low)
        return math.isclose(logged["value"], found["value"], rel_tol=_TOLERANCE, abs_tol=room)
    pairs = zip(*(sorted(each["scores"].values()) for each in (logged, found)), strict=False)
    return all(abs(one - other) <= _TOLERANCE for one, other in pairs)


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:  # it was pruned meanwhile
        return b""

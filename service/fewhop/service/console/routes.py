"""The console: its page and files, and the two reads that it needs beyond the other routes."""

import random
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from pathlib import PurePath

import numpy as np
from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse

from fewhop.core.errors import FewhopError
from fewhop.core.graph.change import Change
from fewhop.core.graph.draft import patched, unknown_node
from fewhop.core.graph.schema import Value
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.core.releases.release import PAGE
from fewhop.core.releases.report import Report
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.replies import Json
from fewhop.service.limits import parse_request

FIRST_HOP, SECOND_HOP = 24, 72
"""The most nodes that are drawn at each distance."""
_BRANCHES = 6
_STRANGERS, _STRANGER_DRAWS = 4, 200
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types makes the browser itself refuse innerHTML and its like.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could leave a browser with modules of two versions
}


@dataclass(frozen=True)
class Dot:
    id: str
    label: str | list[str] | float | None
    degree: int
    parent: int | None = None
    """The place in `nodes` of the node through which it was reached."""


@dataclass(frozen=True)
class Neighborhood:
    nodes: list[Dot]
    """The node itself, then some of its neighbours, then some of theirs."""
    edges: list[tuple[int, int]]
    """Places in `nodes`: every edge among them that has an end within one hop."""
    features: dict[str, Value]
    stored: bool
    """Whether the node is in the graph without the assumed change."""
    assumed: list[str]
    """The neighbours that it has only by that change."""
    strangers: list[Dot]
    """A few nodes of different classes that it has no edge to, drawn at random."""


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    directory = files("fewhop.service.console").joinpath("static")
    page = directory.joinpath("index.html").read_bytes()
    assets = {
        file.name: (file.read_bytes(), _TYPES[suffix])
        for file in directory.iterdir()
        if (suffix := PurePath(file.name).suffix) in _TYPES
    }

    @app.get("/v1/report", responses=errors())
    async def report() -> Report:
        """What training measured, for every model of the release, loaded here or not."""
        return dispatcher.served.report

    @app.get("/v1/report.html", response_class=HTMLResponse, responses=errors())
    async def report_page() -> HTMLResponse:
        """The same as one page, with plots."""
        if PAGE not in (release := dispatcher.served.scorer.release).manifest.checksums:
            raise HTTPException(404)
        content = release.read(PAGE)
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return HTMLResponse(content, headers=_HEADERS | {"Content-Security-Policy": policy})

    # The id is in a body since a browser cannot put `.` or `..` in a path, however it is encoded.
    @post(app, "/v1/console/neighborhood", Neighborhood, None)
    async def neighborhood(exchange: Exchange) -> Response:
        asked = await dispatcher.parse(parse_request, await exchange.body())
        if len(asked.nodes) != 1 or not isinstance(id := asked.nodes[0], str):
            raise FewhopError("nodes: must hold one id. Describe a new node under assume.")
        view = await dispatcher.view(asked.min_graph_version)
        return Json(await dispatcher.reader.run(_neighborhood, view, id, asked.assume or Change()))

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return Response(page, headers=_HEADERS, media_type="text/html")

    @app.get("/console/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        content, media_type = assets[name]
        return Response(content, headers=_HEADERS, media_type=media_type)


def _neighborhood(view: View, id: str, assume: Change) -> Neighborhood:
    stored = view.row(id)
    before = np.empty(0, np.int32) if stored is None else view.neighbors(stored)
    if assume.size:
        view = patched(view, assume, "assume.")
    if (center := view.row(id)) is None:
        raise unknown_node(id, "id", "Check its spelling, or describe it as a new node.")
    around = view.neighbors(center)
    # Assumed neighbours come first, so that a hub's cap does not hide them.
    assumed = around[~np.isin(around, before)].tolist()
    first = list(dict.fromkeys([*assumed, *around[:FIRST_HOP].tolist()]))[:FIRST_HOP]

    parents: dict[int, int | None] = {center: None} | dict.fromkeys(first, 0)
    branches = min(_BRANCHES, SECOND_HOP // max(len(first), 1))
    for place, row in enumerate(first, 1):
        further = view.neighbors(row)
        further = further[~np.isin(further, around)][: len(parents) + branches].tolist()
        unseen = (other for other in further if other not in parents)
        parents |= dict.fromkeys(islice(unseen, branches), place)

    rows = np.array(list(parents))
    edges = [
        (place, other)
        for place, row in enumerate([center, *first])
        for other in np.flatnonzero(np.isin(rows, view.neighbors(row))).tolist()
        if other > place
    ]
    return Neighborhood(
        [_dot(view, row, parent) for row, parent in parents.items()],
        edges,
        view.features(center),
        stored is not None,
        list(map(view.id, assumed)),
        _strangers(view, center, around),
    )


def _strangers(view: View, center: int, around: Array) -> list[Dot]:
    by_label: dict[str, Dot] = {}
    for row in random.sample(range(view.rows), min(_STRANGER_DRAWS, view.rows)):
        if len(by_label) == _STRANGERS:
            break
        label = view.label(row)
        if not label or str(label) in by_label or row == center or row in around:
            continue
        if view.row(view.id(row)) == row:  # or it was removed
            by_label[str(label)] = _dot(view, row)
    return [by_label[label] for label in sorted(by_label)]


def _dot(view: View, row: int, parent: int | None = None) -> Dot:
    return Dot(view.id(row), view.label(row), len(view.neighbors(row)), parent)

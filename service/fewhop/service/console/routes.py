"""The reads that the console needs beyond the other routes."""

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse

from fewhop.core.errors import FewhopError
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.view import View
from fewhop.core.releases.release import PAGE
from fewhop.core.releases.report import Report
from fewhop.service.console import neighborhood, pages, timeline
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.replies import Json
from fewhop.service.limits import parse_request


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    pages.add(app)

    @app.get("/v1/report", responses=errors())
    async def report() -> Report:
        """What training measured, for every model of the release, loaded here or not."""
        return dispatcher.served.report

    @app.get("/v1/report.html", response_class=HTMLResponse, responses=errors())
    async def report_page() -> Response:
        """The same as one page, with plots."""
        if PAGE not in (release := dispatcher.served.scorer.release).manifest.checksums:
            raise HTTPException(404)
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return pages.response(release.read(PAGE), "text/html", policy)

    @app.get("/v1/console/release", include_in_schema=False)
    async def number() -> Response:
        """Which an open page polls, since /v1/models may run to megabytes."""
        return Json({"release": dispatcher.served.number})

    # The id is in a body since a browser cannot put `.` or `..` in a path, however it is encoded.
    async def read(exchange: Exchange, linked: bool) -> tuple[View, str, Change, int | None]:
        asked = await dispatcher.parse(parse_request, await exchange.body())
        if len(asked.nodes) != 1 or not isinstance(id := asked.nodes[0], str):
            raise FewhopError("nodes: must hold one id. Describe a new one under assume.")
        view = await dispatcher.view(asked.min_graph_version)
        if bool(view.tables) != linked:
            raise FewhopError("The server now has another kind of graph. Load the page again.")
        return view, id, asked.assume or Change(), asked.at

    @post(app, "/v1/console/neighborhood", neighborhood.Neighborhood, None)
    async def around(exchange: Exchange) -> Response:
        view, id, assume, _ = await read(exchange, linked=False)
        return Json(await dispatcher.reader.run(neighborhood.of, view, id, assume))

    @post(app, "/v1/console/timeline", timeline.Timeline, None)
    async def over_time(exchange: Exchange) -> Response:
        asked = await read(exchange, linked=True)
        return Json(await dispatcher.reader.run(timeline.of, dispatcher.served.scorer, *asked))

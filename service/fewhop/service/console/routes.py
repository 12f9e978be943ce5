"""The reads that the console needs beyond the other routes."""

from functools import partial

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrView, TableView
from fewhop.core.graph.view import Layout
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.releases.release import PAGE
from fewhop.core.releases.report import Report
from fewhop.core.replica.writes import receipt_name
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import SECOND, format_time
from fewhop.service.console import neighborhood, pages, timeline
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.query import TaskName
from fewhop.service.http.replies import Json
from fewhop.service.parsing import checked_request, json_object, parse_request


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    pages.add(app)

    @app.get("/v1/report", responses=errors())
    async def report(task: TaskName = None) -> Report:
        """What training measured, for every model of the release, loaded here or not."""
        return dispatcher.releases.get(task).report

    @app.get("/v1/report.html", response_class=HTMLResponse, responses=errors())
    async def report_page(task: TaskName = None) -> Response:
        """The same as one page, with plots."""
        if PAGE not in (release := dispatcher.releases.get(task).scorer.release).manifest.checksums:
            raise HTTPException(404)
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return pages.response(release.read(PAGE), "text/html", policy)

    @app.get("/v1/console/now", include_in_schema=False)
    async def present() -> Response:
        """The first whole second that covers all stored changes. A browser's clock may be wrong."""
        view = dispatcher.replica.view.as_layout(TableView)
        return Json({"now": format_time((view.present() // SECOND + 1) * SECOND)})

    @app.get("/v1/console/receipts/{key}", include_in_schema=False)
    async def receipt(key: str) -> Response:
        """The version of the change with this idempotency key, for a page that lost its reply."""
        epoch = dispatcher.replica.now.epoch
        name = receipt_name(epoch, key)
        found = await dispatcher.reader.run(dispatcher.replica.store.receipt, name)
        return Json({"graph_version": found.version if found else None, "graph_epoch": epoch})

    # The id is in a body since a browser cannot put `.` or `..` in a path, however it is encoded.
    async def read(asked: PredictRequest, layout: type[Layout]) -> tuple[Layout, str, Change]:
        """Return the view, the one id and the assumed change that a page asks about."""
        if len(asked.nodes) != 1 or not isinstance(id := asked.nodes[0], str):
            raise FewhopError("nodes: must hold one id. Describe a new one under assume.")
        scorer = dispatcher.releases.get(asked.task).scorer
        view = scorer.view_of(await dispatcher.view(asked.min_graph_version))
        if not isinstance(view, layout):
            raise FewhopError("The server now has another kind of graph. Load the page again.")
        return view, view.stored_id(id), asked.assume or Change()

    @post(app, "/v1/console/neighborhood", neighborhood.Neighborhood, None)
    async def around(exchange: Exchange) -> Response:
        asked = await dispatcher.parse(parse_request, await exchange.body())
        view, id, assume = await read(asked, CsrView)
        return Json(await dispatcher.reader.run(neighborhood.of, view, id, assume))

    @post(app, "/v1/console/timeline", timeline.Timeline, None)
    async def over_time(exchange: Exchange) -> Response:
        table, asked = await dispatcher.parse(_parse_with_table, await exchange.body())
        view, id, assume = await read(asked, TableView)
        scorer = dispatcher.releases.get(asked.task).scorer
        work = partial(timeline.of, scorer, view, table=table, id=id, assume=assume, at=asked.at)
        return Json(await dispatcher.reader.run(work))


def _parse_with_table(body: bytes) -> tuple[str | None, PredictRequest]:
    """Parse a request for a prediction that may also name the table of its id."""
    fields = json_object(body)
    table = fields.pop("table", None)
    if table is not None and not isinstance(table, str):
        raise FewhopError("table: must be the name of a table, as text.")
    return table, checked_request(fields)

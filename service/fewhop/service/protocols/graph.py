"""Reads and writes of the live graph."""

import random
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import Graph, LinkedGraph, Written
from fewhop.core.schema.records import StoredNode, StoredRow, written_time
from fewhop.core.schema.times import parse_time
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.query import TaskName
from fewhop.service.http.replies import Json
from fewhop.service.limits import MAX_KEY_LENGTH, MAX_NODES, MAX_PAGE
from fewhop.service.protocols import openapi


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's own drops a final line break, which would name another node


register_url_convertor("fewhop_id", _AnyText())
MinVersion = Annotated[int | None, Query(ge=0, description="Wait until the replica has it.")]
Table = Annotated[str | None, Query(description="For linked tables. By default, the task's.")]
At = Annotated[str | None, Query(description="For linked tables: a time. By default, now.")]


@dataclass(frozen=True)
class Sample:
    ids: list[str]
    graph_version: int


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add the routes under /v1/graph."""
    replica = dispatcher.replica

    def as_read_by(view: GraphView, task: str | None) -> GraphView:
        """Choose the task whose table is the default, and whose labels a row is shown with."""
        if task is None and dispatcher.releases.implied in view.schema.tasks:
            task = dispatcher.releases.implied
        return view if task is None else view.for_task(task)

    @post(app, "/v1/graph/changes", Written, lambda: openapi.change_body(replica.view))
    async def change(exchange: Exchange) -> Response:
        """Apply one change, all or none. Answers once it is durable and this replica has it."""
        dispatcher.settings.keys.check_write(exchange.headers)
        given = exchange.headers.get(b"idempotency-key")
        if given is not None and not 0 < len(given) <= MAX_KEY_LENGTH:
            raise FewhopError(f"Idempotency-Key must have 1 to {MAX_KEY_LENGTH} characters.")
        key = given.decode("latin-1") if given else None
        version = await dispatcher.write(await exchange.body(), key, exchange.deadline)
        response = Json(Written(version))
        response.headers["Graph-Epoch"] = replica.now.epoch
        return response

    @app.get("/v1/graph", responses=errors())
    async def graph(min_graph_version: MinVersion = None) -> LinkedGraph | Graph:
        """The graph as this replica has it."""
        await dispatcher.view(min_graph_version)
        moment = replica.now
        view, (nodes, edges) = moment.view, moment.view.size
        found = Graph(
            graph_version=view.version, graph_epoch=moment.epoch, nodes=nodes, edges=edges
        )
        if view.schema.plain:
            return found
        return LinkedGraph(**vars(found), newest=written_time(view.newest))

    @app.get("/v1/graph/sample", responses=errors())
    async def sample(
        limit: Annotated[int, Query(ge=0, le=MAX_NODES)] = 100,
        table: Table = None,
        task: TaskName = None,
    ) -> Sample:
        """Distinct ids of stored nodes, drawn at random. There are fewer if some were removed."""
        view = as_read_by(replica.view, task)
        name = view.schema.table_with_ids(table).name
        drawn = await dispatcher.reader.run(view.sample, limit, np.random.default_rng(), name)
        return Sample(random.sample(drawn, len(drawn)), view.version)

    @app.get("/v1/graph/nodes/{id:fewhop_id}", responses=errors())
    async def node(
        id: str,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 100,
        min_graph_version: MinVersion = None,
        table: Table = None,
        at: At = None,
        task: TaskName = None,
    ) -> StoredNode | StoredRow:
        """A stored node and a page of its neighbours, or a row with its versions and timeline."""
        view = as_read_by(await dispatcher.view(min_graph_version), task)
        page = slice(offset, offset + limit)
        return await dispatcher.reader.run(
            partial(view.describe, id, page, table=table, at=_time(at))
        )


def _time(given: str | None) -> int | None:
    try:
        return None if given is None else parse_time(given)
    except ValueError as error:
        raise FewhopError(f"at: {error}. In a query, write the + of a zone as %2B.") from error

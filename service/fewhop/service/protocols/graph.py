"""Reads and writes of the live graph."""

import random
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from fewhop.core.errors import FewhopError
from fewhop.core.graph.changes.draft import unknown_node
from fewhop.core.graph.changes.ids import stored_id
from fewhop.core.graph.columns.times import now, parse_time
from fewhop.core.graph.view import View
from fewhop.core.inference.messages import Graph, LinkedGraph, StoredNode, StoredRow, Written
from fewhop.core.inference.timeline import stored_row, table_with_ids, written_time
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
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
    replica = dispatcher.replica

    @post(app, "/v1/graph/changes", Written, lambda: openapi.change_body(replica.view))
    async def change(exchange: Exchange) -> Response:
        """Apply one change, all or none. Answers once it is durable and this replica has it."""
        dispatcher.settings.keys.check_write(exchange.headers)
        given = exchange.headers.get(b"idempotency-key")
        if given is not None and not 0 < len(given) <= MAX_KEY_LENGTH:
            raise FewhopError(f"Idempotency-Key must have 1 to {MAX_KEY_LENGTH} characters.")
        key = given.decode("latin-1") if given else None
        response = Json(
            Written(await dispatcher.write(await exchange.body(), key, exchange.deadline))
        )
        response.headers["Graph-Epoch"] = replica.now.epoch
        return response

    @app.get("/v1/graph", responses=errors())
    async def graph(min_graph_version: MinVersion = None) -> LinkedGraph | Graph:
        """The graph as this replica has it."""
        await dispatcher.view(min_graph_version)
        moment = replica.now
        facts = moment.view.version, moment.epoch, *moment.view.size
        tables = moment.view.tables
        return LinkedGraph(*facts, written_time(tables.newest)) if tables else Graph(*facts)

    @app.get("/v1/graph/sample", responses=errors())
    async def sample(
        limit: Annotated[int, Query(ge=0, le=MAX_NODES)] = 100, table: Table = None
    ) -> Sample:
        """Distinct ids of stored nodes, drawn at random. There are fewer if some were removed."""
        view = replica.view
        if tables := view.tables:
            asked = table_with_ids(tables.schema, table), limit, np.random.default_rng()
            drawn = await dispatcher.reader.run(tables.sample, *asked)
            return Sample(random.sample(drawn, len(drawn)), view.version)
        _refuse_on_plain_graph(table=table)
        ids = map(view.id, random.sample(range(view.rows), min(limit, view.rows)))
        return Sample([id for id in ids if view.row(id) is not None], view.version)

    @app.get("/v1/graph/nodes/{id:fewhop_id}", responses=errors())
    async def node(
        id: str,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 100,
        min_graph_version: MinVersion = None,
        table: Table = None,
        at: At = None,
    ) -> StoredNode | StoredRow:
        """A stored node and a page of its neighbours, or a row and its timeline as of `at`."""
        view = await dispatcher.view(min_graph_version)
        page = slice(offset, offset + limit)
        if tables := view.tables:
            number = table_with_ids(tables.schema, table)
            asked = number, stored_id(view, id, number), _time(at), page
            return await dispatcher.reader.run(stored_row, tables, view.version, *asked)
        _refuse_on_plain_graph(table=table, at=at)
        return _stored_node(view, stored_id(view, id), page)


def _stored_node(view: View, id: str, page: slice) -> StoredNode:
    """Its neighbours come in an order that all replicas share."""
    if (row := view.row(id)) is None:
        raise unknown_node(id, "id", "An id in a path must be percent-encoded.")
    around = view.neighbors(row)
    values = view.edge_values(np.full_like(around[page], row), around[page])
    return StoredNode(
        id,
        view.features(row),
        view.label(row),
        len(around),
        list(map(view.id, around[page].tolist())),
        list(map(view.schema.decode_edge, values)) if view.schema.edge_columns else None,
        page.stop if page.start < page.stop < len(around) else None,
        view.version,
    )


def _time(given: str | None) -> int:
    try:
        return now() if given is None else parse_time(given)
    except ValueError as error:
        raise FewhopError(f"at: {error}. In a query, write the + of a zone as %2B.") from error


def _refuse_on_plain_graph(**parameters: str | None) -> None:
    for name, value in parameters.items():
        if value is not None:
            raise FewhopError(f"{name}: this graph has no tables and no times. Leave it out.")

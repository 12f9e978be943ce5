"""The routes under /v1 as methods, over one pool of connections."""

import asyncio
import time
from typing import Generic, Self, TypeVar, Unpack, cast

import httpx

from fewhop.client.calls import Call, Calls, ChangeParts, Outcome, Result, base_url, with_key
from fewhop.core.inference.messages import Graph, Nodes, Reply, ServedTask, When
from fewhop.core.schema.records import StoredNode, StoredRow

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Connected(Generic[Http]):
    _pool: type[Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        read_own_writes: bool = True,
        task: str | None = None,
    ) -> None:
        self._http: Http = self._pool(
            base_url=base_url(url), headers=with_key(api_key), timeout=timeout
        )
        self._calls = Calls(self._http, retries, read_own_writes, task)


class Client(_Connected[httpx.Client]):
    """Calls a running service. Any thread may use it.

    A call that fails raises FewhopError, with the service's own code and message.

    `api_key` is by default FEWHOP_API_KEY, or else FEWHOP_READ_KEY.

    `task` is for the calls that name none, on a server that has several.

    A call that gets no answer, or a 503, is sent up to `retries` more times. With
    `read_own_writes`, each read waits until its server has this client's last change.
    """

    _pool = httpx.Client

    def predict(self, nodes: Nodes, model: str | None = None, **options: object) -> Reply:
        """Ask for predictions. The arguments and the reply are those of `Predictor.predict`."""
        return self._run(self._calls.predict(nodes, model, options))

    def change(self, *, idempotency_key: str | None = None, **parts: Unpack[ChangeParts]) -> int:
        """Apply one change, once however often it has to be sent, and return its graph version.

        A column or a class that the graph lacks is refused, unless `extend` is true. A change to
        stored rows holds from its `at` on, or with `correct` for the past too.
        """
        return self._run(self._calls.change(idempotency_key, parts))

    def graph(self) -> Graph:
        """Return the graph's version and size."""
        return self._run(self._calls.graph())

    def tasks(self) -> list[ServedTask]:
        """Return the tasks that the server has, each with the release that it serves."""
        return self._run(self._calls.tasks())

    def node(self, id: str | int, *, offset: int = 0, limit: int = 100) -> StoredNode:
        """Return a stored node, and a page of its neighbours."""
        return self._run(self._calls.node(id, offset, limit))

    def row(
        self,
        id: str | int,
        *,
        table: str | None = None,
        task: str | None = None,
        at: When = None,
        offset: int = 0,
        limit: int = 100,
    ) -> StoredRow:
        """Return a row, by default of the task's table, and its versions and timeline by `at`."""
        return self._run(self._calls.row(id, table, task, at, offset, limit))

    def close(self) -> None:
        """Close its connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Call[Result]) -> Result:
        outcome: Outcome = None
        while True:
            try:
                step, outcome = call.send(outcome), None
            except StopIteration as end:
                return cast(Result, end.value)
            if isinstance(step, float):
                time.sleep(step)
                continue
            try:
                outcome = self._http.send(step)
            except httpx.HTTPError as error:
                outcome = error


class AsyncClient(_Connected[httpx.AsyncClient]):
    """It has the same calls as `Client`, for asyncio."""

    _pool = httpx.AsyncClient

    async def predict(self, nodes: Nodes, model: str | None = None, **options: object) -> Reply:
        """Ask for predictions, as `Client.predict` does."""
        return await self._run(self._calls.predict(nodes, model, options))

    async def change(
        self, *, idempotency_key: str | None = None, **parts: Unpack[ChangeParts]
    ) -> int:
        """Apply one change and return its graph version, as `Client.change` does."""
        return await self._run(self._calls.change(idempotency_key, parts))

    async def graph(self) -> Graph:
        """Return the graph's version and size."""
        return await self._run(self._calls.graph())

    async def tasks(self) -> list[ServedTask]:
        """Return the tasks that the server has, each with the release that it serves."""
        return await self._run(self._calls.tasks())

    async def node(self, id: str | int, *, offset: int = 0, limit: int = 100) -> StoredNode:
        """Return a stored node, and a page of its neighbours."""
        return await self._run(self._calls.node(id, offset, limit))

    async def row(
        self,
        id: str | int,
        *,
        table: str | None = None,
        task: str | None = None,
        at: When = None,
        offset: int = 0,
        limit: int = 100,
    ) -> StoredRow:
        """Return a row, by default of the task's table, and its versions and timeline by `at`."""
        return await self._run(self._calls.row(id, table, task, at, offset, limit))

    async def aclose(self) -> None:
        """Close its connections."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, call: Call[Result]) -> Result:
        outcome: Outcome = None
        while True:
            try:
                step, outcome = call.send(outcome), None
            except StopIteration as end:
                return cast(Result, end.value)
            if isinstance(step, float):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self._http.send(step)
            except httpx.HTTPError as error:
                outcome = error

"""The routes under /v1 as methods, over one pool of connections."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter
from pydantic_core import to_json

from fewhop.core.errors import FewhopError
from fewhop.core.messages import Reply, as_list

_REPLY = TypeAdapter(Reply)


class Client:
    """Raises FewhopError, with the service's own code and message. Any thread may use it."""

    def __init__(self, url: str = "http://127.0.0.1:8000", *, timeout: float = 30) -> None:
        self._http = httpx.Client(base_url=url, timeout=timeout)

    def predict(
        self,
        nodes: Iterable[str | int | Mapping[str, Any]],
        model: str | None = None,
        *,
        top_k: int = 5,
        skip_unknown: bool = False,
        min_graph_version: int | None = None,
        assume: Mapping[str, Any] | None = None,
    ) -> Reply:
        """The same as `Predictor.predict`."""
        path = "/v1/predict" if model is None else f"/v1/models/{quote(model, safe='')}/predict"
        body = {
            "nodes": as_list(nodes, "nodes"),
            "top_k": top_k,
            "skip_unknown": skip_unknown,
            "min_graph_version": min_graph_version,
            "assume": assume,
        }
        return _REPLY.validate_python(self._post(path, body, {}))

    def change(
        self,
        *,
        upsert_nodes: Iterable[Mapping[str, Any]] = (),
        add_edges: Iterable[Sequence[str | int]] = (),
        remove_edges: Iterable[Sequence[str | int]] = (),
        remove_nodes: Iterable[str | int] = (),
        idempotency_key: str | None = None,
    ) -> int:
        """Apply one change, and return its graph version for use as `min_graph_version`."""
        parts = {
            "upsert_nodes": upsert_nodes,
            "add_edges": add_edges,
            "remove_edges": remove_edges,
            "remove_nodes": remove_nodes,
        }
        body = {name: as_list(part, name) for name, part in parts.items()}
        headers = {} if idempotency_key is None else {b"idempotency-key": idempotency_key.encode()}
        return int(self._post("/v1/graph/changes", body, headers)["graph_version"])

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _post(self, path: str, body: object, headers: dict[bytes, bytes]) -> Any:
        try:
            content = to_json(body, fallback=lambda value: value.tolist())  # arrays and tensors
        except (ValueError, AttributeError) as error:
            raise FewhopError(f"The request cannot be written as JSON: {error}.") from error
        where = self._http.base_url.copy_with(userinfo=b"")
        try:
            headers = {b"content-type": b"application/json", **headers}
            response = self._http.post(path, content=content, headers=headers)
        except httpx.HTTPError as error:
            raise FewhopError(f"No answer from {where}: {error}.", "unreachable") from error
        try:
            fields = response.json()
            if response.is_success:
                return fields
            failure = FewhopError(fields["error"]["message"], fields["error"]["code"])
        except (ValueError, LookupError, TypeError):
            message = f"{where} answered {response.status_code}, and not as fewhop does."
            failure = FewhopError(message, "unreachable")
        raise failure

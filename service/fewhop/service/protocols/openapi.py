"""OpenAPI for the routes that read their own body, with examples that work on the graph served."""

import json
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.schema.change import Change
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.admission import PROBES
from fewhop.service.http.direct import DirectRoute
from fewhop.service.protocols.examples import ExampleRequests, example_requests
from fewhop.service.protocols.kserve_messages import InferenceRequest

_REFERENCE = "#/components/schemas/{model}"
_DEADLINE = {
    "name": "Deadline-Ms",
    "in": "header",
    "description": "Answer 503 rather than take longer than this.",
    "schema": {"type": "integer", "minimum": 0, "maximum": 999_999_999},
}


def predict_body(dispatcher: Dispatcher) -> dict[str, Any]:
    """Describe the body of a request for predictions."""
    examples = {
        title + suffix: body
        for suffix, found in _examples_by_task(dispatcher)
        for title, body in found.predictions.items()
    }
    return _body(PredictRequest, examples)


def change_body(view: GraphView) -> dict[str, Any]:
    """Describe the body of a change, and its header."""
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A change that is sent again with its key gets its first answer. With no "
        "key, a repeat that adds or removes rows of a log gets 409 for ten minutes.",
        "schema": {"type": "string"},
    }
    return _body(Change, example_requests(view).changes) | {"parameters": [key]}


def inference_body(dispatcher: Dispatcher) -> dict[str, Any]:
    """Describe the body of a request in the Open Inference Protocol, and its binary reply."""
    examples: dict[str, Any] = {}
    for suffix, found in _examples_by_task(dispatcher):
        ids = found.stored_ids
        tensor = {"name": "node_ids", "shape": [len(ids)], "datatype": "BYTES", "data": ids}
        chosen = {"parameters": found.choice} if found.choice else {}
        examples[f"Stored nodes{suffix}"] = {"inputs": [tensor], **chosen}
        for title, options in found.assumptions.items():
            parameters = options | {"assume": json.dumps(options["assume"])}
            examples[title + suffix] = {"inputs": [tensor], "parameters": parameters}
    body = _body(InferenceRequest, examples)
    return body | {"replies": {"application/octet-stream": {}}}


def model_names(dispatcher: Dispatcher) -> list[str]:
    """Return the name of each model that any task has."""
    releases = dispatcher.releases.loaded.values()
    return list(dict.fromkeys(name for each in releases for name in each.scorer.models))


def in_path(name: str, choices: Iterable[str]) -> dict[str, Any]:
    """Describe a parameter of a path, which takes one of `choices`."""
    schema = {"type": "string", "enum": list(choices)}
    return {"name": name, "in": "path", "required": True, "schema": schema}


def completed(
    document: dict[str, Any], routes: Iterable[DirectRoute], keyed: bool
) -> dict[str, Any]:
    """Return a copy of FastAPI's document, with what it cannot know, as that stands now."""
    document = deepcopy(document)
    paths, components = document["paths"], document["components"]
    components["schemas"] |= _request_schemas()
    for route in routes:
        if route.include_in_schema:
            operation, given = paths[route.path]["post"], route.documented()
            operation["requestBody"] = given["requestBody"]
            operation["parameters"] = [*given.get("parameters", ()), _DEADLINE]
            operation["responses"]["200"]["content"] |= given.get("replies", {})
    for operation in (each for methods in paths.values() for each in methods.values()):
        for status in operation["responses"].keys() - {"200"}:  # whatever the route itself gives
            (content,) = operation["responses"][status]["content"].values()
            operation["responses"][status]["content"] = {"application/json": content}
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in paths.keys() - PROBES:
            for operation in paths[path].values():
                operation["security"] = [{"key": []}]
    return document


def _examples_by_task(dispatcher: Dispatcher) -> Iterator[tuple[str, ExampleRequests]]:
    """Yield the examples of each task that is served, after the words that end their titles."""
    view = dispatcher.replica.view
    for task in dispatcher.releases.loaded:
        if task in view.schema.tasks:
            yield "" if dispatcher.releases.only else f" ({task})", example_requests(view, task)


@cache
def _request_schemas() -> dict[str, Any]:
    kinds = PredictRequest, Change, InferenceRequest
    _, found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_REFERENCE)
    return dict(found["$defs"])


def _body(kind: type, examples: dict[str, Any]) -> dict[str, Any]:
    content = {
        "schema": {"$ref": _REFERENCE.format(model=kind.__name__)},
        "examples": {title: {"value": value} for title, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}

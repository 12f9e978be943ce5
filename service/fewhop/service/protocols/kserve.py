"""The Open Inference Protocol (KServe V2) over REST. A model's version is its release.

A request chooses its task in the parameter `task`, or in the model's name: `churn.teacher` is the
teacher of the task churn, and `churn` is that task's default student.
"""

from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from fastapi import FastAPI, Response

from fewhop.core.decisions.lines import body_of
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.inference.messages import Reply, TimedReply
from fewhop.core.inference.scorer import DEFAULT
from fewhop.core.releases.by_task import ByTask
from fewhop.core.releases.tasks import task_needed
from fewhop.service.engine.dispatch import Dispatcher, Job
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.http.direct import errors, post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.replies import InferenceFailure
from fewhop.service.protocols import kserve_messages, openapi
from fewhop.service.protocols.probes import check_ready

_MODEL, _VERSION = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"


@dataclass(frozen=True)
class ServerMetadata:
    name: str
    version: str
    extensions: list[str]


@dataclass(frozen=True)
class TensorMetadata:
    name: str
    datatype: str
    shape: list[int]


@dataclass(frozen=True)
class ModelMetadata:
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    classes: tuple[str, ...]
    """In the order of the columns of `scores`."""


@dataclass(frozen=True)
class ModelReady:
    name: str
    ready: bool


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add the routes under /v2."""
    get = partial(app.get, responses=errors(InferenceFailure))

    def documented(*more: dict[str, Any]) -> dict[str, Any]:
        names = openapi.model_names(dispatcher)
        if not dispatcher.releases.only:
            for task, served in dispatcher.releases.loaded.items():
                names += task, *(f"{task}.{model}" for model in served.scorer.models)
        name = openapi.in_path("name", dict.fromkeys(names))
        return openapi.inference_body(dispatcher) | {"parameters": [name, *more]}

    def with_version() -> dict[str, Any]:
        numbers = sorted({each.number for each in dispatcher.releases.loaded.values()})
        return documented(openapi.in_path("version", map(str, numbers)))

    @post(app, f"{_VERSION}/infer", kserve_messages.InferenceReply, with_version, InferenceFailure)
    @post(app, f"{_MODEL}/infer", kserve_messages.InferenceReply, documented, InferenceFailure)
    async def infer(exchange: Exchange) -> Response:
        """Predict for stored nodes. The one input holds their ids, as BYTES or integers."""
        name, headers = exchange.parameters["name"], exchange.headers
        length = headers.get(b"inference-header-content-length")
        read = partial(kserve_messages.read, json_length=length)
        asked = await dispatcher.parse(read, await exchange.body())
        version = exchange.parameters.get("version")
        served, model = _serving(dispatcher, name, version, asked.question.task)
        if asked.request.model_name not in (None, name):
            raise FewhopError(
                f"model_name is {quoted(asked.request.model_name)}, but the path names "
                f"{quoted(name)}. Make them the same, or leave model_name out."
            )
        decision = served.decision
        wanted = asked.outputs([output.name for output in decision.tensor_outputs], "embedding")
        fields: dict[str, Any] = {"embedding": "embedding" in wanted}
        if not served.scorer.manifest.ranking:
            if asked.parameters.top_k is not None:
                raise FewhopError(
                    "parameters.top_k: it is for a ranking, and this task is none. Leave it out."
                )
            fields["top_k"] = len(decision.classes) if "scores" in wanted else 1
        if not dispatcher.releases.only:  # The decision log has the request as /v1 takes it.
            fields["task"] = served.task
        request = asked.question.model_copy(update=fields)
        if timeout := asked.parameters.timeout:
            exchange.deadline = min(exchange.deadline, perf_counter() + timeout / 1e6)
        view = await dispatcher.view(asked.parameters.min_graph_version)
        job = Job(served, model, view, request, exchange.deadline)
        reply = await dispatcher.predict(job)
        if dispatcher.recorder:
            dispatcher.recorder.record(
                exchange.asked(body_of(request)), served, view, request, reply
            )
        return _response(reply, served, wanted, asked.request.id, request.task)

    @get("/v2")
    async def server_metadata() -> ServerMetadata:
        """The server's name and version, and the protocol's extensions that it has."""
        return ServerMetadata("fewhop", app.version, ["binary_tensor_data"])

    @get("/v2/health/live")
    async def server_live() -> dict[str, bool]:
        """The process answers."""
        return {"live": True}

    @get("/v2/health/ready")
    async def server_ready() -> dict[str, bool]:
        """The models are warm, and the server is not stopping."""
        check_ready(dispatcher)
        return {"ready": True}

    @get(_MODEL)
    async def model_metadata(name: str) -> ModelMetadata:
        """A model's input, outputs and classes. `default` is the default student."""
        return _metadata(_serving(dispatcher, name, None)[0], name)

    @get(_VERSION)
    async def version_metadata(name: str, version: str) -> ModelMetadata:
        """A model's input, outputs and classes, if that release is being served."""
        return _metadata(_serving(dispatcher, name, version)[0], name)

    @get(f"{_MODEL}/ready")
    async def model_ready(name: str) -> ModelReady:
        """Whether the model is loaded. If not, 404."""
        return ModelReady(name, bool(_serving(dispatcher, name, None)))

    @get(f"{_VERSION}/ready")
    async def version_ready(name: str, version: str) -> ModelReady:
        """Whether the model is loaded, and is of that release. If not, 404."""
        return ModelReady(name, bool(_serving(dispatcher, name, version)))


def _serving(
    dispatcher: Dispatcher, name: str, version: str | None, task: str | None = None
) -> tuple[LoadedRelease, str]:
    """Return the release and the model that a path and the parameter `task` name."""
    releases = dispatcher.releases
    in_name, model = _split(releases, name)
    if in_name is not None and task not in (None, in_name):
        raise FewhopError(
            f"parameters.task is {quoted(task)}, but the path names {quoted(in_name)}. Make them "
            "the same, or leave the parameter out."
        )
    task = in_name or task
    if task is None and releases.implied is None:
        way = 'the parameter "task", or with the model\'s name, as TASK or TASK.MODEL'
        raise task_needed(releases.names, way)
    served = releases.get(task)
    # The protocol has no call without a name, so `default` follows each release's choice.
    model = served.scorer.resolve(None if model == DEFAULT else model)
    if version not in (None, str(served.number)):
        raise FewhopError(
            f"Release {served.number} is being served, not {quoted(version)}. "
            "Leave the version out to follow promotions.",
            "unknown_model",
        )
    return served, model


def _split(releases: ByTask[LoadedRelease], name: str) -> tuple[str | None, str]:
    """Return the task that a model's name holds, if any, and the name of the model itself."""
    if name == DEFAULT or any(name in each.scorer.models for each in releases.loaded.values()):
        return None, name
    if name in releases.names:
        return name, DEFAULT
    task, _, model = name.rpartition(".")
    if task in releases.names:
        return task, model
    if not releases.only:
        raise FewhopError(
            f"There is no model {quoted(name)}. Name one as TASK or TASK.MODEL, where TASK is one "
            f"of: {listed(releases.names, 50)}.",
            "unknown_model",
        )
    return None, name


def _metadata(served: LoadedRelease, name: str) -> ModelMetadata:
    inputs = [TensorMetadata("node_ids", "BYTES", [-1])]
    outputs = [
        TensorMetadata(output.name, output.datatype, [-1, *output.shape])
        for output in served.decision.tensor_outputs
    ]
    classes = served.decision.classes
    return ModelMetadata(name, [str(served.number)], "fewhop", inputs, outputs, classes)


def _response(
    reply: Reply, served: LoadedRelease, wanted: dict[str, bool], id: str | None, task: str | None
) -> Response:
    parameters: dict[str, int | str] = {"graph_version": reply.graph_version}
    if isinstance(reply, TimedReply):
        parameters["at"] = reply.at
    if task is not None:
        parameters["task"] = task
    if reply.warnings:
        parameters["warnings"] = " ".join(reply.warnings)
    fields = {
        "model_name": reply.model,
        "model_version": str(reply.release),
        **({} if id is None else {"id": id}),
        "parameters": parameters,
    }
    tensors = served.decision.tensors(reply.predictions, wanted)
    if "embedding" in wanted:
        embeddings = np.array([p.embedding for p in reply.predictions])
        width = served.scorer.manifest.models[reply.model].embedding or 0
        tensors["embedding"] = embeddings.reshape(-1, width)
    text, binary = kserve_messages.write(fields, tensors, wanted)
    if binary is None:
        return Response(text, media_type="application/json")
    headers = {"Inference-Header-Content-Length": str(len(text))}
    return Response(text + binary, headers=headers, media_type="application/octet-stream")

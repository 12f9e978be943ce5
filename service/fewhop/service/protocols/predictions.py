"""Predictions, by one model or by each side by side."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import FastAPI, Response

from fewhop.core.decisions.lines import CONSOLE
from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import agrees
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.releases.release import TEACHER
from fewhop.core.schema.times import now
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.http.direct import post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.replies import Json
from fewhop.service.limits import parse_request
from fewhop.service.protocols import openapi


@dataclass(frozen=True)
class Comparison:
    results: dict[str, Reply]
    agreement: dict[str, float]
    """The share of nodes to which each model gives the teacher's label, or a value that is off
    by at most a quarter of the width of the teacher's interval."""
    speedup: dict[str, float]
    """The teacher's total time over each model's. On the CPU these are processor times."""


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    def documented() -> dict[str, Any]:
        return openapi.predict_body(dispatcher.replica.view)

    def with_name() -> dict[str, Any]:
        return documented() | {
            "parameters": [openapi.in_path("name", dispatcher.served.scorer.models)]
        }

    def quick(exchange: Exchange) -> bool:
        served, name = dispatcher.choose(exchange.parameters.get("name"))
        asked, view = parse_request(exchange.content), dispatcher.replica.view
        then = partial(done, exchange, served, view, asked)
        return dispatcher.submit(served, view, asked, name, exchange.deadline, then)

    def done(
        exchange: Exchange,
        served: LoadedRelease,
        view: GraphView,
        asked: PredictRequest,
        result: Reply | Exception,
    ) -> None:
        if isinstance(result, Exception):
            return exchange.finish(result)
        try:
            response = answer(exchange, served, view, asked, result)
        except Exception as error:
            return exchange.finish(error)
        exchange.finish(response)
        return dispatcher.observe(served.scorer, view, asked, result)  # once the reply has gone

    @post(app, CONSOLE + "models/{name}/predict", Reply, None)
    @post(app, "/v1/models/{name}/predict", Reply, with_name, quick=quick)
    @post(app, "/v1/predict", Reply, documented, quick=quick)
    async def predict(exchange: Exchange) -> Response:
        """Predict with the default student, or a named model. `teacher` is the teacher."""
        served, name = dispatcher.choose(exchange.parameters.get("name"))
        asked = await dispatcher.parse(parse_request, await exchange.body())
        view = await dispatcher.view(asked.min_graph_version)
        typical = not exchange.path.startswith(CONSOLE)
        reply = await dispatcher.predict(served, view, asked, name, exchange.deadline, typical)
        return answer(exchange, served, view, asked, reply)

    def answer(
        exchange: Exchange,
        served: LoadedRelease,
        view: GraphView,
        asked: PredictRequest,
        reply: Reply,
    ) -> Response:
        """Each prediction of these routes passes here, by the short way or the long."""
        if dispatcher.recorder:
            dispatcher.recorder.record(exchange.asked(), served, view, asked, reply)
        return Json(reply)

    @post(app, "/v1/compare", Comparison, documented)
    async def compare(exchange: Exchange) -> Response:
        """Run one request through each model in turn, at one graph version."""
        served = dispatcher.served
        scorer = served.scorer
        if TEACHER not in scorer.manifest.models:
            scorer.resolve(TEACHER)  # which says why
        if TEACHER not in scorer.models:
            raise FewhopError(
                "There is no teacher here to compare with. Name it in --models.", "unknown_model"
            )
        asked = await dispatcher.parse(parse_request, await exchange.body())
        if asked.fallback:
            raise FewhopError("fallback: a comparison runs each model by itself. Leave it out.")
        view = await dispatcher.view(asked.min_graph_version)
        if view.tables and asked.at is None:
            asked = asked.model_copy(update={"at": now()})
        # The teacher goes last, since it leaves the processor's caches cold.
        names = sorted(scorer.models, key=lambda name: name == TEACHER)
        results = {
            name: await dispatcher.measure(served, view, asked, name, exchange.deadline)
            for name in names
        }
        if dispatcher.recorder:
            dispatcher.recorder.record(exchange.asked(), served, view, asked, *results.values())
        return Json(_compared(results))


def _compared(results: dict[str, Reply]) -> Comparison:
    teacher = results[TEACHER]

    def agreement(other: Reply) -> float:
        pairs = zip(teacher.predictions, other.predictions, strict=True)
        same = [agrees(ours, theirs) for theirs, ours in pairs]
        return sum(same) / len(same) if same else 1.0

    speedup = {n: teacher.timing_ms.total / reply.timing_ms.total for n, reply in results.items()}
    return Comparison(results, {n: agreement(reply) for n, reply in results.items()}, speedup)

"""Predictions, by one model or by each side by side.

A route here only translates. It parses the body, has the `Dispatcher` run `Scorer.predict_together`
in the right place, and writes the reply as JSON. `fewhop.core.inference` has the steps between.
"""

from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Response

from fewhop.core.decisions.lines import CONSOLE
from fewhop.core.errors import FewhopError, option
from fewhop.core.inference.messages import Reply
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import agrees
from fewhop.core.releases.release import TEACHER
from fewhop.service.engine.dispatch import Dispatcher, Job
from fewhop.service.http.direct import post
from fewhop.service.http.exchange import Exchange
from fewhop.service.http.replies import Json
from fewhop.service.parsing import parse_request
from fewhop.service.protocols import openapi


@dataclass(frozen=True)
class Comparison:
    """Each model's reply to one request, and how it compares with the teacher's."""

    results: dict[str, Reply]
    agreement: dict[str, float]
    """The share of nodes to which each model gives the teacher's label, or its first item, or
    a value that is off by at most a quarter of the width of the teacher's interval."""
    speedup: dict[str, float]
    """The teacher's total time over each model's. On the CPU these are processor times."""


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add the routes that predict."""
    releases = dispatcher.releases

    def documented() -> dict[str, Any]:
        return openapi.predict_body(dispatcher)

    def documented_with_name() -> dict[str, Any]:
        name = openapi.in_path("name", openapi.model_names(dispatcher))
        return documented() | {"parameters": [name]}

    def respond(exchange: Exchange, job: Job, reply: Reply) -> Response:
        """Hand a reply to the decision log, if there is one, and write it as JSON."""
        if dispatcher.recorder:
            dispatcher.recorder.record(exchange.asked(), job.served, job.view, job.request, reply)
        return Json(reply)

    def try_predict_in_batch(exchange: Exchange) -> bool:
        """Answer a request that needs only a place in the next batch, as most do.

        This spares it the coroutine `predict`, which would add a tenth to its time. It returns
        False for a request that must wait or is large, and `predict` then starts over with it.
        """
        # Where there is one task, a full queue is known before parsing, so a refusal is cheap.
        served, name = releases.only, exchange.parameters.get("name")
        model = dispatcher.admit(served, name) if served else ""
        request = parse_request(exchange.content)
        if served is None or (request.task is not None and request.task != served.task):
            served, model = dispatcher.choose(request.task, name)
        job = Job(served, model, dispatcher.replica.view, request, exchange.deadline)

        def done(result: Reply | Exception) -> None:
            if isinstance(result, Exception):
                exchange.finish(result)
                return
            try:
                response = respond(exchange, job, result)
            except Exception as error:
                exchange.finish(error)
            else:
                exchange.finish(response)
                dispatcher.observe(job, result)  # The caller need not wait for this.

        return dispatcher.try_submit(job, done, exchange.loop)

    @post(app, CONSOLE + "models/{name}/predict", Reply, None)
    @post(app, "/v1/models/{name}/predict", Reply, documented_with_name, quick=try_predict_in_batch)
    @post(app, "/v1/predict", Reply, documented, quick=try_predict_in_batch)
    async def predict(exchange: Exchange) -> Response:
        """Predict with the default student, or a named model. `teacher` is the teacher."""
        name = exchange.parameters.get("name")
        if releases.only:
            dispatcher.admit(releases.only, name)
        request = await dispatcher.parse(parse_request, await exchange.body())
        served, name = dispatcher.choose(request.task, name)
        view = await dispatcher.view(request.min_graph_version)
        typical = not exchange.path.startswith(CONSOLE)
        job = Job(served, name, view, request, exchange.deadline, typical=typical)
        return respond(exchange, job, await dispatcher.predict(job))

    @post(app, "/v1/compare", Comparison, documented)
    async def compare(exchange: Exchange) -> Response:
        """Run one request through each model in turn, at one graph version."""
        request = await dispatcher.parse(parse_request, await exchange.body())
        served = releases.get(request.task)
        _check_has_teacher(served.scorer)
        if request.fallback:
            raise FewhopError("fallback: a comparison runs each model by itself. Leave it out.")
        view = await dispatcher.view(request.min_graph_version)
        results = {}
        # The teacher goes last, since it leaves the processor's caches cold.
        for name in sorted(served.scorer.models, key=lambda name: name == TEACHER):
            reply = await dispatcher.measure(Job(served, name, view, request, exchange.deadline))
            results[name] = reply
            if reply.as_of() != request.at:  # The others answer as of the same time as the first.
                request = request.model_copy(update={"at": reply.as_of()})
        if dispatcher.recorder:
            dispatcher.recorder.record(exchange.asked(), served, view, request, *results.values())
        return Json(_compared(results))


def _check_has_teacher(scorer: Scorer) -> None:
    if TEACHER not in scorer.manifest.models:
        scorer.resolve(TEACHER)  # It raises, and says why.
    if TEACHER not in scorer.models:
        raise FewhopError(
            f"There is no teacher here to compare with. Name it in {option('models')}.",
            "unknown_model",
        )


def _compared(results: dict[str, Reply]) -> Comparison:
    teacher = results[TEACHER]
    agreement, speedup = {}, {}
    for name, reply in results.items():
        pairs = zip(reply.predictions, teacher.predictions, strict=True)
        same = [agrees(own, teachers) for own, teachers in pairs]
        agreement[name] = sum(same) / len(same) if same else 1.0
        speedup[name] = teacher.timing_ms.total / reply.timing_ms.total
    return Comparison(results=results, agreement=agreement, speedup=speedup)

"""Predictions, and the models that give them."""

from dataclasses import dataclass

from fastapi import FastAPI, Request, Response

from fewhop.core.errors import FewhopError
from fewhop.core.graph.schema import Field, Kind
from fewhop.core.messages import Reply
from fewhop.core.releases.release import TEACHER
from fewhop.core.releases.report import ModelReport
from fewhop.service import openapi
from fewhop.service.dispatch import Dispatcher
from fewhop.service.limits import read_body
from fewhop.service.replies import reply
from fewhop.service.routes.direct import post


@dataclass(frozen=True)
class Comparison:
    results: dict[str, Reply]
    agreement: dict[str, float]
    """The share of nodes to which each model gives the teacher's label."""
    speedup: dict[str, float]
    """The teacher's total time over each model's."""


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    categories: tuple[str, ...]
    """Of a category, or the members of a set."""
    length: int | None
    """Of a vector."""


@dataclass(frozen=True)
class Models:
    release: int
    default_model: str
    models: dict[str, ModelReport]
    classes: tuple[str, ...]
    multilabel: bool
    positive_class: str | None
    metric: str
    schema: list[Feature]
    edge_columns: tuple[str, ...]
    runtime: str
    device: str


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    scorer = dispatcher.scorer
    body = openapi.predict_body(dispatcher.replica.view)
    report = scorer.release.report()

    async def answer(request: Request, name: str) -> Response:
        asked = await dispatcher.parse(await read_body(request))
        view = await dispatcher.view(asked.min_graph_version)
        return reply(await dispatcher.predict(view, asked, name))

    @post(app, "/v1/predict", Reply, body)
    async def predict(request: Request) -> Response:
        """Classify nodes with the release's default student."""
        return await answer(request, scorer.default)

    @post(app, "/v1/models/{name}/predict", Reply, body | openapi.model_name(scorer.models))
    async def predict_with_model(request: Request) -> Response:
        """Classify nodes with a named model. `teacher` is the teacher."""
        return await answer(request, scorer.resolve(request.path_params["name"]))

    @post(app, "/v1/compare", Comparison, body)
    async def compare(request: Request) -> Response:
        """Run one request through each model in turn, at one graph version."""
        if TEACHER not in scorer.manifest.models:
            scorer.resolve(TEACHER)  # which says why
        if TEACHER not in scorer.models:
            raise FewhopError(
                "There is no teacher here to compare with. Name it in --models.", "unknown_model"
            )
        asked = await dispatcher.parse(await read_body(request))
        view = await dispatcher.view(asked.min_graph_version)
        # The teacher goes last, since it leaves the processor's caches cold.
        names = sorted(scorer.models, key=lambda name: name == TEACHER)
        return reply(
            _compared({name: await dispatcher.predict(view, asked, name) for name in names})
        )

    @app.get("/v1/models")
    async def models() -> Models:
        """The release, its models with their scores, and what they read and give."""
        runtime = scorer.models[scorer.default].runtime
        return Models(
            scorer.manifest.release,
            scorer.default,
            {name: report.models[name] for name in scorer.models},
            scorer.manifest.classes,
            scorer.manifest.multilabel,
            scorer.manifest.positive_class,
            report.metric,
            list(map(_feature, scorer.schema.fields.values())),
            scorer.schema.edge_columns,
            runtime.name,
            runtime.device,
        )


def _feature(field: Field) -> Feature:
    kind = field.first.kind
    categories = field.members if kind == "set" else field.first.categories
    return Feature(field.name, kind, categories, len(field.members) if kind == "vector" else None)


def _compared(results: dict[str, Reply]) -> Comparison:
    teacher = results[TEACHER]

    def agreement(other: Reply) -> float:
        pairs = zip(teacher.predictions, other.predictions, strict=True)
        same = [{*first.labels} == {*second.labels} for first, second in pairs]
        return sum(same) / len(same) if same else 1.0

    return Comparison(
        results,
        {name: agreement(result) for name, result in results.items()},
        {
            name: teacher.timing_ms.total / result.timing_ms.total
            for name, result in results.items()
        },
    )

"""The encoder that gives a plan's features and nothing else."""

from typing import ClassVar

from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import PastFields
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array


class FeatureEncoder(TableEncoder):
    """Gives only the `features` that `TableEncoder` describes."""

    name: ClassVar[str] = "features"
    version: ClassVar[int] = 1

    features: tuple[Feature, ...] = Field(min_length=1)

    @classmethod
    def fitted(cls, unit: int, features: tuple[Feature, ...], view: GraphView) -> "FeatureEncoder":
        """Return the encoder that gives these features of the view's tables."""
        reach = Reach.of(view.as_layout(TableView).storage.schema)
        return cls(unit=unit, tables=reach.tables, links=reach.links, features=features)

    def _inputs(self, past: PastFields, seeds: Array) -> Inputs:
        return {}

    def _fits(self, schema: StoredSchema, past: PastFields) -> bool:
        return True

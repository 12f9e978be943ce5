"""What the encoders of linked tables have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.encoders.temporal.features.kernel import compute, seed_matrix
from fewhop.core.encoders.temporal.features.program import Program
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.encoders.temporal.plan import Plan, misfit, plan_for
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import PastFields, past_of
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array

_SEEDS_PER_RUN = 256


class TableEncoder(Encoder):
    """An encoder that reads a `TableView`, in which a seed is a row's key and a time.

    Its kernels walk the relations that it names, and write into arrays whose widths a release has
    stored. They check no bounds, so `encode` first makes sure that the two agree.
    """

    layout: ClassVar[type[GraphView]] = TableView
    bounded: ClassVar[bool] = True

    unit: int = Field(ge=1)
    """The microseconds by which ages and windows are measured."""
    tables: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    """This and `tables` are its `Reach`. It reads nothing that the graph has gained since."""
    features: tuple[Feature, ...] = ()
    """With a plan, it also gives `features` [seeds, features], each in its own units or NaN."""

    @property
    def time_unit(self) -> int:
        return self.unit

    def encode(self, view: GraphView, seeds: Seeds, scaling: Scaling) -> Iterator[Inputs]:
        tables = view.as_layout(TableView).storage
        plan = plan_for(tables, scaling, Reach(self.tables, self.links))
        past = past_of(tables, plan)
        program = self._program(plan, past, scaling)
        matrix = seed_matrix(seeds)
        for start in range(0, len(matrix), _SEEDS_PER_RUN):
            run = slice(start, start + _SEEDS_PER_RUN)
            inputs = self._inputs(past, matrix[run])
            if program:
                walks = seeds.walks[run] if isinstance(seeds, Pairs) else None
                inputs["features"] = compute(program, tables, past, matrix[run], walks)
            yield inputs

    def prepare(self, view: GraphView, scaling: Scaling) -> int:
        tables = view.as_layout(TableView).storage
        plan = plan_for(tables, scaling, Reach(self.tables, self.links))
        program = self._program(plan, past_of(tables, plan), scaling)
        return program.indexes.nbytes(tables) if program else 0

    def _program(self, plan: Plan, past: PastFields, scaling: Scaling) -> Program | None:
        """Return the program of its features, if it has any. Raises unless it fits the graph."""
        if id(self) not in plan.fitting:
            if not self._fits(plan.read, past):
                raise misfit(plan.schema)
            made = Program.of(self.features, plan, scaling) if self.features else None
            plan.fitting[id(self)] = self, made
        program: Program | None = plan.fitting[id(self)][1]
        return program

    @abstractmethod
    def _inputs(self, past: PastFields, seeds: Array) -> Inputs:
        """Return the inputs for one run of `seeds` [seeds, 2], as kernels take them."""

    @abstractmethod
    def _fits(self, schema: StoredSchema, past: PastFields) -> bool:
        """Say whether its kernels would fill exactly the arrays that `_inputs` makes for them."""

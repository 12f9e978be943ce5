"""What a manifest stores of a ranking's candidates, and how they are found in a view."""

from itertools import groupby
from typing import get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.candidates.definitions import (
    MOST_WALKS,
    PLACES,
    ItemWalk,
    Start,
)
from fewhop.core.encoders.temporal.candidates.kernel import Program, fill_candidates
from fewhop.core.encoders.temporal.candidates.popular import Events, popular_items
from fewhop.core.encoders.temporal.features.kernel import seed_matrix
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.encoders.temporal.plan import CHILD, KEEP, PARENT, Plan, misfit, plan_for
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import past_of
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.tables import SEED_TIME, Tables
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.temporal.whole_tables import listed_whole
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.label_query import MAX_CANDIDATES

_NO_KEYS = np.empty(0, np.int64)


class CandidateFinder(BaseModel):
    """Finds the candidates of rows. It holds no state, and any thread may call it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    items: str
    """The table whose rows are ranked."""
    link: str
    """The link by which an event names an item."""
    horizon: int = Field(ge=1)
    only_new: bool = False
    most: int = Field(ge=1, le=MAX_CANDIDATES)
    """How many candidates a row gets."""
    walks: tuple[ItemWalk, ...] = Field(min_length=1, max_length=MOST_WALKS)
    """The first finds the items that the row has had before."""
    tables: tuple[str, ...]
    links: tuple[str, ...]
    """This and `tables` are its `Reach`."""

    def find(
        self,
        view: GraphView,
        seeds: Seeds,
        scaling: Scaling,
        *,
        at_least: int = 0,
        given: Array | None = None,
        excluded: Array = _NO_KEYS,
    ) -> tuple[Pairs, Array]:
        """Return the seeds' pairs, in their order, and how many each seed has.

        A seed gets `most`, or `at_least` so many, if the walks find them. It gets none of the keys
        that are `excluded`. Any distinct keys that are `given` are its candidates instead, and then
        the walks only weigh them.
        """
        tables = view.as_layout(TableView).storage
        plan, program, events = self._planned(tables, scaling)
        matrix, past = seed_matrix(seeds), past_of(tables, plan)
        width = min(max(self.most, at_least), MAX_CANDIDATES) if given is None else len(given)
        items = np.empty((len(seeds), width), np.int64)
        if given is not None:
            assert width <= MAX_CANDIDATES
            items[:] = given
        listed, end = listed_whole(tables, events.listed).stack, 0
        counts = np.empty(len(seeds), np.int64)
        walks = np.full((len(seeds), width, 2 * len(self.walks)), np.nan, np.float32)
        for at, alike in groupby(matrix[:, SEED_TIME].tolist()):
            start, end = end, end + len(list(alike))
            fill_candidates(
                past,
                program,
                listed,
                popular_items(tables, plan, events, at),
                matrix[start:end],
                horizon=self.horizon,
                only_new=self.only_new,
                excluded=excluded,
                are_given=given is not None,
                out=(items[start:end], counts[start:end], walks[start:end]),
            )
        nodes, moments = matrix.repeat(counts, axis=0).T
        if len(seeds) == 1:  # Most requests come this way, and a mask would copy.
            count = len(nodes)
            return Pairs(nodes, moments, items=items[0, :count], walks=walks[0, :count]), counts
        is_filled = np.arange(width) < counts[:, None]
        return Pairs(nodes, moments, items=items[is_filled], walks=walks[is_filled]), counts

    def prepare(self, view: GraphView, scaling: Scaling) -> None:
        """Build the lists that it needs on a view, which `find` would otherwise wait for."""
        tables = view.as_layout(TableView).storage
        listed_whole(tables, self._planned(tables, scaling)[2].listed)

    def _planned(self, tables: Tables, scaling: Scaling) -> tuple[Plan, Program, Events]:
        plan = plan_for(tables, scaling, Reach(self.tables, self.links))
        if id(self) not in plan.fitting:
            try:
                plan.fitting[id(self)] = self, self._laid_out(plan)
            except (KeyError, ValueError) as error:
                raise misfit(plan.schema) from error
        program, events = plan.fitting[id(self)][1]
        return plan, program, events

    def _laid_out(self, plan: Plan) -> tuple[Program, Events]:
        """Number the walks' links. Kernels check no bounds, so one that does not fit raises."""
        read, link = plan.read, plan.read.relation_numbers[self.link]
        events, items = int(plan.relations[link, CHILD]), read.numbers[self.items]
        first_tables = {"row": read.entity_table, "events": events}
        stored = [plan.schema.numbers[table.name] for table in read.tables]
        walks, hops = [], []
        for walk in self.walks:
            table = first_table = first_tables.get(walk.start, items)
            for hop in walk.hops:
                relation = read.relation_numbers[hop.link]
                near, far = (PARENT, CHILD) if hop.latest else (CHILD, PARENT)
                if plan.relations[relation, near] != table:
                    raise ValueError(f"{hop.link} is a link of another table")
                table = plan.relations[relation, far]
                hops.append((relation, hop.latest, hop.origins))
            if table != items or self.walks[0].start != "row":
                raise ValueError(f"{walk.name} does not lead to the items")
            start, keep = get_args(Start).index(walk.start), plan.tables[first_table, KEEP]
            walks.append((start, stored[first_table], keep, len(hops)))
        doublings = np.log2(1 + np.arange(PLACES))
        chances = [np.interp(doublings, range(len(w.chances)), w.chances) for w in self.walks]
        program = Program(np.array(walks, np.int64), np.array(hops, np.int64), np.array(chances))
        wants_newest = any(walk.start == "items" for walk in self.walks)
        listed = (stored[events], stored[items]) if wants_newest else (stored[events],)
        return program, Events(listed, link, self.horizon)

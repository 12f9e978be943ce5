"""What is particular to a request for a ranking: it may bring candidates, or exclude some."""

import numpy as np

from fewhop.core.graph.layouts import TableView
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.explain_features import explain_features
from fewhop.core.inference.messages import LISTED, Explanation, RankedItem, RankedPrediction
from fewhop.core.inference.ranker import Ranker, Shortlist
from fewhop.core.inference.row_question import RowQuestion
from fewhop.core.jit import Array
from fewhop.core.schema.ids import spellings


class RankQuestion(RowQuestion):
    """A question about which items some rows want next. `Question` explains the methods.

    A row's pairs fill a call of the network, so it gains nothing by waiting for other requests.
    """

    _lists: list[list[RankedItem]]
    _given: Array | None
    _excluded: Array
    """These are the keys of the request's own candidates, and of the items that it excludes."""

    def find_seeds(self, batch: Batch) -> None:
        request, table = self.request, self._view.schema.tables[self._ranker.finder.items]
        excluded = {table.key(form) for each in request.exclude or () for form in spellings(each)}
        self._lists, self._given, self._excluded = [], None, np.array([*excluded], np.int64)
        if request.candidates is not None:
            keys = {self._candidate(*each) for each in enumerate(request.candidates)}
            self._given = np.array(sorted(filter(None, keys - excluded)), np.int64)
        super().find_seeds(batch)

    def _add_seeds(self, batch: Batch, view: TableView, nodes: list[int]) -> list[int]:
        request = self.request
        shortlists, seconds = self._ranker.rank(
            view,
            view.seeds(nodes, self._at),
            request.top_k if "top_k" in request.model_fields_set else LISTED,
            given=self._given,
            excluded=self._excluded,
            clock=batch.clock,
        )
        batch.network_seconds += seconds
        for index, shortlist in enumerate(shortlists):
            self._lists.append(shortlist.items)
            if request.explain:
                self._explanations[index] = self._explained(view, shortlist)
        return list(range(len(nodes)))

    def decide(self, scores: Array) -> None:
        for node_id, items in zip(self.ids, self._lists, strict=True):
            self.predictions.append(RankedPrediction(node_id, items, self._released.name))

    @property
    def _ranker(self) -> Ranker:
        assert isinstance(self._released.model, Ranker)
        return self._released.model

    def _candidate(self, position: int, item_id: str) -> int | None:
        """Return the key of a candidate. One that the graph lacks is treated as such a node is."""
        table = self._ranker.finder.items
        key = self._view.node(item_id, table, self._at)
        if key is None and not self._is_accepted:  # Only now is it worth cleaning the id.
            key = self._view.node(self._stored.stored_id(item_id, table), table, self._at)
        if key is None:
            if not self.request.skip_unknown:
                remedy = "Send it first or under assume, or set skip_unknown."
                raise self._view.unknown_id(item_id, f"candidates[{position}]", remedy, table)
            self._unknown[item_id] = None
        return key

    def _explained(self, view: TableView, shortlist: Shortlist) -> Explanation:
        """Explain each of the first few items, and return the explanation of the very first."""
        ranker, decision = self._ranker, self._released.decision
        for place, item in enumerate(shortlist.items[:LISTED]):
            pair = shortlist.pairs[shortlist.positions[place : place + 1]]
            (inputs,) = ranker.encoder.encode(view, pair, ranker.scaling)
            item.explanation = Explanation({}, [], explain_features(ranker, decision, inputs))
        first = shortlist.items[0].explanation if shortlist.items else None
        return first or Explanation({}, [])

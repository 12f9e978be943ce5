"""Two rankings that need no model: what is popular lately, and what a row has had most.

They read the events that pass the task's `where`, as a server held them at an example's time. Each
weighs an event by its age, under the half-life that does best on the validation examples. Of two
items that a row has had alike, the more popular comes first. Like a model, they list no item that
has been removed, and never the row itself.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fewhop.core.graph.data import NO_ROW, find_keys
from fewhop.core.inference.messages import LISTED
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.times import NEVER
from fewhop.training.data.queries.events import EventReader
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.queries.items import ItemHistory
from fewhop.training.data.queries.plan import plan_query
from fewhop.training.data.splits import EvalData

_HALF_LIVES = 1 / 16, 1 / 4, 1, 4, 16, np.inf
"""These are in horizons."""
_POPULAR = 20 * LISTED
"""So many popular items are looked at, for a row that has had some of them and wants new ones."""


class Baselines:
    """Ranks for some examples, which are known here by their positions in `Examples`."""

    def __init__(self, data: EvalData, examples: Array, sandbox: Sandbox) -> None:
        snapshot, query, times = data.view.snapshot, data.examples.task.query, data.seeds.times
        assert query is not None
        assert query.rank is not None
        assert times is not None
        self._data, self._query, self._moments = data, query, np.unique(times[examples])
        self._positions = self._moments.searchsorted(times)
        plan = plan_query(sandbox, snapshot.schema.tables, query)
        reader = EventReader(snapshot, plan.paths[0], plan.where, sandbox)
        events = reader.before(self._moments, None)
        columns = {"row": events.rows, "item": reader.linked(events, query.rank)}
        columns |= {"time": reader.times(events), "first": events.first, "end": events.end}
        self._events = pd.DataFrame(columns)[columns["item"] != NO_ROW]
        self.history = ItemHistory(snapshot, self._moments, sandbox)
        items = snapshot.table(snapshot.schema.item_table().name)
        self.item_hashes = hash_ids(items.ids())
        """The hash of each item's id, by its position in its table."""
        versions, self._removed_at = snapshot.history(items.schema.name), np.full(len(items), NEVER)
        # An item's last version comes last, and so decides.
        removals = np.maximum(versions.until, versions.removal_arrived)
        self._removed_at[find_keys(items.keys, versions.keys)] = removals

    def positions(self, examples: Array) -> Array:
        """Return the position of each example's time, as `history` takes it."""
        return np.asarray(self._positions[examples])

    def chosen(self, valid: Array, judged: Array) -> dict[str, Array]:
        """Return each baseline's lists for the `judged` examples, as `Decision.chosen` does."""
        popular = self._best(valid, lambda half_life: self._lists(valid, half_life, None))
        own = self._best(valid, lambda half_life: self._lists(valid, popular, half_life))
        return {
            "popularity": self._lists(judged, popular, None),
            "own past": self._lists(judged, popular, own),
        }

    def _best(self, valid: Array, lists: Callable[[float], Array]) -> float:
        kind, truth = self._data.kind, self._data.truth(valid)
        return max(_HALF_LIVES, key=lambda each: kind.judge(truth, lists(each), truth) or 0)

    def _lists(
        self, examples: Array, popular_half_life: float, own_half_life: float | None
    ) -> Array:
        """List each row's own items, if they have a half-life, and then the popular ones."""
        lists = np.zeros((len(examples), LISTED), np.uint64)
        for position in np.unique(self._positions[examples]).tolist():
            lines = np.flatnonzero(self._positions[examples] == position)
            asked = pd.DataFrame({"line": lines, "row": self._data.examples.rows[examples[lines]]})
            events = self._events
            events = events[(events["first"] <= position) & (position < events["end"])]
            events = events[self._removed_at[events["item"]] > self._moments[position]]
            # A row counts once for an item, however often it has had it.
            by_pair = self._weighed(events, position, popular_half_life).groupby(["item", "row"])
            popular = by_pair["weight"].max().groupby("item").sum()
            first_few = popular.nlargest(_POPULAR if self._query.only_new else 2 * LISTED)
            offers = asked.merge(pd.DataFrame({"item": first_few.index}), how="cross")
            if own_half_life is not None:
                own = events[events["row"].isin(asked["row"])]
                by_pair = self._weighed(own, position, own_half_life).groupby(["row", "item"])
                own = by_pair["weight"].sum().reset_index()
                own["popular"] = own["item"].map(popular)
                own = own.sort_values(["weight", "popular"], ascending=False, kind="stable")
                offers = pd.concat([own.merge(asked, on="row")[offers.columns], offers])
            if self._query.only_new:
                rows, items = offers["row"].to_numpy(), offers["item"].to_numpy()
                offers = offers[~self.history.had(rows, items, np.full(len(offers), position))]
            if self._data.view.schema.item_table().name == self._data.examples.task.table:
                offers = offers[offers["item"] != offers["row"]]
            offers = offers.drop_duplicates(["line", "item"])
            places = offers.groupby("line").cumcount().to_numpy()
            first = offers[places < LISTED]
            lists[first["line"], places[places < LISTED]] = self.item_hashes[first["item"]]
        return lists

    def _weighed(self, events: pd.DataFrame, position: int, half_life: float) -> pd.DataFrame:
        ages = (self._moments[position] - events["time"]) / self._query.horizon
        return events.assign(weight=0.5 ** (ages / half_life))

"""A release's inputs are chosen from the rows as its training examples read them."""

import numpy as np
import pytest

from fewhop.core.schema.change import Change
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time
from fewhop.training.data.row_scaling import LinkedRules
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import make_splits
from support.linked import day, holding

IDS = [f"a{number}" for number in range(200)]
CLOSED = [{"id": each, "limit": 0, "stage": "closed"} for each in IDS]


def inputs_of(view):
    split = np.repeat([Split.TRAIN, Split.VALID, Split.TEST], [120, 40, 40])
    data, _ = make_splits(view.compacted().with_splits(split), "inductive", seed=0)
    return [each for each in fit_scaling(data, LinkedRules()).inputs if each.table == "accounts"]


@pytest.mark.parametrize(
    "later", [{"upsert_rows": {"accounts": CLOSED}}, {"remove_rows": {"accounts": IDS[1::2]}}]
)
def test_change_after_the_examples_moves_no_input(later):
    rows = []
    for number, each in enumerate(IDS):
        fraud, due = number % 2, format_time(day(1 + number / 200))
        cells = {"limit": 100 + 800 * fraud, "stage": ["trial", "review"][fraud]}
        rows.append(("accounts", {"id": each, "at": "2020-01-01", **cells}))
        rows.append(("fraud", {"account": each, "at": due, "known": "2020-01-04", "fraud": fraud}))
    view = holding(rows)
    assert {each.category for each in inputs_of(view)} == {None, "trial", "review"}
    assert inputs_of(view.apply(Change(**later, at=format_time(day(50))))) == inputs_of(view)

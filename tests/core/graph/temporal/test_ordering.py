import numpy as np
import pytest

from fewhop.core.graph.temporal.ordering import order_by_two, stable_order
from fewhop.core.schema.ids import PackedIds

LIMITS = np.iinfo(np.int64)


@pytest.mark.parametrize("spread", [1, 50, 1 << 40, LIMITS.max])
@pytest.mark.parametrize("outliers", [[], [LIMITS.min, LIMITS.max]])
def test_long_arrays_are_ordered_as_numpy_orders_them(spread, outliers):
    rng = np.random.default_rng(0)
    choices = np.append(rng.integers(-spread, spread, 3_000), np.array(outliers, np.int64))
    first, second = rng.choice(choices, (2, 20_000))
    assert (stable_order(first) == first.argsort(kind="stable")).all()
    assert (order_by_two(first, second) == np.lexsort((second, first))).all()


def test_packed_ids_behave_as_a_list():
    ids = [f"é{number}" for number in range(70_000)]
    packed = PackedIds.of(ids[:9]).extended(ids[9:])
    assert (list(packed), len(packed), packed[-1]) == (ids, len(ids), ids[-1])
    for part in (slice(3), slice(69_990, None), slice(5, 2), slice(None, None, 9_999)):
        assert list(packed[part]) == ids[part]

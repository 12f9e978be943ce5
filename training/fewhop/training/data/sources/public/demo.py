"""A generated graph of a marketplace's accounts, joined where they have paid one another.

Each account is `genuine`, a `reseller` or `fraud`. Accounts deal mostly within a circle, and a
circle is mostly of one class, so the edges tell of the class. So do the columns, and neither tells
it all.
"""

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.training.data.sources.arrays import Arrays

_CLASSES = np.array(["genuine", "reseller", "fraud"])
_DEVICES = ("android", "desktop", "emulator", "ios")
_DEVICE_SHARES = np.array([[0.38, 0.2, 0.02, 0.4], [0.25, 0.5, 0.05, 0.2], [0.4, 0.25, 0.2, 0.15]])
_SCHEMA = FeatureSchema(
    columns=(
        Column(name="age_days"),
        Column(name="orders"),
        Column(name="mean_basket"),
        Column(name="refund_rate"),
        Column(name="email_verified", kind="boolean"),
        Column(name="device", kind="category", categories=_DEVICES),
    )
)


def generate(nodes: int = 4000) -> Arrays:
    """Generate the graph, which is the same every time."""
    random = np.random.RandomState(0)  # its streams, unlike Generator's, never change
    circles = max(nodes // 50, 6)
    circle = random.randint(circles, size=nodes)
    kind = np.array([0, 1, 2, 0, 0, 1, 0, 2, 0, 0])[circle % 10]
    kind = np.where(random.rand(nodes) < 0.06, random.randint(3, size=nodes), kind)
    ids = [f"acct-{number:04d}" for number in range(nodes)]
    edges, features = _payments(circle, random), _columns(kind, random)
    return Arrays(edges, _CLASSES[kind], features, ids=ids, schema=_SCHEMA)


def _payments(circle: Array, random: np.random.RandomState) -> Array:
    activity = random.pareto(1.7, len(circle)) + 0.4  # a few busy accounts, and many quiet ones

    def pairs(rows: Array, per_node: float) -> Array:
        share = activity[rows] / activity[rows].sum()
        return random.choice(rows, (2, int(per_node * len(rows))), p=share)

    within = [pairs(np.flatnonzero(circle == number), 3.5) for number in np.unique(circle)]
    edges = np.concatenate([*within, pairs(np.arange(len(circle)), 0.8)], axis=1)
    return edges[:, edges[0] != edges[1]]


def _columns(kind: Array, random: np.random.RandomState) -> Array:
    def by_class(*values: float) -> Array:
        return np.array(values)[kind]

    columns = [
        random.lognormal(by_class(5.8, 6.0, 4.6), 1.0).round(),
        random.poisson(random.lognormal(by_class(1.8, 2.7, 1.6), 0.8)),
        random.lognormal(by_class(3.6, 4.0, 4.1), 0.6).round(2),
        random.beta(by_class(1.0, 1.3, 2.0), 12).round(3),
        random.rand(len(kind)) < by_class(0.85, 0.85, 0.55),
        (random.rand(len(kind), 1) > _DEVICE_SHARES.cumsum(1)[kind, :-1]).sum(1),
    ]
    return np.stack(columns, axis=1)

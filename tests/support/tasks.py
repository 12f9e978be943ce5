"""The generated payments with three tasks: stored labels, a number, and another table's rows."""

from functools import partial

from fewhop.core.releases.bundle import write_renumbered

AT = "2025-12-01"
ACCOUNT = "a1500"
QUERIES = {
    "spend": {"table": "accounts", "events": "payments.payer", "target": "sum(amount)"},
    "in.use": {"table": "devices", "events": "logins", "target": "count(*) > 0"},
}
TASKS = "fraud", "in.use", "spend"


def train_three_tasks(path):
    from fewhop.training import Dataset, train
    from fewhop.training.data.sources.public.payments import generate_payments

    graph = generate_payments(600)
    windows = {"horizon": "14d", "active": "14d"}
    graph["tasks"] |= {name: query | windows for name, query in QUERIES.items()}
    config = {
        "students": ["history"],
        "teacher": {"hidden": 8, "epochs": 2, "layers": 1},
        "history": {"hidden": 8, "epochs": 3},
        "features": {"hidden": 8, "epochs": 2, "most": 10},
    }
    train(Dataset.from_graph(graph), path, config=config)


def add_copy(catalog):
    """Add the task's first release again, and return its new number."""
    return catalog.add(partial(write_renumbered, catalog.fetch(1)))


def damage(release):
    path = release / "history.onnx"
    path.write_bytes(path.read_bytes()[:-1])

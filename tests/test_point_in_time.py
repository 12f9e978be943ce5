"""The report's figure is the one that production gets, though rows change and come late."""

import random
import shutil
from pathlib import Path

import pytest
import tomlkit

from fewhop.core.graph.layouts import view_of
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training.data.holdout import with_holdout
from fewhop.training.data.splits import make_splits
from support.linked import DAY, QUICK
from support.processes import python
from support.replicas import compact, replica_of

BENCHMARK = Path(__file__).parents[1] / "benchmarks" / "point_in_time.py"
ACCOUNTS = [f"a{number}" for number in range(2490, 2500)]
HOUR = DAY // 24


def test_flawed_data_is_refused_or_reported_as_it_is_served(tmp_path):
    (tmp_path / "quick.toml").write_text(tomlkit.dumps(QUICK | {"students": ["features"]}))
    options = "--accounts", "1200", "--config", tmp_path / "quick.toml"
    done = python(BENCHMARK, "status", "blank", "delay", "all", *options, torch=True)
    assert done.stdout.count("| Refused |") == 3


class History:
    """Draws changes of every kind to a few accounts, and remembers what they have written."""

    def __init__(self, seed):
        self.random, self.logins, self.asked = random.Random(seed), [], []

    def change(self, now):
        choice, late = self.random.choice, format_time(now - self.random.randrange(2 * DAY))
        account, device = choice(ACCOUNTS), choice(["d-1", "d-2"])
        login = {"account_id": account, "device_id": device, "at": late, "password_ok": False}
        payment = {"payment_id": choice("pqrs"), "payer": account, "payee": choice(ACCOUNTS)}
        kind = choice(["login", "login", "pay", "move", "edit", "remove", "label", "label"])
        if kind == "login":
            self.logins.append(login)
            return {"upsert_rows": {"logins": [login]}}
        if kind in ("pay", "move"):
            cells = {"amount": self.random.randrange(900)} if kind == "pay" else {}
            return {"upsert_rows": {"payments": [payment | cells | {"at": late}]}}
        if kind == "edit":
            row = {"account_id": account, "signup_at": "2025-12-01 09:00"}
            return {"upsert_rows": {"accounts": [row | {"country": choice(["DE", "US"])}]}}
        if kind == "label" and self.asked:
            return {"upsert_rows": {"fraud": [self.label(*choice(self.asked), now)]}}
        removable = {"payments": "pqrs", "accounts": ACCOUNTS[:3], "logins": self.logins or [login]}
        table = choice(list(removable))
        return {"remove_rows": {table: [choice(removable[table])]}}

    def label(self, account, at, now):
        known = format_time(self.random.randrange(at, now))
        row = {"account_id": account, "decided_at": format_time(at), "reported_at": known}
        return row | {"fraud": self.random.randrange(2)}


def encoded(scorer, view, seeds):
    """The bits that each model's encoder gives for one seed."""
    return {
        name: {part: array.tobytes() for part, array in run.items()}
        for name, model in scorer.models.items()
        for run in model.encoder.encode(view, seeds, model.scaling)
    }


@pytest.fixture
def payments_with_ids(linked, tmp_path):
    """The `linked` folder, on the same tables but that a payment has an id, and so can change."""
    from fewhop.core.graph.snapshot_file import write_snapshot
    from fewhop.training import Dataset
    from fewhop.training.data.sources.public.payments import generate_payments

    graph = generate_payments(1500)
    payments = graph["tables"]["payments"]
    payments["file"]["payment_id"] = payments["file"].index.astype(str)
    payments["id"] = "payment_id"
    folder = ModelFolder(shutil.copytree(linked, tmp_path / "model"))
    graph_id = folder.graph_id()
    folder.snapshot_path.unlink()
    write_snapshot(Dataset.from_graph(graph).snapshot, graph_id, folder.snapshot_path)
    return folder


def test_each_example_gets_the_inputs_that_the_server_had(payments_with_ids, start_server):
    folder, history = payments_with_ids, History(seed=0)
    scorer, server = Scorer(folder.current()), start_server(folder.path).ready()
    replica, served = replica_of(folder.path), {}
    for step in range(300):
        now = parse_time("2026-01-02") + step * 3 * HOUR
        server.change(**history.change(now), at=format_time(now))
        replica.sync()
        if step % 40 == 20:
            assert compact(replica)
        if step == 150:
            server.kill()
            server = start_server(folder.path).ready()
        account, at = history.random.choice(ACCOUNTS[3:]), now + HOUR
        history.asked.append((account, at))
        scores = {
            name: server.predict(account, model=name, at=format_time(at))["predictions"][0][
                "scores"
            ]
            for name in scorer.models
        }
        seeds = replica.view.seeds([replica.view.node(account)], at)
        served[account, at] = encoded(scorer, replica.view, seeds), scores
    labels = [history.label(*each, now + DAY) for each in history.asked]
    server.change(upsert_rows={"fraud": labels}, at=format_time(now + DAY))
    replica.sync()

    live = replica.view.compacted()
    data, _ = make_splits(with_holdout(live, 100), "inductive", seed=0)
    examples = list(zip(data.view.ids_of(data.seeds), data.seeds.times.tolist(), strict=True))
    moved = 0
    for example, (inputs, scores) in served.items():
        seeds = data.seeds[[examples.index(example)]]
        assert encoded(scorer, data.view, seeds) == inputs
        for name, model in scorer.models.items():
            found = dict(
                zip(scorer.manifest.classes, model.score(data.view, seeds)[0][0], strict=True)
            )
            assert found == pytest.approx(scores[name], abs=1e-6)
        moved += encoded(scorer, view_of(live), seeds) != inputs
    assert moved > 50, "rows that came late must have changed what a server says of the past"

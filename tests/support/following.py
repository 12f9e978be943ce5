"""A shop in PostgreSQL with traffic, followers of it, and a soak that kills them all in turn."""

import random
import re
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psycopg2
from prometheus_client.parser import text_string_to_metric_families

from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import fill
from fewhop.follow.follower import Follower
from fewhop.training.data.dataset.graph_toml.database import with_database_rows
from fewhop.training.data.dataset.graph_toml.read import read_graph
from fewhop.training.data.dataset.graph_toml.spec import read_spec
from fewhop.training.data.sources.reading import Reading
from support.forks import Fork
from support.processes import Process, eventually

COPIED = "read whole"
"""A follower logs these words whenever it compares whole tables."""
SHOP = """
SELECT setseed(0);
CREATE TABLE customers (
    id serial PRIMARY KEY, joined timestamptz, tier text, credit numeric, notes text, email text
);
ALTER TABLE customers ALTER notes SET STORAGE EXTERNAL;
CREATE TABLE orders (
    id bigserial PRIMARY KEY, customer_id int, placed timestamptz, amount numeric(10, 2), state text
);
CREATE TABLE visits (customer_id int, at timestamptz, page text, seconds float8);
CREATE INDEX ON visits (customer_id);
ALTER TABLE visits REPLICA IDENTITY FULL;
CREATE TABLE outcomes (
    customer_id int REFERENCES customers ON DELETE CASCADE ON UPDATE CASCADE,
    decided timestamptz, churned boolean, PRIMARY KEY (customer_id, decided)
);
INSERT INTO customers (joined, tier, credit, notes, email)
SELECT '2024-01-01Z'::timestamptz + n * interval '1 min', (ARRAY['new', 'gold'])[n %% 2 + 1],
    round(random()::numeric * 900, 2),
    repeat('likes item' || n %% 7 || ' ', 1 + 300 * (n %% 3 / 2)), 'c' || n || '@example.com'
FROM generate_series(1, %(size)s) n;
INSERT INTO orders (customer_id, placed, amount, state)
SELECT n %% %(size)s + 1, '2024-03-01Z'::timestamptz + random() * interval '200 days',
    random() * 99, (ARRAY['open', 'paid'])[n %% 2 + 1]
FROM generate_series(1, 3 * %(size)s) n;
INSERT INTO visits
SELECT n %% %(size)s + 1, '2024-03-01Z'::timestamptz + random() * interval '200 days',
    (ARRAY['home', 'cart'])[n %% 2 + 1], random() * 60
FROM generate_series(1, 5 * %(size)s) n;
INSERT INTO outcomes
SELECT n, '2024-06-01Z'::timestamptz + n * interval '100 days' / %(size)s, random() < 0.4
FROM generate_series(1, %(size)s) n;
"""
SHOP_GRAPH = """
[tables.customers]
from = "customers"
id = "id"
time = "joined"
text = ["notes"]
ignore = ["email"]

[tables.orders]
from = "orders"
id = "id"
time = "placed"
links.customer_id = "customers"

[tables.visits]
from = "visits"
time = "at"
links.customer_id = "customers"

[tasks.churn]
table = "customers"
from = "outcomes"
id = "customer_id"
time = "decided"
label = "churned"
known_after = "1d"
"""
TIMELESS = """
CREATE TABLE users (id int PRIMARY KEY, age int, is_bot boolean);
CREATE TABLE likes (fan int, idol int);
ALTER TABLE likes REPLICA IDENTITY FULL;
INSERT INTO users SELECT n, 20 + n % 9, n % 2 = 0 FROM generate_series(1, 30) n;
INSERT INTO likes SELECT n % 30 + 1, n % 7 + 1 FROM generate_series(1, 60) n
"""
TIMELESS_GRAPH = """
[tables.users]
from = "users"
id = "id"

[tables.likes]
from = "likes"
links = { fan = "users", idol = "users" }

[tasks.bots]
table = "users"
label = "is_bot"
"""
_CUSTOMER, _ORDER = (
    f"(SELECT min(id) FROM {table} WHERE id >= ((SELECT max(id) FROM {table}) * %(u)s)::int)"
    for table in ("customers", "orders")
)
_VISIT = f"(SELECT ctid FROM visits WHERE customer_id = {_CUSTOMER} LIMIT 1)"
_WRITES = {
    "INSERT INTO customers (joined, tier, credit, notes) "
    "VALUES (now(), 'new', %(u)s, repeat('new here ', 300))": 3,
    f"UPDATE customers SET credit = credit + 1, tier = 'tier' || %(n)s WHERE id = {_CUSTOMER}": 4,
    f"UPDATE customers SET credit = NULL WHERE id = {_CUSTOMER}": 1,
    f"UPDATE customers SET id = DEFAULT WHERE id = {_CUSTOMER}": 1,
    f"DELETE FROM customers WHERE id = {_CUSTOMER}": 1,
    f"WITH gone AS (DELETE FROM customers WHERE id = {_CUSTOMER} RETURNING id, joined) "
    "INSERT INTO customers (id, joined, tier) SELECT id, joined, 'back' FROM gone": 1,
    f"INSERT INTO orders VALUES (DEFAULT, {_CUSTOMER}, now(), 99 * %(u)s, 'open')": 6,
    f"UPDATE orders SET state = 'paid', customer_id = %(n)s + 1 WHERE id = {_ORDER}": 3,
    f"DELETE FROM orders WHERE id = {_ORDER}": 2,
    "INSERT INTO orders VALUES (%(n)s + 1, 1, now(), 1, 'open') ON CONFLICT DO NOTHING": 2,
    "DELETE FROM orders WHERE id = %(n)s + 1": 2,
    f"INSERT INTO visits SELECT {_CUSTOMER}, now(), 'home', 1 FROM generate_series(0, %(n)s)": 6,
    f"UPDATE visits SET seconds = seconds + 1 WHERE ctid = {_VISIT}": 2,
    f"DELETE FROM visits WHERE ctid = {_VISIT}": 3,
    f"INSERT INTO outcomes VALUES ({_CUSTOMER}, now(), %(n)s < 2) ON CONFLICT DO NOTHING": 2,
    f"UPDATE outcomes SET churned = NOT churned WHERE customer_id = {_CUSTOMER}": 1,
    f"DELETE FROM outcomes WHERE customer_id = {_CUSTOMER}": 1,
}
"""The statements of the traffic, with how common each is."""


def write_graph(database, path, sections=SHOP_GRAPH):
    path.write_text(f'database = "{database.url}"\n{sections}')
    return path


def read_afresh(graph):
    """The snapshot that training would make of a graph.toml, even if it looks like a leak."""
    spec = read_spec(graph)
    with with_database_rows(spec, list(spec.tasks)) as filled:
        return read_graph(filled, list(spec.tasks), Reading())


def folder_of(snapshot, path, url=None):
    """Make a model folder that has a graph and no release, and fill a store from it."""
    folder = ModelFolder.at(path)
    folder.releases_path.mkdir(parents=True)
    write_snapshot(snapshot, f"{random.getrandbits(64):016x}", folder.snapshot_path)
    fill(open_store(url, folder), folder.snapshot_path)
    return folder


def replica_of(folder, url=None):
    return Replica(folder, open_store(url, folder))


def contents(snapshot):
    """Count each row that stands in a snapshot, and each label of such a row, by all its cells."""
    found, tables = Counter(), {name: snapshot.table(name) for name in snapshot.schema.tables}
    ids = {name: [*table.ids(), None] for name, table in tables.items()}
    for name, table in tables.items():
        features, values = table.schema.features, table.values
        links = {column: table.links(column) for column in table.schema.links}
        exact = {each.name: table.exact(each.position) for each in features.number_fields}
        for row in np.flatnonzero(table.present).tolist():
            cells = features.decode(values[row], table.texts)
            cells |= {column: float(exact[column][row]) for column in exact}
            cells |= {c: ids[table.schema.links[c]][links[c][row]] for c in links}
            written = (
                (column, str(sorted(cell) if features.fields[column].kind.has_members else cell))
                if isinstance(cell, list)
                else (column, str(cell))
                for column, cell in cells.items()
                if cell is not None and cell == cell
            )
            found[name, ids[name][row], int(table.times[row]), *sorted(written)] += 1
    for name, task in snapshot.schema.tasks.items():
        examples, present = snapshot.examples(name), tables[task.table].present
        for index, row in enumerate(examples.rows.tolist()):
            if present[row]:
                time = examples.seeds.times[index] if task.timed else 0
                label = examples.classes[examples.codes[index]]
                found[name, ids[task.table][row], int(time), label] += 1
    return found


def differences(replica, expected):
    """Return the rows that the live graph has and should not, and those that it lacks."""
    replica.sync()
    live = contents(replica.view.compacted())
    return live - expected, expected - live


def wait_until_equal(replica, expected, seconds=60):
    """`expected` is the `contents` of a snapshot."""
    deadline = time.monotonic() + seconds
    while any(found := differences(replica, expected)):
        assert time.monotonic() < deadline, [list(each)[:5] for each in found]
        time.sleep(0.05)


def write_at_random(cursor, chance):
    """Make one transaction of a few inserts, updates and deletes. Some are rolled back."""
    cursor.execute("BEGIN")
    try:
        for statement in chance.choices(list(_WRITES), _WRITES.values(), k=chance.randint(1, 5)):
            cursor.execute(statement, {"u": chance.random(), "n": chance.randrange(4)})
    except (psycopg2.errors.DeadlockDetected, psycopg2.IntegrityError):
        cursor.execute("ROLLBACK")
        return
    cursor.execute("ROLLBACK" if chance.random() < 0.05 else "COMMIT")


def write_many(database, count, seed=0):
    chance = random.Random(seed)
    with database.cursor() as cursor:
        for _ in range(count):
            write_at_random(cursor, chance)


def cells(view, table, row_id, at=None):
    """The cells of a row as of a time, by default in its last version."""
    node = view.schema.tables[table].key(row_id)
    return (view.row_of(node) if at is None else view.row_of(node, at)).cells()


@contextmanager
def traffic(database, pause=0.005, writers=2):
    """Write to the shop from several connections, while it is up. Yields their counts."""
    stop, done = threading.Event(), Counter()

    def write(seed):
        chance = random.Random(seed)
        while not stop.wait(0.05):
            away = suppress(psycopg2.OperationalError, psycopg2.InterfaceError)
            with away, database.cursor() as cursor:
                while not stop.wait(pause):
                    write_at_random(cursor, chance)
                    done[seed] += 1

    threads = [threading.Thread(target=write, args=[seed]) for seed in range(writers)]
    for thread in threads:
        thread.start()
    try:
        yield done
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@contextmanager
def following(replica, source, **options):
    """Run a follower on a thread of this process. Its error is raised at the end."""
    follower, stop, errors = Follower(replica, source, **options), threading.Event(), []

    def run():
        try:
            follower.run(stop)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        eventually(lambda: errors or follower.status.state in ("following", "source_away"))
        if not errors:
            yield follower
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]


class FollowerProcess(Process):
    """`fewhop follow ARGUMENTS`, which can be killed and started again."""

    def __init__(self, log, *arguments):
        self.log_path, self._arguments = Path(log), arguments
        self.start()

    def start(self):
        command = "-m", "fewhop.cli", "follow", *self._arguments
        self.process = Fork(command, self.log_path, self.log_path)

    def wait_for(self, words, times=1):
        def is_said():
            assert self.process.poll() is None, self.log
            return self.log.count(words) >= times

        eventually(is_said)

    def metric(self, name, **labels):
        """The sum of a metric's series. The follower must have been given a --port."""
        url = re.findall(r"The metrics are at (http://[^\s\"]+)", self.log)[-1]
        families = text_string_to_metric_families(httpx.get(url, trust_env=False).text)
        samples = [s for family in families for s in family.samples if s.name == name]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait() == 0, self.log


def kill_in_turn(replica, victims, order, seed=0):
    """SIGKILL and restart the victims with these names, each while the graph is being written.

    A victim has `kill` and `start`. Traffic must be running, and a follower must be among them.
    """
    chance = random.Random(seed)

    def version():
        head = replica.store.head()
        return head.position.version

    for name in order:
        before = version()
        eventually(lambda: version() > before + 2)  # noqa: B023
        time.sleep(chance.uniform(0, 0.3))
        victims[name].kill()
        victims[name].start()

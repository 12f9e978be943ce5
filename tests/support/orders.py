"""A small market whose tables have every shape of link, and its features as SQL gives them."""

import sqlite3
from functools import cache
from itertools import product

import numpy as np

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature, Source, Step, Term
from fewhop.core.graph.temporal.packed import KEY, TIME
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import NEVER, parse_time
from support.linked import DAY, change_of, without_rows

LINKS = {
    "regions": {},
    "products": {"region": "regions"},
    "accounts": {"region": "regions", "referrer": "accounts", "favourite": "products"},
    "orders": {"buyer": "accounts", "seller": "accounts"},
    "lines": {"sale": "orders", "product": "products"},
    "fraud": {"account": "accounts"},
}
COLUMNS = {
    "regions": {},
    "products": {"weight": "number"},
    "accounts": {"credit": "number", "due": "date"},
    "orders": {"total": "number", "way": "category"},
    "lines": {"quantity": "number", "price": "number"},
    "fraud": {"fraud": "category"},
}
TERMS = {
    "regions": [],
    "products": [Term(column="weight", mean=5, deviation=5)],
    "accounts": [Term(column="credit", mean=5, deviation=5)],
    "orders": [
        Term(column="total", mean=5, deviation=5),
        Term(column="way", category="web"),
        Term(column="way", missing=True),
        Term(column="total", above=2.5),
        Term(column="total", at_most=2.5),
    ],
    "lines": [
        Term(column="price", mean=5, deviation=5),
        Term(column="quantity", times="price", deviation=25),
    ],
    "fraud": [Term(column="fraud", category="1")],
}
SCALING = Scaling(
    (
        Input(table="orders", column="way", category="web"),
        Input(table="fraud", column="fraud", category="1"),
    )
)
LOGS, TIMELESS, KEPT = ("lines", "fraud"), ("regions", "products"), ("orders", "lines")
SPANS = {}, {"window": DAY}, {"window": 3 * DAY}, {"latest": 1}, {"latest": 3}, {"latest": 20}


def empty(keep=None, timed=True):
    def table(name):
        columns = tuple(Column(name=each, kind=kind) for each, kind in COLUMNS[name].items())
        return TableSchema(
            name=name,
            id=None if name in LOGS else "id",
            time="at" if timed and name not in TIMELESS else None,
            links=LINKS[name],
            features=FeatureSchema(columns=columns),
            keep=keep if name in KEPT else None,
        )

    task = StoredTask(label="fraud", known="known" if timed else None)
    return without_rows(StoredSchema(tables=tuple(map(table, LINKS)), tasks={"fraud": task}))


def route(*steps):
    """Each step is a link to follow, or a link to go back by and a number of rows."""
    pairs = ((each, 0) if isinstance(each, str) else each for each in steps)
    return tuple(Step(link=link, latest=latest) for link, latest in pairs)


def source(*paths):
    """Each path is its links, with spaces between them."""
    return Source(paths[0].split(".")[0], tuple(tuple(path.split()) for path in paths))


LATEST_ORDER = route(("orders.buyer", 1))
PEERS = route(("orders.buyer", 3), "orders.seller", ("orders.seller", 4), "orders.buyer")
ROWS = {
    (): "accounts",
    route("accounts.referrer"): "accounts",
    route("accounts.favourite"): "products",
    route("accounts.region", ("accounts.region", 2)): "accounts",
    route(("orders.buyer", 3)): "orders",
    route(("orders.buyer", 2), ("lines.sale", 2)): "lines",
    route(("fraud.account", 2)): "fraud",
    PEERS: "accounts",
}
SOURCES = [
    ((), source("orders.buyer"), ()),
    ((), source("fraud.account"), ()),
    ((), source("lines.sale orders.buyer"), ()),
    ((), source("orders.buyer accounts.referrer"), ()),
    ((), source("accounts.referrer accounts.referrer"), ()),
    ((), Source("orders"), ()),
    ((), Source("fraud"), ()),
    (route("accounts.region"), source("products.region"), ()),
    (route("accounts.region"), source("orders.seller accounts.region"), ()),
    (route("accounts.region"), source("fraud.account accounts.region"), ()),
    (route("accounts.region"), source("lines.product products.region"), ()),
    (route(("orders.buyer", 4), "orders.seller"), source("orders.seller"), ()),
    (PEERS, source("fraud.account"), ()),
    (LATEST_ORDER, source("lines.sale"), ()),
    (LATEST_ORDER, source("orders.buyer", "orders.seller"), ("orders.buyer", "orders.seller")),
    (LATEST_ORDER, source("orders.seller", "orders.buyer"), ("orders.buyer", "orders.seller")),
    (
        LATEST_ORDER,
        source("lines.sale orders.buyer", "lines.sale orders.seller"),
        ("orders.buyer", "orders.seller"),
    ),
    (
        (),
        source("lines.sale orders.buyer", "lines.product"),
        ("accounts.referrer", "accounts.favourite"),
    ),
]


@cache
def every_kind():
    """A plan with each aggregate, span and term at each kind of place."""
    found = [Feature(aggregate=part) for part in ("hour", "weekday", "day_of_year")]
    for (steps, table), combine in product(ROWS.items(), ("mean", "min", "max")):
        place = {"route": steps, "combine": combine}
        terms = [*TERMS[table], *[Term(column="due")] * (table == "accounts")]
        found += [Feature(aggregate="value", term=term, **place) for term in terms]
        found.append(Feature(aggregate="age", **place))
    random = np.random.default_rng(0)
    for steps, rows, pair in SOURCES:
        first, *others = TERMS[rows.table]
        spans = SPANS[:1] if rows.table in TIMELESS else SPANS
        measures = [{"aggregate": "since_first"}, {"aggregate": "since_last"}]
        for span in spans:
            measures += [span | {"aggregate": "count"}]
            for aggregate in ("sum", "mean", "spread", "change")[: 2 if first.category else 4]:
                measures += [span | {"aggregate": aggregate, "term": first}]
        for term, aggregate in product(others, ("sum", "mean")):
            measures += [random.choice(spans) | {"aggregate": aggregate, "term": term}]
        if rows == source("orders.buyer"):
            distinct = {"aggregate": "distinct", "of_link": "orders.seller"}
            measures += [span | distinct for span in SPANS[:3]]
        for measure in measures:
            combine = str(random.choice(["mean", "min", "max"]))
            found.append(Feature(route=steps, source=rows, pair=pair, combine=combine, **measure))
    return tuple(found)


class Database:
    """Plain tables of the rows that can be read at one time. Of rows that tie in time, a route
    takes that with the larger key, so each row has its key here too."""

    def __init__(self, rows, at, seeds, keep=None):
        self._at, self._sqlite = at, sqlite3.connect(":memory:")
        self._sqlite.create_function("sqrt", 1, lambda each: each and max(each, 0) ** 0.5)
        self._sqlite.execute("CREATE TABLE seeds (seed)")
        self._sqlite.executemany("INSERT INTO seeds VALUES (?)", [[each] for each in seeds])
        for table, links in LINKS.items():
            names = "id", "key", "time", *links, *COLUMNS[table]
            since = at - keep if keep and table in KEPT else 0
            cells = (_cells(table, row) for name, row in rows if name == table)
            read = [each for each in cells if since <= (each["time"] or at) <= at]
            self._sqlite.execute(f"CREATE TABLE {table} ({', '.join(names)})")
            self._sqlite.execute(f"CREATE INDEX {table}_by_id ON {table} (id)")
            self._sqlite.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})",
                [[each.get(name) for name in names] for each in read],
            )

    def values(self, feature):
        """The feature of each seed, or NaN."""
        combine = {"mean": "avg"}.get(feature.combine, feature.combine)
        query = f"""
            WITH anchors AS ({_anchors(feature.route)}), measured AS ({_measured(feature)})
            SELECT {combine}(value) FROM seeds LEFT JOIN measured USING (seed)
            GROUP BY seeds.rowid ORDER BY seeds.rowid"""
        found = self._sqlite.execute(query, {"at": self._at, "day": float(DAY)})
        return np.array(found.fetchall(), float)[:, 0]


def _cells(table, row):
    time = row.get("known") or row.get("at")
    cells = row | {"time": time and parse_time(time), "key": _key(table, tuple(row.items()))}
    return {"id": cells["key"]} | cells | {"due": row.get("due") and parse_time(row["due"])}


@cache
def _key(table, cells):
    view = _keyless()
    if table not in LOGS:
        return view.schema.tables[table].key(dict(cells)["id"])
    rows = view.apply(change_of([(table, dict(cells))])).storage.segments[0].content.rows[:-1]
    (key,) = rows[rows[:, TIME] != NEVER, KEY].tolist()
    return key


_keyless = cache(empty)


def _anchors(steps):
    query = "SELECT seed, seed AS id FROM seeds"
    for step in steps:
        table, column = step.link.split(".")
        if step.latest:
            query = f"""
                SELECT seed, r.id, row_number() OVER (
                    PARTITION BY seed, a.id ORDER BY time DESC, key DESC
                ) AS place
                FROM ({query}) a JOIN {table} r ON r.{column} = a.id WHERE r.id != seed"""
            query = f"SELECT seed, id FROM ({query}) WHERE place <= {step.latest}"
        else:
            query = f"""
                SELECT DISTINCT seed, r.{column} AS id
                FROM ({query}) a JOIN {table} r ON r.id = a.id WHERE r.{column} != seed"""
    return query


def _term(term):
    if term is None:
        return "NULL"
    column = f"r.{term.column}"
    if term.category:
        return f"CAST({column} AS TEXT) = '{term.category}'"
    if term.missing:
        return f"{column} IS NULL"
    if term.above or term.at_most:
        return f"{column} > {term.above}" if term.above else f"{column} <= {term.at_most}"
    if term.column == "due":
        return f"({column} - :at) / :day"
    return f"{column} * r.{term.times}" if term.times else column


_CALENDAR = {
    "hour": "24 * (:at % :day) / :day",
    "weekday": "(strftime('%w', :at / 1000000, 'unixepoch') + 6) % 7",
    "day_of_year": "0 + strftime('%j', :at / 1000000, 'unixepoch')",
}
_AGGREGATES = {
    "count": "sum(counts)",
    "sum": "total(term * nullif(counts, 0))",
    "mean": "avg(term) FILTER (WHERE counts)",
    "spread": """CASE WHEN count(term) FILTER (WHERE counts) > 1 THEN sqrt(
        avg(term * term) FILTER (WHERE counts)
        - avg(term) FILTER (WHERE counts) * avg(term) FILTER (WHERE counts)) END""",
    "change": "avg(term) FILTER (WHERE rank = 1) / avg(term) FILTER (WHERE counts)",
    "since_first": "(:at - min(time)) / :day",
    "since_last": "(:at - max(time)) / :day",
    "distinct": "count(DISTINCT other) FILTER (WHERE counts AND place <= 64)",
}


def _measured(feature):
    """A query for the `value` at each anchor of each seed."""
    if feature.aggregate in _CALENDAR:
        return f"SELECT seed, {_CALENDAR[feature.aggregate]} AS value FROM anchors"
    if feature.source is None:
        value = _term(feature.term) if feature.term else "(:at - time) / :day"
        return f"SELECT seed, {value} AS value FROM anchors JOIN {ROWS[feature.route]} r USING (id)"

    table, paths = feature.source
    anchors, keys, rows, matches = "anchors", ["a.id"], f"{table} r", ["true"]
    if feature.pair:
        (holder, first), (_, second) = (link.split(".") for link in feature.pair)
        keys = ["a.first", "a.second"]
        anchors = f"""(
            SELECT seed, id, {first} AS first, {second} AS second FROM anchors JOIN {holder}
            USING (id) WHERE {first} IS NOT NULL AND {second} IS NOT NULL)"""
    ends = [f"{'rm'[len(path) - 1]}.{path[-1].split('.')[1]}" for path in paths]
    matches += [f"r.end_{number} = {key}" for number, key in enumerate(keys[: len(ends)])]
    for link in {path[0].split(".")[1] for path in paths if len(path) == 2}:
        rows += f" JOIN {LINKS[table][link]} m ON m.id = r.{link}"
    named = ["r.*", *(f"{end} AS end_{number}" for number, end in enumerate(ends))]
    counts = "r.key IS NOT NULL"
    counts += f" AND time >= :at - {feature.window}" if feature.window else ""
    counts += f" AND rank() OVER by_time <= {feature.latest}" if feature.latest else ""
    return f"""
        SELECT seed, {_AGGREGATES[feature.aggregate]} AS value FROM (
            SELECT seed, a.id, time, {counts} AS counts,
                CASE WHEN r.key IS NOT NULL THEN {_term(feature.term)} END AS term,
                {"r." + feature.of_link.split(".")[1] if feature.of_link else "NULL"} AS other,
                rank() OVER by_time AS rank,
                row_number() OVER (PARTITION BY seed, a.id ORDER BY time DESC, key DESC) AS place
            FROM {anchors} a LEFT JOIN (SELECT {", ".join(named)} FROM {rows}) r
                ON {" AND ".join(matches)}
            WINDOW by_time AS (PARTITION BY seed, a.id ORDER BY time DESC)
        ) GROUP BY seed, id"""

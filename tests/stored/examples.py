"""The graphs that are recorded: their files, the changes that they get, and what is asked."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import tomlkit

from support import baskets, shops

# With no sparsity and few epochs every input keeps a weight, so the scores pin each one.
LINKED_SETTINGS = """
[teacher]
hidden = 4
layers = 2
epochs = 2
[epic]
hidden = 4
epochs = 2
search_seconds = 0
[history]
hidden = 8
epochs = 3
sparsity = 0.0
[features]
hidden = 8
epochs = 3
most = 20
unlabelled = 100
"""
PLAIN_SETTINGS = """
[teacher]
hidden = 4
layers = 2
epochs = 5
[epic]
hidden = 4
layers = 2
epochs = 2
search_seconds = 0
[genn]
hidden = 4
buckets = 8
epochs = 3
[context]
hidden = 4
buckets = 8
epochs = 3
"""
BANK_GRAPH = """
[tables.accounts]
file = "accounts.csv"
id = "account"
time = "opened"
ignore = ["tax_number"]

[tables.devices]

[tables.logins]
file = "logins.csv"
time = "at"
links = { account = "accounts", device = "devices" }
keep = "200d"

[tables.payments]
file = "payments.csv"
id = "payment"
time = "at"
links = { payer = "accounts", payee = "accounts" }
text = ["memo"]

[tasks.fraud]
table = "accounts"
file = "labels.csv"
time = "decided"
known = "reported"
label = "fraud"
"""
WORDS = ["rent", "gift", "urgent", "café", "invoice", "ticket", "loan", "prize", "lunch", "fee"]


@dataclass(frozen=True)
class Example:
    write_files: object
    """Writes the sources into a folder, and returns the options of `fewhop train`."""
    settings: str
    compacted: dict
    """A change that the erasure then folds into the snapshot."""
    erased: str
    lifted: str
    """An id that is erased too and then let in again, which leaves an erasure in the log."""
    logged: list
    """Changes that stay in the log."""
    erased_write: dict
    requests: list
    reads: list
    """Paths that, together, show the whole graph."""
    write_import: object = None
    """Writes the files of an import that precedes the `logged` changes. Returns its options."""


def day(number):
    return (pd.Timestamp("2024-01-01") + pd.Timedelta(days=float(number))).round("s")


def write_bank(folder):
    random, rows = np.random.default_rng(0), {}
    for number in range(120):
        account, opened, fraud = f"a{number}", 2.5 * number, int(random.random() < 0.3)
        rows.setdefault("accounts", []).append(
            {
                "account": account,
                "opened": day(opened),
                "country": random.choice(["DE", "FR", "PL"]),
                "limit": random.choice([500, 1200.5, 9000, np.nan]),
                "tax_number": f"T{number}",
            }
        )
        for _ in range(random.integers(1, 5)):
            rows.setdefault("logins", []).append(
                {
                    "account": account,
                    "device": f"d{random.integers(6 if fraud else 30)}",
                    "at": day(opened + random.exponential(3)),
                    "password_ok": random.random() > 0.2,
                }
            )
        for index in range(random.integers(1, 4)):
            rows.setdefault("payments", []).append(
                {
                    "payment": f"p{number}-{index}",
                    "payer": account,
                    "payee": f"a{random.integers(number + 1)}",
                    "at": day(opened + random.exponential(3)),
                    "amount": round(random.lognormal(4 + fraud), 2),
                    "memo": " ".join(random.choice(WORDS, 3)),
                }
            )
        times = {"decided": day(opened + 5), "reported": day(opened + 12)}
        rows.setdefault("labels", []).append({"account": account, "fraud": fraud} | times)
    for name, table in rows.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    (folder / "graph.toml").write_text(BANK_GRAPH)
    return ["--graph", folder / "graph.toml"]


def write_shops(folder):
    return ["--graph", shops.write(folder, shops.tables(20))]


def write_flats(folder):
    random, ids = np.random.default_rng(0), [f"f{number}" for number in range(80)]
    area = random.uniform(20, 120, len(ids)).round(1)
    nodes = {
        "id": ids,
        "area": area,
        "heating": random.choice(["gas", "oil", "pump"], len(ids)),
        "rooms": [["hall", "bath", "loft"][: 1 + number % 3] for number in range(len(ids))],
        "site.lift": random.choice(["yes", "no", "unbekannt"], len(ids)),
        "tenant": [f"Tenant {number}" for number in range(len(ids))],
        "advert": [" ".join(random.choice(WORDS, 4)) for _ in ids],
        "rent": (10 * area + random.normal(0, 150, len(ids))).round(2),
    }
    edges = [(ids[row], ids[row - step], 50 * step + row) for row in range(80) for step in (1, 3)]
    pd.DataFrame(nodes).to_csv(folder / "nodes.csv", index=False, sep=";", decimal=",")
    pd.DataFrame(edges, columns=["source", "target", "metres"]).to_csv(
        folder / "edges.csv", index=False
    )
    return [
        *("--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"),
        *("--label", "rent", "--kind", "regression", "--text", "advert"),
        *("--edge-features", "metres", "--ignore", "tenant", "--missing", "unbekannt"),
    ]


def row_reads(table, ids):
    return [f"/v1/graph/nodes/{each}?table={table}&at=2025-06-01&limit=1000" for each in ids]


ACCOUNTS = ["a0", "a7", "a40", "a77", "a101", "a110", "a118", "né"]
WAITING = {"payment": "w", "payer": "né", "payee": "a7", "at": "2024-11-02", "amount": 900}
TYPED = {"Payment": 8.0, "payer": " a7", "payee": "", "at": "1 Nov 2024", "amount": "$1,200.50"}
BANK = Example(
    write_files=write_bank,
    settings=LINKED_SETTINGS,
    compacted={
        "upsert_rows": {
            "accounts": [{"account": "né", "opened": "2024-10-20 09:00", "country": "NO"}],
            "logins": [{"account": "né", "device": "d1", "at": "2024-10-20T11:01:00+02:00"}],
        },
        "remove_rows": {"accounts": ["a5"]},
    },
    erased="a100",
    lifted="a3",
    logged=[
        {
            "upsert_rows": {
                "accounts": [{"Account": " a110 ", "LIMIT": "12.5", "tax_number": "T0"}],
                "logins": [{"account": "né", "device": "d99", "at": 1729760400, "password_ok": 0}]
                * 2,
                "payments": [
                    WAITING | {"payment": 7.0, "at": "2024-10-25", "memo": "Urgent prize 賞"},
                    {"payment": "p101-0", "payee": "a118", "amount": "n/a"},
                ],
            }
        },
        {
            "upsert_rows": {
                "accounts": [
                    {"account": "a7", "Tier": "gold", "flags": ["pep"], "checked": "2024/10/01"},
                    {"account": "a40", "tier": " NULL ", "flags": "pep;new", "checked": "-"},
                ],
                "logins": [{"account": "a7", "device": "d1", "at": "25 Oct 2024", "tries": 2}],
            },
            "extend": True,
        },
        {
            "upsert_rows": {
                "fraud": [
                    {
                        "account": "né",
                        "decided": "2024-10-25",
                        "reported": "2024-10-28",
                        "fraud": 1,
                    },
                    {
                        "account": "a7",
                        "decided": "2024-10-25",
                        "reported": "2024-10-28",
                        "fraud": 2,
                    },
                    {"account": "a77", "decided": str(day(2.5 * 77 + 5)), "fraud": None},
                ]
            },
            "remove_rows": {"accounts": ["a111"], "payments": ["p118-0"], "devices": ["d2"]},
            "extend": True,
        },
    ],
    erased_write={"upsert_rows": {"accounts": [{"account": "a100", "opened": "2024-10-20"}]}},
    requests=[
        {"nodes": ACCOUNTS[:5], "at": "2024-09-12"},
        {"nodes": ACCOUNTS, "at": "2024-10-25 00:10"},
        {"nodes": ACCOUNTS, "at": "2024-11-02", "assume": {"upsert_rows": {"payments": [WAITING]}}},
        {"nodes": ACCOUNTS, "at": "2024-11-02", "assume": {"upsert_rows": {"payments": [TYPED]}}},
    ],
    reads=row_reads("accounts", [*(f"a{number}" for number in range(120)), "né"])
    + row_reads("devices", ["d0", "d1", "d2", "d99"])
    + row_reads("payments", ["7", "p101-0", "p100-0", "p118-0"]),
)

REVIEW = {"shop": "s1", "buyer": "b1", "at": "2025-01-13", "stars": 5, "body": "Lovely blue box"}
SHOPS = Example(
    write_files=write_shops,
    settings=LINKED_SETTINGS,
    compacted={
        "upsert_rows": {"shops": [{"shop": "new", "opened": "2024-12-01", "about": "café"}]}
    },
    erased="s9",
    lifted="s8",
    logged=[
        {
            "upsert_rows": {
                "shops": [
                    {"shop": "s2", "tags": ["a", "c"], "about": "Mother’s parcel"},
                    {"shop": "s4", "tags": "b|new", "about": " n/a "},
                ],
                "reviews": [REVIEW, REVIEW | {"shop": "new", "body": None}],
                "takings": [{"shop": "s1", "month": "2025-01-15", "takings": 171.25}],
            },
            "remove_rows": {"shops": ["s3"]},
        }
    ],
    erased_write={"upsert_rows": {"reviews": [REVIEW | {"shop": "s9"}]}},
    requests=[
        {"nodes": ["s0", "s1", "s2"], "at": "2024-06-15"},
        {"nodes": ["s0", "s1", "s2", "new"], "at": "2025-02-01"},
    ],
    reads=row_reads("shops", [*(f"s{number}" for number in range(20)), "new"]),
)

AS_IN_THE_FILE = {
    "AREA": "62,5",
    "heating": " oil ",
    "rooms": "bath;cellar",
    "site": {"lift": "Yes"},
    "Tenant": "Ada",
    "advert": "n/a",
}
FLATS = Example(
    write_files=write_flats,
    settings=PLAIN_SETTINGS,
    compacted={
        "upsert_nodes": [{"id": "né", "features": {"area": 55, "advert": "Gift!"}, "label": 610.5}],
        "add_edges": [["né", "f0", {"metres": 12}]],
        "remove_nodes": ["f5"],
    },
    erased="f9",
    lifted="f8",
    logged=[
        {
            "upsert_nodes": [
                {"id": "f1", "features": {"heating": "wood", "Area": 3, "floor": 2}},
                {"id": "f2", "features": {"advert": None}, "label": None},
            ],
            "add_edges": [["né", "f1"], ["f0", "f1", {"metres": 7.5}]],
            "remove_edges": [["f2", "f3"]],
            "remove_nodes": ["f6"],
            "extend": True,
        },
        {
            "upsert_nodes": [
                {"id": "f3", "features": AS_IN_THE_FILE, "label": "1.200,50"},
                {"id": "f4", "features": {"area": "", "heating": "unbekannt"}, "label": "n/a"},
            ],
            "add_edges": [["f3", "f4", {"Metres": "7,5", "tenant": "Bob"}]],
        },
    ],
    erased_write={"upsert_nodes": [{"id": "f9"}]},
    requests=[
        {"nodes": ["f0", "f1", "f2", "f10", "né"]},
        {"nodes": [{"features": {"area": 70, "advert": "urgent loan"}, "neighbors": ["f1", "né"]}]},
        {
            "nodes": [
                "f10",
                {"features": AS_IN_THE_FILE, "neighbors": ["f3"], "edge_features": [["2,5"]]},
            ],
            "assume": {"upsert_nodes": [{"id": "f10", "features": {"Area": "118,5"}}]},
        },
    ],
    reads=[f"/v1/graph/nodes/{each}" for each in (*(f"f{n}" for n in range(80)), "né")],
)

LEDGER_GRAPH = """
[tables.accounts]
file = "accounts.csv"
id = "account"
time = "opened"
updated = "valid_from"
until = "valid_to"

[tables.invoices]
file = "invoices.csv"
id = "invoice"
time = ["day", "clock"]
links = { account = "accounts" }
arrived = "loaded"

[tables.lines]
file = "lines.csv"
id = ["invoice", "line"]
time = "invoice"
links = { invoice = "invoices" }

[tables.visits]
file = "visits.csv"
time = "day"
links = { account = "accounts" }
delay = "6h"

[tasks.late]
table = "accounts"
file = "labels.csv"
time = "decided"
known_after = "7d"
label = "late"
"""


def write_ledger(folder):
    random = np.random.default_rng(0)
    rows = {name: [] for name in ("accounts", "invoices", "lines", "visits", "labels")}
    for number in range(90):
        account, opened = f"a{number}", 3 * number + 0.4
        changes = [day(opened), day(opened + random.uniform(1, 9)), None]
        if number % 30 == 29:
            changes[-1] = day(opened + 20)
        for since, until in pairwise(changes):
            cells = {"account": account, "opened": day(opened), "plan": random.choice(["s", "m"])}
            rows["accounts"].append(cells | {"valid_from": since, "valid_to": until})
        billed = day(opened + random.uniform(1, 6))
        invoice = {"invoice": f"i{number}", "account": account}
        times = {"day": billed.date(), "clock": billed.time(), "loaded": billed.ceil("D")}
        rows["invoices"].append(invoice | times)
        for line in range(random.integers(1, 4)):
            amount = round(random.uniform(1e5, 9e5), 2)
            rows["lines"].append({"invoice": f"i{number}", "line": line, "amount": amount})
        for _ in range(random.integers(3)):
            rows["visits"].append(
                {"account": account, "day": day(opened + random.uniform(1, 6)).date()}
            )
        late = int(random.random() < 0.4)
        rows["labels"].append({"account": account, "decided": day(opened + 5), "late": late})
    for name, table in rows.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    (folder / "graph.toml").write_text(LEDGER_GRAPH)
    return ["--graph", folder / "graph.toml"]


GROWN_LEDGER = """
[tables.accounts]
[tables.invoices]
[tables.branches]

[tables.visits]
file = "visits.csv"
time = "day"
links = { account = "accounts", branch = "branches" }
delay = "6h"

[tables.calls]
file = "calls.csv"
time = "at"
links = { account = "accounts" }

[tasks.margin]
table = "invoices"
file = "margins.csv"
id = "invoice"
time = "decided"
known_after = "1d"
label = "margin"
kind = "regression"

[tasks.idle]
table = "accounts"
events = "visits"
target = "count(*) = 0"
horizon = "7d"
"""


def write_grown_ledger(folder):
    """A table, two tasks, and a link and a column for the two visits that a change has added."""
    folder.mkdir(exist_ok=True)
    files = {
        "visits": "account,day,branch,minutes\na1,2024-10-02,b1,5.5\na1,2024-10-02,b2,7.5\n",
        "calls": "account,at,topics\na1,2024-10-03 09:00,[bill]\na2,2024-10-04 11:30,[]\n",
        "margins": "invoice,decided,margin\ni0,2024-02-01 10:00,0.25\ni2,2024-02-02 10:00,0.5\n",
    }
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    (folder / "graph.toml").write_text(GROWN_LEDGER)
    return ["--graph", folder / "graph.toml", "--extend"]


VISIT = {"account": "a1", "day": "2024-10-02"}
LEDGER = Example(
    write_files=write_ledger,
    settings=LINKED_SETTINGS,
    compacted={
        "at": "2024-10-10",
        "upsert_rows": {
            "accounts": [{"account": "a1", "plan": "xl"}],
            "invoices": [{"invoice": "i2", "account": "a1"}],
            "visits": [VISIT] * 2,
        },
        "remove_rows": {"accounts": ["a5"]},
    },
    erased="a9",
    lifted="a8",
    logged=[
        {
            "at": "2024-10-20",
            "upsert_rows": {
                "invoices": [
                    {"invoice": "new", "account": "a2", "day": "2024-10-19", "clock": "9:30"}
                ],
                "lines": [{"invoice": "new", "line": 0, "amount": 150000.07}],
                "late": [{"account": "a1", "decided": "2024-10-11", "late": 1}],
            },
            "remove_rows": {"visits": [VISIT | {"branch": "b2"}]},
        },
        {"at": "2024-10-21", "upsert_rows": {"calls": [{"account": "a3", "at": "2024-10-21"}]}},
        {"at": "2024-10-05", "upsert_rows": {"accounts": [{"account": "a1", "plan": "l"}]}},
        {"correct": True, "upsert_rows": {"invoices": [{"invoice": "i3", "account": "a2"}]}},
        {"upsert_rows": {"accounts": [{"account": "a2", "plan": "l", "valid_from": "2024-10-07"}]}},
    ],
    erased_write={"upsert_rows": {"visits": [VISIT | {"account": "a9"}]}},
    requests=[
        {"nodes": ["a1", "a2", "a3", "a5"], "at": "2024-01-20"},
        {"nodes": ["a1", "a2", "a3", "a5"], "at": "2024-10-06"},
        {
            "nodes": ["a1", "a2", "a3"],
            "at": "2024-10-15",
            "assume": {"remove_rows": {"visits": [VISIT]}},
        },
        {"nodes": ["a1", "a2", "a3"], "at": "2024-11-01"},
    ],
    reads=row_reads("accounts", [f"a{number}" for number in range(90)])
    + row_reads("invoices", ["i0", "i2", "i3", "new"])
    + row_reads("branches", ["b1", "b2"])
    + [f"/v1/graph/nodes/{each}?at=2024-10-06" for each in ("a1", "a2", "a5")],
    write_import=write_grown_ledger,
)


def write_market(folder):
    graph = baskets.graph(baskets.tables(customers=40, products=48))
    for name, table in graph["tables"].items():
        table["file"].to_csv(folder / f"{name}.csv", index=False)
        table["file"] = f"{name}.csv"
    (folder / "graph.toml").write_text(tomlkit.dumps(graph))
    return ["--graph", folder / "graph.toml"]


def order(name, customer, at, *products):
    lines = [{"order_id": name, "product_id": each, "quantity": 2, "at": at} for each in products]
    return {"orders": [{"id": name, "customer_id": customer, "at": at}], "lines": lines}


MARKET = Example(
    write_files=write_market,
    settings="[features]\nhidden = 4\nepochs = 2\nmost = 4\n[ranking]\ncandidates = 20\n",
    compacted={"at": "2025-05-22", "upsert_rows": order("n1", "c001", "2025-05-22", "p007", "new")},
    erased="c009",
    lifted="c008",
    logged=[
        {"at": "2025-05-23", "upsert_rows": order("n2", "c002", "2025-05-23", "new", "p001")},
        {"at": "2025-05-24", "remove_rows": {"products": ["p002"]}},
    ],
    erased_write={"upsert_rows": order("n3", "c009", "2025-05-25", "p001")},
    requests=[
        {"nodes": ["c001", "c002"], "at": "2025-03-01"},
        {"nodes": ["c001"], "at": "2025-05-25", "candidates": ["new", "p040", "p003"]},
        {
            "nodes": ["c003"],
            "at": "2025-05-25",
            "assume": {"upsert_rows": order("basket", "c003", "2025-05-25", "new")},
        },
        {"nodes": ["c001", "c002"], "at": "2025-05-25", "top_k": 15, "exclude": ["p001"]},
    ],
    reads=row_reads("customers", ["c001", "c002", "c009"]) + row_reads("products", ["p002", "new"]),
)
"""A ranking."""

EXAMPLES = {"bank": BANK, "shops": SHOPS, "flats": FLATS, "ledger": LEDGER, "market": MARKET}

"""What a server of linked tables refuses, and how it says so."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.replicas import replica_of

LOGIN = {"account_id": "fine", "device_id": "d1", "at": "2025-09-01"}
PAYMENT = {"payer": "a1000", "payee": "a1001", "amount": 1, "at": "2025-09-01"}
LABEL = {"account_id": "a1000", "decided_at": "2025-09-01", "reported_at": "2025-09-09", "fraud": 1}
FROM_2205 = {"upsert_rows": {"payments": [PAYMENT | {"at": "2205-09-01"}]}}


def refusal(app, path, body):
    response = app.http.post(path, content=json.dumps(body))
    return response.status_code, response.json()["error"]["message"]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("payments", PAYMENT | {"amount": "much"}, 'column "amount" must be a number'),
        ("payments", PAYMENT | {"amount": 1e39}, 'column "amount" must be a finite number'),
        ("payments", PAYMENT | {"at": "01/02/2025"}, 'column "at" must be a time'),
        ("payments", PAYMENT | {"at": None}, 'column "at" is missing'),
        ("payments", PAYMENT | {"payee": 1.5}, 'column "payee" must be text or an integer'),
        (
            "payments",
            PAYMENT | {"amuont": 1},
            'column "amuont" does not exist. Choose from: amount',
        ),
        ("payments", PAYMENT | {"Amount ": 1}, 'column "Amount " is there twice'),
        ("payments", PAYMENT | {"amount": nested(190)}, "has a value that is nested more than 32"),
        ("payments", [1, 2], "must be an object by column name"),
        ("accounts", {"signup_at": "2025-09-01"}, 'column "account_id" is missing'),
        ("accounts", {"account_id": "new"}, 'column "signup_at" is missing'),
        ("fraud", {"account_id": "a1000"}, 'column "fraud" is missing'),
        ("fraud", LABEL | {"reported_at": None}, 'column "reported_at" is missing'),
        ("fraud", LABEL | {"reported_at": "2025-08-01"}, 'column "reported_at" is before the time'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_row_refuses_its_whole_change_by_table_position_and_column(
    linked_app, table, row, message
):
    good = {"payments": PAYMENT, "fraud": LABEL, "accounts": {"account_id": "a1000"}}[table]
    change = {"upsert_rows": {"logins": [LOGIN], table: [good, good, row]}}
    status, text = refusal(linked_app, "/v1/graph/changes", change)
    assert (status, text.startswith(f"upsert_rows.{table}[2]: {message}")) == (422, True), text
    assumed = refusal(linked_app, "/v1/predict", {"nodes": [], "assume": change})
    assert assumed == (422, f"assume.{text}")
    assert linked_app.get("/v1/graph")["graph_version"] == 0
    assert linked_app.http.get("/v1/graph/nodes/fine").status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("graph/changes", {"upsert_rows": {"payment": [PAYMENT]}}, 422, 'no table "payment"'),
        ("graph/changes", {"upsert_rows": {"payments": PAYMENT}}, 422, "must be a list of rows"),
        ("graph/changes", {"upsert_rows": [PAYMENT]}, 422, "upsert_rows: "),
        ("graph/changes", {"remove_rows": {"logins": ["x"]}}, 422, "it is a log"),
        ("graph/changes", {"remove_rows": {"accounts": [None]}}, 422, "remove_rows.accounts[0]"),
        ("graph/changes", {"remove_rows": {"logins": [{}]}}, 422, 'logins[0]: column "at" is mis'),
        ("graph/changes", {"remove_rows": {"logins": [{}] * 100_001}}, 413, "100,001 nodes, e"),
        ("graph/changes", FROM_2205, 422, 'payments[0]: column "at" is 2205-09-01T00:00:00Z, whi'),
        ("predict", {"nodes": [], "assume": FROM_2205}, 422, "which is still to come"),
        ("graph/changes", {"at": "yesterday"}, 422, "at: must be a time"),
        ("graph/changes", {"correct": "yes"}, 422, "correct: "),
        ("graph/changes", {"add_edges": [["a1000", "a1001"]]}, 422, "Send upsert_rows"),
        ("graph/changes", {"remove_rows": {"a": [1] * 100_000, "b": [1]}}, 413, "100,001 nodes, e"),
        ("predict", {"nodes": ["a1000", "x"]}, 404, 'nodes[1]: accounts has no row "x"'),
        ("predict", {"nodes": [{"features": {}}]}, 422, "nodes[0]: must be an id of accounts"),
        ("predict", {"nodes": [], "at": "yesterday"}, 422, "at: must be a time"),
        ("predict", {"nodes": [], "at": 5}, 422, "at: must be a time"),
        ("predict", {"nodes": [], "assume": {"remove_nodes": [1]}}, 422, "assume.remove_nodes: "),
        ("predict", {"nodes": [], "assume": {"upsert_rows": {"a": [{}] * 1001}}}, 413, "assume"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_gets_an_error_that_names_the_cause(linked_app, path, body, status, message):
    found = refusal(linked_app, f"/v1/{path}", body)
    assert (found[0], message in found[1]) == (status, True), found


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("nodes/a1000?table=devices", 404, "devices has no row"),
        ("nodes/a1000?table=acounts", 422, "Choose from: accounts, devices"),
        ("nodes/a1000?at=2025-06-01T10:00:00+02:00", 422, "write the + of a zone as %2B"),
        ("sample?table=logins", 422, "has no ids"),
        (f"nodes/a1000?offset={10**30}", 200, '"rows":[]'),
    ],
)
def test_odd_query_gets_a_clear_answer(linked_app, path, status, message):
    response = linked_app.http.get(f"/v1/graph/{path}")
    assert (response.status_code, message in response.text) == (status, True)


def test_plain_graph_refuses_tables_and_times(service):
    rows = {"upsert_rows": {"logins": [LOGIN]}}
    for path, body, message in (
        ("graph/changes", rows, "upsert_rows: this graph has no tables"),
        ("predict", {"nodes": [], "assume": rows}, "assume.upsert_rows: this graph has no tables"),
        ("compare", {"nodes": [], "at": "2025-01-01"}, "at: this graph has no times"),
    ):
        status, text = refusal(service, f"/v1/{path}", body)
        assert (status, text.startswith(message)) == (422, True)
    for path in ("nodes/acct-0001?at=2025-01-01", "nodes/acct-0001?table=a", "sample?table=a"):
        response = service.http.get(f"/v1/graph/{path}")
        assert (response.status_code, "has no tables" in response.text) == (422, True)


TIMES = st.sampled_from(
    [
        *("0001-01-01", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.999999", "2025-09-01"),
        *("31/12/9999 23:59 -12", "1e99", "9" * 19, 20251399, 1e9, 2**63),
    ]
)
WORDS = st.sampled_from(["a1000", "d1", "", " ", "\0", "NA", "1,5", "(1%)", "²", "true", "x" * 513])
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | TIMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
GOOD = {
    "accounts": {"account_id": "a1000", "signup_at": "2025-01-01", "country": "DE"},
    "devices": {"device_id": "d1"},
    "logins": LOGIN | {"password_ok": True},
    "payments": PAYMENT,
    "fraud": LABEL,
}


def spoilt(row):
    edits = st.dictionaries(st.sampled_from(list(row)), TIMES | CELLS, max_size=2)
    return st.lists(edits.map(row.__or__), min_size=1, max_size=2)


CHANGES = st.fixed_dictionaries(
    {"upsert_rows": st.one_of(st.fixed_dictionaries({t: spoilt(row)}) for t, row in GOOD.items())},
    optional={
        "remove_rows": st.one_of(
            st.fixed_dictionaries({table: st.lists(WORDS, max_size=1) | spoilt(row)})
            for table, row in GOOD.items()
        ),
        "at": TIMES,
        "correct": st.booleans(),
        "extend": st.booleans(),
    },
)


def test_no_input_gives_500_and_a_restart_reads_all_that_was_taken(linked, start_app, tmp_path):
    app, statuses = start_app(folder := shutil.copytree(linked, tmp_path / "model")), set()

    @settings(max_examples=80)
    @given(CHANGES, TIMES)
    def answers(change, at):
        question = {"nodes": ["a1000"], "at": at, "explain": True}
        for response in (
            app.http.post("/v1/predict", content=json.dumps(question | {"assume": change})),
            app.http.post("/v1/graph/changes", content=json.dumps(change)),
            app.http.get("/v1/graph/nodes/a1000", params={"at": at}),
            app.http.get("/v1/graph"),
        ):
            assert response.status_code in (200, 404, 409, 422), response.text
            assert '"confidence":null' not in response.text
            statuses.add((response.url.path, response.status_code))

    answers()
    assert statuses >= {(p, s) for p in ("/v1/predict", "/v1/graph/changes") for s in (200, 422)}
    live, restarted = app.dispatcher.replica.view, replica_of(folder).view
    assert restarted.compacted().fingerprint == live.compacted().fingerprint
    assert app.http.get("/openapi.json").status_code == 200

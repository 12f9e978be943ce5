"""The leaks of linked tables, and the honest data that looks like them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.data import NO_ROW
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.training import Dataset
from fewhop.training.data.dataset.export.folder import export_graph
from fewhop.training.data.dataset.leaks.checks import leaks_of_live_graph
from fewhop.training.data.dataset.leaks.reach import Reader

COUNT = 1_000
START, EXPORT = pd.Timestamp("2024-01-01"), pd.Timestamp("2024-12-31")


def days(number):
    return pd.to_timedelta(np.round(np.asarray(number) * 86_400), "s")


class Bank:
    """A year of accounts, 5% of them frauds. Each has two logins, and is then judged."""

    def __init__(self):
        self.random = random = np.random.default_rng(0)
        self.fraud, ids = random.random(COUNT) < 0.05, np.arange(COUNT)
        self.opened = START + days(np.sort(random.uniform(0, 362, COUNT)))
        self.status = np.where(self.fraud, "blocked", "active")
        self.accounts = pd.DataFrame({"id": ids, "opened": self.opened, "owner": ids})
        self.owners = pd.DataFrame({"id": ids, "age": random.integers(18, 80, COUNT)})
        self.logins = pd.concat(
            pd.DataFrame({"account": ids, "at": self.opened + days(wait)}) for wait in (0, 1)
        )
        self.labels = pd.DataFrame({"id": ids, "at": self.opened + days(2), "fraud": self.fraud})
        self.tables = {
            "accounts": {"id": "id", "time": "opened", "links": {"owner": "owners"}},
            "owners": {"id": "id"},
            "logins": {"time": "at", "links": {"account": "accounts"}},
        }
        self.task = {"table": "accounts", "time": "at", "label": "fraud", "known_after": "7d"}

    def add(self, name, columns, **keys):
        setattr(self, name, pd.DataFrame(columns))
        self.tables[name] = keys

    def read(self):
        tables = {name: keys | {"file": getattr(self, name)} for name, keys in self.tables.items()}
        graph = {"tables": tables, "tasks": {"fraud": self.task | {"file": self.labels}}}
        return Dataset.from_graph(graph).snapshot

    def refuses(self, table, column):
        """Check that just this column is refused, and that its `allow` is the way out."""
        way_out = rf'allow = \["{column}"\] under \[tables.{table}\]\.$'
        with pytest.raises(FewhopError, match=rf"^tables.{table}: [^\n]*{way_out}"):
            self.read()
        self.tables[table]["allow"] = [column]
        return self.read()

    def until_export(self, share):
        return self.opened + days(share * (EXPORT - self.opened).days)


@pytest.fixture
def bank():
    return Bank()


def reads_back(snapshot, folder):
    export_graph(snapshot, folder / "out")
    return Dataset.from_graph(folder / "out/graph.toml").snapshot.size == snapshot.size


# A column gives the label away


@pytest.mark.parametrize("table", ["accounts", "owners"])
def test_todays_status_is_refused_and_an_export_remembers_its_allow(bank, table, tmp_path):
    getattr(bank, table)["status"] = bank.status
    assert reads_back(bank.refuses(table, "status"), tmp_path)


def test_allow_leaves_the_fingerprint_alone_and_must_name_a_column(bank):
    before = bank.read().fingerprint
    bank.tables["owners"]["allow"] = ["age"]
    assert bank.read().fingerprint == before
    bank.tables["owners"]["allow"] = ["agee"]
    with pytest.raises(FewhopError, match=r'tables.owners.allow: there is no column "agee"'):
        bank.read()


def test_mark_on_the_latest_event_is_refused_unless_that_came_after_the_decision(bank):
    bank.logins["flagged"] = np.append(np.zeros(COUNT, bool), bank.fraud)
    honest = Bank()
    honest.logins = bank.logins.assign(at=np.append(bank.opened, bank.opened + days(3)))
    honest.read()
    bank.refuses("logins", "flagged")


def test_status_two_links_away_is_refused(bank):
    bank.logins["device"] = bank.logins["account"]
    bank.tables["logins"]["links"]["device"] = "devices"
    bank.add("devices", {"id": range(COUNT), "status": bank.status}, id="id")
    bank.refuses("devices", "status")


@pytest.mark.parametrize("of_others", [1, None])
def test_link_to_a_status_or_to_a_case_is_refused(bank, of_others):
    bank.accounts["state"] = pd.array(np.where(bank.fraud, 2, of_others), "Int64")
    bank.tables["accounts"]["links"]["state"] = "states"
    bank.add("states", {"id": [1, 2], "name": ["active", "blocked"]}, id="id")
    bank.refuses("accounts", "state")


def test_chargebacks_need_the_time_at_which_they_came(bank):
    frauds, links = np.flatnonzero(bank.fraud), {"account": "accounts"}
    bank.add("chargebacks", {"account": frauds, "amount": frauds + 0.5}, links=links)
    with pytest.raises(FewhopError, match=r"^tables.chargebacks: it has links and no time"):
        bank.read()
    bank.tables["chargebacks"]["time"] = False
    bank.refuses("chargebacks", "account")

    dated = {"account": frauds, "paid": bank.opened[frauds], "came": bank.opened[frauds] + days(7)}
    bank.add("chargebacks", dated, links=links, time="came")
    bank.read()
    bank.tables["chargebacks"] |= {"time": "paid", "ignore": ["came"]}
    bank.refuses("chargebacks", "account")


def test_status_that_only_the_latest_frauds_have_is_refused(bank):
    bank.accounts["status"] = np.where(np.arange(COUNT) >= 700, bank.status, "active")
    bank.refuses("accounts", "status")


def test_column_that_only_tells_rows_apart_is_no_leak(bank):
    """Each owner has ten accounts with one label, and a postcode of their own."""
    bank.accounts["owner"] = owner = np.arange(COUNT) % 100
    bank.labels["fraud"] = owner % 3 == 0
    bank.owners["postcode"] = bank.random.permutation(COUNT) + 0.5
    bank.read()


@pytest.mark.parametrize("correct", [False, True])
def test_status_with_its_history_passes_and_one_written_into_the_past_does_not(bank, correct):
    bank.accounts["status"] = bank.random.choice(["active", "new"], COUNT)
    view = view_of(bank.read())
    for row in bank.accounts[bank.fraud].to_dict("records"):
        blocked = row | {"status": "blocked", "opened": str(row["opened"])}
        at = str(row["opened"] + days(7))
        change = Change(upsert_rows={"accounts": [blocked]}, at=at, correct=correct)
        view = view.apply(change).committed()
    found = leaks_of_live_graph(view.compacted(), allow=[])
    assert ('accounts: The column "status"' in found) if correct else (found is None)
    assert leaks_of_live_graph(view.compacted(), allow=["accounts.status"]) is None


def test_history_in_a_file_is_judged_by_the_version_that_each_example_reads(bank):
    first = bank.accounts.assign(status="active", since=bank.opened, seen=bank.opened)
    last = bank.opened + days(3) + days(bank.random.random(COUNT) * (EXPORT - bank.opened).days)
    today = first.assign(status=bank.status, since=last, seen=last)
    bank.accounts = pd.concat([first, today])
    bank.tables["accounts"]["updated"] = "since"
    bank.read()
    bank.accounts = pd.concat([first, today.assign(since=bank.opened + days(1))])
    with pytest.raises(FewhopError, match=r'"status" gives the label away.*\n.*"seen" runs up'):
        bank.read()


@pytest.fixture(scope="module")
def small_bank():
    bank = Bank()
    bank.accounts, bank.labels = bank.accounts[:10], bank.labels[:10]
    bank.logins = bank.logins[:10].assign(id=range(10), number=-1.5)
    bank.tables["logins"]["id"] = "id"
    bank.task["known_after"] = "0s"
    return bank, bank.read()


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3), max_size=12))
def test_checks_read_the_last_login_to_have_arrived(small_bank, logins):
    """Each is an account, its time and its lateness, in quarters of a day."""
    bank, snapshot = small_bank
    view, expected = view_of(snapshot), dict.fromkeys(range(10), -1.5)
    by_arrival = sorted(logins, key=lambda login: login[1] + login[2])
    for number, (account, time, late) in enumerate(by_arrival):
        at = bank.opened[account] + days((time + 1) / 4) - pd.Timedelta(minutes=20 - number)
        row = {"id": 100 + number, "account": account, "at": str(at), "number": number}
        change = Change(upsert_rows={"logins": [row]}, at=str(at + days(late / 4)))
        view = view.apply(change).committed()
        if time + 1 + late <= 8:
            expected[account] = number
    graph = view.compacted()
    reaches = Reader(graph, graph.examples(), np.arange(10)).reaches()
    (reach,) = (each for each in reaches if each.history.schema.name == "logins")
    assert NO_ROW not in reach.versions
    assert reach.read(reach.history.column(0)).tolist() == list(expected.values())


# A column of times runs up to the export

RECORDED = {
    "the last login of active users": lambda b: EXPORT - days(b.random.exponential(3, COUNT)),
    "that of users who leave at any time": lambda b: b.until_export(b.random.random(COUNT)),
    "one exported weeks after the last row": lambda b: (
        EXPORT + days(20 - b.random.exponential(9, COUNT))
    ),
    "the day of the export": lambda b: EXPORT - days(b.random.integers(2, size=COUNT)),
    "an end that most rows never have": lambda b: np.where(
        b.random.random(COUNT) < 0.6, "9999-12-31", b.until_export(b.random.random(COUNT)).date
    ).astype(str),
}
PLANNED = {
    "a due date": lambda b: (b.opened + days(30)).date,
    "one of several terms": lambda b: b.opened + days(b.random.choice([7, 14, 60], COUNT)),
    "the end of the next month": lambda b: (b.opened + pd.offsets.MonthEnd(2)).date,
    "the end of this month": lambda b: (b.opened + pd.offsets.MonthEnd(0)).date,
    "a booking": lambda b: b.opened + days(b.random.exponential(20, COUNT)),
    "a year's contract": lambda b: b.opened + days(365),
    "a card's expiry": lambda b: EXPORT + days(b.random.uniform(0, 700, COUNT)),
    "a birthday": lambda b: START - days(b.random.integers(7_000, 25_000, COUNT)),
    "the last login before the decision": lambda b: b.opened + days(1),
}


@pytest.mark.parametrize("table", ["accounts", "owners"])
@pytest.mark.parametrize("name", RECORDED)
def test_time_that_runs_up_to_the_export_is_refused(bank, name, table):
    getattr(bank, table)["seen"] = RECORDED[name](bank)
    bank.refuses(table, "seen")


def test_time_that_follows_its_row_and_stops_at_the_export_is_refused(bank):
    closed = bank.logins["at"] + days(bank.random.exponential(12, 2 * COUNT))
    bank.logins["closed"] = closed.where(closed < EXPORT)
    bank.refuses("logins", "closed")


@pytest.mark.parametrize("table", ["accounts", "owners"])
def test_planned_and_past_times_pass(bank, table):
    for name, make in PLANNED.items():
        getattr(bank, table)[name] = make(bank)
    fields = bank.read().schema.tables[table].features.fields
    assert {fields[name].first.kind for name in PLANNED} == {"date"}


# Tables and splits that are out of order


def test_table_of_links_that_never_changes_says_so_and_so_does_its_export(bank, tmp_path):
    del bank.tables["logins"]["time"]
    bank.logins = bank.logins[["account"]]
    with pytest.raises(FewhopError, match=r"^tables.logins: .* write time = false\.$"):
        bank.read()
    bank.tables["logins"]["time"] = False
    assert reads_back(bank.read(), tmp_path)


def test_table_that_no_training_example_can_read_is_refused(bank):
    bank.owners["last_update"] = EXPORT
    bank.tables["owners"]["time"] = "last_update"
    bank.refuses("owners", "last_update")


def test_table_that_was_all_loaded_after_the_examples_is_refused(bank):
    bank.logins["loaded"] = EXPORT
    bank.tables["logins"]["arrived"] = "loaded"
    bank.refuses("logins", "loaded")


def test_split_that_trains_on_the_future_is_refused(bank, tmp_path):
    bank.labels["part"] = np.repeat(["train", "train", "valid", "test"], COUNT // 4)
    bank.task["split"] = "part"
    bank.read()
    bank.labels["part"] = bank.random.permutation(bank.labels["part"])
    with pytest.raises(FewhopError, match=r'allow = \["part"\] under \[tasks.fraud\]'):
        bank.read()
    bank.task["allow"] = ["part"]
    assert reads_back(bank.read(), tmp_path)


@pytest.mark.parametrize("name", ["bitcoin_otc", "f1", "flights"])
def test_public_tables_have_no_leak(data_dir, name):
    task = "dnf" if name == "f1" else None
    assert Dataset.from_graph(data_dir / name / "graph.toml", task).snapshot.size[0] > 30_000

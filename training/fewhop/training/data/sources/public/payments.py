"""A generated year of accounts, logins and payments, with short-lived rings of fraud among them.

The members of a ring sign up within days, share a few devices, and pay the same few accounts. So do
households, more slowly. An account is judged at its first payment. A chargeback takes a week or
three to come, and an account counts as honest only after thirty days without one.
"""

from typing import Any

import numpy as np
import pandas as pd

from fewhop.core.jit import Array

_START, _DAYS = np.datetime64("2025-01-01T00:00:00"), 365
_RING, _HOUSEHOLD = 9, 3
DERIVED_TASKS = {
    "dormant": {
        "table": "accounts",
        "events": "payments.payer",
        "target": "count(*) = 0",
        "horizon": "14d",
        "active": "14d",
        "metric": "roc_auc",
    }
}
"""The demo's second task: will an account that has paid in the last 14 days now stop paying?"""


def generate_payments(count: int = 6_000, seed: int = 0) -> dict[str, Any]:
    """Return what a graph.toml of `count` accounts would hold, with a data frame for each file."""
    random = np.random.default_rng(seed)
    ringed = np.arange(count) < count // 12
    fraud = np.where(ringed, random.random(count) < 0.92, random.random(count) < 0.012)
    group = np.where(
        ringed,
        np.arange(count) // _RING,
        count + random.integers(count // _HOUSEHOLD * 4, size=count),
    )
    signup = np.where(
        ringed,
        random.uniform(0, _DAYS - 30, count * 3)[group] + random.exponential(7, count),
        random.uniform(0, _DAYS, count),
    )
    ids = np.char.add("a", (1_000 + signup.argsort().argsort()).astype(str))

    who = np.arange(count).repeat(1 + random.poisson(np.where(fraud, 3, 4)))
    shared = random.random(len(who)) < np.where(ringed, 0.55, 0.45)[who]
    device = np.where(shared, 2 * group[who] + random.integers(2, size=len(who)), 7 * count + who)
    first = np.append(True, who[1:] != who[:-1])
    logged = signup[who] + ~first * random.exponential(np.where(fraud, 2, 6)[who])
    logins = {
        "account_id": ids[who],
        "device_id": np.char.add("d", random.permutation(8 * count)[device].astype(str)),
        "at": logged,
        "password_ok": random.random(len(who)) > np.where(fraud, 0.12, 0.06)[who],
    }

    payer = np.arange(count).repeat(1 + random.poisson(2.5, count))
    paid = signup[payer] + 0.01 + random.exponential(np.where(fraud, 5, 12)[payer])
    older = signup.argsort()[
        (np.sort(signup).searchsorted(paid) * random.random(len(payer)) ** 3).astype(int)
    ]
    to_mule = (
        ringed[payer]
        & (random.random(len(payer)) < 0.4)
        & (signup[mule := payer // _RING * _RING] < paid)
    )
    payee = np.where(to_mule, mule, older)
    amount = np.exp(random.normal(np.where(fraud, 4.2, 3.6)[payer], 1)).round(2)
    payments = {"payer": ids[payer], "payee": ids[payee], "amount": amount, "at": paid}

    decided = np.minimum.reduceat(paid, np.flatnonzero(np.append(True, payer[1:] != payer[:-1])))
    reported = decided + np.where(fraud, random.uniform(5, 21, count), 30)
    labels = {
        "account_id": ids,
        "decided_at": decided,
        "fraud": fraud.astype(int),
        "reported_at": reported,
    }
    accounts = {
        "account_id": ids,
        "signup_at": signup,
        "country": random.choice(["DE", "FR", "GB", "NL", "US"], count),
        "channel": np.where(random.random(count) < np.where(fraud, 0.6, 0.4), "web", "app"),
    }
    return {
        "tables": {
            "accounts": {
                "file": _frame(accounts, "signup_at"),
                "id": "account_id",
                "time": "signup_at",
            },
            "devices": {"id": "device_id"},
            "logins": {
                "file": _frame(logins, "at"),
                "time": "at",
                "links": {"account_id": "accounts", "device_id": "devices"},
            },
            "payments": {
                "file": _frame(payments, "at"),
                "time": "at",
                "links": {"payer": "accounts", "payee": "accounts"},
            },
        },
        "tasks": {
            "fraud": {
                "table": "accounts",
                "file": _frame(labels, "reported_at", "decided_at"),
                "time": "decided_at",
                "label": "fraud",
                "known": "reported_at",
                "metric": "roc_auc",
                "positive_class": "1",
            }
        },
    }


def next_rows() -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a login and a payment that might follow the year.

    The newest account that has not paid yet logs in on the device that a ring used last, and pays.
    """
    graph = generate_payments()
    accounts, logins, payments = (
        graph["tables"][name]["file"] for name in ("accounts", "logins", "payments")
    )
    account = accounts.account_id[~accounts.account_id.isin(payments.payer)].iloc[-1]
    labels = graph["tasks"]["fraud"]["file"]
    frauds = logins[logins.account_id.isin(labels.account_id[labels.fraud == 1])]
    users = frauds.groupby("device_id").account_id.transform("nunique")
    device = frauds.device_id[users > _HOUSEHOLD].iloc[-1]
    payee = accounts.account_id.iloc[0]
    return (
        {"account_id": account, "device_id": device, "password_ok": True, "at": "2026-01-01 00:03"},
        {"payer": account, "payee": payee, "amount": 900, "at": "2026-01-01 00:05"},
    )


def _frame(columns: dict[str, Array], *times: str) -> pd.DataFrame:
    """Return the rows that fall in the year, sorted by the first of `times`, which are in days."""
    frame = pd.DataFrame(columns).sort_values(times[0], ignore_index=True)
    frame = frame[frame[times[0]] < _DAYS]
    return frame.assign(
        **{name: _START + (frame[name].to_numpy() * 86_400).astype("m8[s]") for name in times}
    )

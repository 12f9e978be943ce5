"""The payments tables as ordinary teams have them: with rows that change, and rows that come late.

A world holds the files that a team would train on, and the feed that its servers would get.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fewhop.training.data.sources.public.payments import generate_payments

Event = tuple[pd.Timestamp, str, dict[str, Any]]
"""The time at which a row reaches the servers, its table, and the row."""


@dataclass
class World:
    """A graph.toml with a data frame for each file, and when each row really came."""

    graph: dict[str, Any]
    arrivals: dict[str, pd.Series]
    upserts: list[Event] = field(default_factory=list)
    """These change stored rows, and are in no file."""

    @classmethod
    def of(cls, accounts: int) -> "World":
        """Return the world in which no row changes, and each arrives at its own time."""
        world = cls(generate_payments(accounts), {})
        for name, part in world.parts.items():
            world.arrivals[name] = part["file"][part.get("known") or part["time"]]
        return world

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The tables and the task that have a file, by name."""
        parts = self.graph["tables"] | self.graph["tasks"]
        return {name: part for name, part in parts.items() if "file" in part}

    @property
    def labels(self) -> pd.DataFrame:
        return self.graph["tasks"]["fraud"]["file"]

    def files_before(self, time: pd.Timestamp) -> dict[str, Any]:
        """Return the graph.toml of the rows that had come by then."""
        return {
            section: {
                name: part | {"file": part["file"][self.arrivals[name] < time]}
                if "file" in part
                else part
                for name, part in parts.items()
            }
            for section, parts in self.graph.items()
        }

    def feed(self) -> list[Event]:
        """Return all rows and upserts, in the order in which they came."""
        return sorted([*self._rows(), *self.upserts], key=lambda event: event[0])

    def _rows(self) -> Iterator[Event]:
        for name, part in self.parts.items():
            times = part["file"].select_dtypes("datetime").columns
            rows = part["file"].astype(dict.fromkeys(times, str)).to_dict("records")
            yield from (
                (time, name, row) for time, row in zip(self.arrivals[name], rows, strict=True)
            )


def block_frauds(world: World) -> None:
    """Each fraud's account is marked as blocked when the fraud is reported."""
    for label in world.labels[world.labels.fraud == 1].itertuples():
        row = {"account_id": label.account_id, "status": "blocked"}
        world.upserts.append((label.reported_at, "accounts", row))


def add_status_of_today(world: World) -> None:
    """The file of accounts has the status that each had on the day of the export."""
    accounts, frauds = world.parts["accounts"]["file"], world.labels[world.labels.fraud == 1]
    accounts["status"] = np.where(accounts.account_id.isin(frauds.account_id), "blocked", "active")


def add_chargebacks_with_a_blank_time(world: World) -> None:
    """Each fraud has a chargeback from when it was reported, and one of those lacks its time."""
    frauds = world.labels[world.labels.fraud == 1].reset_index()
    chargebacks = pd.DataFrame({"account_id": frauds.account_id, "at": frauds.reported_at})
    chargebacks.loc[len(chargebacks) // 2, "at"] = pd.NaT
    world.graph["tables"]["chargebacks"] = {"file": chargebacks}


def add_reviews_with_a_date_alone(world: World) -> None:
    """Most frauds and a few others are reviewed some hours after the payment."""
    random, labels = np.random.default_rng(0), world.labels
    reviewed = labels[random.random(len(labels)) < np.where(labels.fraud == 1, 0.8, 0.03)]
    opened = reviewed.decided_at + pd.to_timedelta(
        random.integers(60, 3 * 3_600, len(reviewed)), "s"
    )
    reviews = pd.DataFrame({"account_id": reviewed.account_id, "day": opened.dt.strftime("%F")})
    world.graph["tables"]["reviews"] = {
        "file": reviews,
        "time": "day",
        "links": {"account_id": "accounts"},
    }
    world.arrivals["reviews"] = opened


def load_logins_nightly(world: World) -> None:
    """A day's logins come at three the next morning, and a column of their file says so."""
    logins = world.parts["logins"]
    loaded = logins["file"]["at"].dt.normalize() + pd.Timedelta(hours=27)
    logins["file"]["loaded_at"] = world.arrivals["logins"] = loaded
    logins["arrived"] = "loaded_at"


def forget_when_labels_came(world: World) -> None:
    """The file of labels does not say how long each took."""
    del world.labels["reported_at"]

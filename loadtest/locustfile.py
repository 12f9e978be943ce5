"""A mix of stored nodes, new nodes and, with --writes, changes. See docs/guides/load-tests.md.

locust -f loadtest/locustfile.py --headless --users 4 --run-time 30s Student
"""

import argparse
import logging
import os
import random
import sys
import uuid
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import quote

import requests
from locust import FastHttpUser, events, task
from locust.env import Environment
from locust.exception import StopUser

LOOPBACK = "http://127.0.0.1:8000"
PREFIX = "loadtest-"
SAMPLES, TEMPLATES = 10, 200
KEY = (os.getenv("FEWHOP_API_KEY") or os.getenv("FEWHOP_READ_KEY") or "").split(",")[0].strip()
HEADERS = {"Authorization": f"Bearer {KEY}"} if KEY else {}


@dataclass(frozen=True)
class Material:
    """What requests are made of, all read from the service."""

    default_model: str
    ids: list[str]
    templates: list[dict[str, Any]]
    """The features and up to 100 neighbours of stored nodes, for new nodes to copy."""

    @classmethod
    def read(cls, host: str) -> "Material":
        session = requests.Session()

        def get(path: str) -> Any:
            reply = session.get(host.rstrip("/") + path, headers=HEADERS, timeout=60)
            reply.raise_for_status()
            return reply.json()

        def lasting(ids: list[str]) -> list[str]:
            return [id for id in ids if not id.startswith(PREFIX)]  # not another run's nodes

        def template(id: str) -> dict[str, Any]:
            node = get(f"/v1/graph/nodes/{quote(id, safe='')}")
            features = {name: node["features"].get(name) for name in columns}
            return {"features": features, "neighbors": lasting(node["neighbors"])}

        release = get("/v1/models")
        columns = [column["name"] for column in release["schema"]]
        samples = (get("/v1/graph/sample?limit=1000")["ids"] for _ in range(SAMPLES))
        ids = [id for sample in samples for id in lasting(sample)]
        return cls(release["default_model"], ids, list(map(template, ids[:TEMPLATES])))


class Caller(FastHttpUser):
    """Sends each request when the last is answered."""

    abstract = True
    host = LOOPBACK
    default_headers = HEADERS
    material: ClassVar[Material | None] = None
    model: str

    def on_start(self) -> None:
        if not self.material:
            raise StopUser
        self.own_id, self.stored, self.wrote = f"{PREFIX}{uuid.uuid4().hex}", False, False

    def on_stop(self) -> None:
        if self.material and self.wrote:  # a write that failed may still have been stored
            self.change(remove_nodes=[self.own_id])

    @task(7)
    def stored_node(self) -> None:
        self.predict("stored node", random.choice(self.material.ids))

    @task(2)
    def new_node(self) -> None:
        self.predict("new node", random.choice(self.material.templates))

    @task(1)
    def write(self) -> None:
        """Adds this user's own node with its edges, and the next time removes it."""
        if not self.environment.parsed_options.writes:
            return
        self.stored, self.wrote = not self.stored, True
        if not self.stored:
            self.change(remove_nodes=[self.own_id])
            return
        node = random.choice(self.material.templates)
        self.change(
            upsert_nodes=[{"id": self.own_id, "features": node["features"]}],
            add_edges=[[self.own_id, neighbor] for neighbor in node["neighbors"]],
        )

    def predict(self, kind: str, node: object) -> None:
        path = f"/v1/models/{self.model}/predict"
        self.client.post(path, json={"nodes": [node]}, name=f"{self.model}: {kind}")

    def change(self, **parts: object) -> None:
        self.client.post("/v1/graph/changes", json=parts, name=f"{self.model}: write")


class Teacher(Caller):
    model = "teacher"


class Student(Caller):
    def on_start(self) -> None:
        super().on_start()
        self.model = self.environment.parsed_options.student or self.material.default_model


@events.init_command_line_parser.add_listener
def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", default="", help="By default, the release's default model.")
    parser.add_argument(
        "--writes",
        action="store_true",
        help=f"Change the graph: add nodes named {PREFIX}..., with edges, and remove them again.",
    )
    # A user that is stopped in the middle of a write could not be sure of undoing it.
    parser.set_defaults(stop_timeout="60", web_host="127.0.0.1")


@events.init.add_listener
def read_before_the_clock_starts(environment: Environment, **_: object) -> None:
    options = environment.parsed_options
    if options.headless and not options.worker and not read_material(options.host):
        sys.exit(2)


@events.test_start.add_listener
def read_once_the_host_is_known(environment: Environment, **_: object) -> None:
    options = environment.parsed_options
    if options.worker or not options.headless:
        read_material(environment.host)


def read_material(host: str | None) -> bool:
    host, Caller.material = host or LOOPBACK, None
    try:
        material = Material.read(host)
    except requests.RequestException as error:
        logging.error(f"Cannot read {host}. Start the service, or name it with --host. {error}")
        return False
    if not material.ids:
        logging.error(f"The graph at {host} has no nodes to ask for.")
        return False
    Caller.material = material
    return True

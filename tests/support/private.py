"""A graph in which one customer has values of her own, and a search of every byte for them."""

import csv
import json
import os
from contextlib import closing
from html import escape
from itertools import chain
from pathlib import Path

import numpy as np

from fewhop.core.erasure.run import Job
from fewhop.core.releases.bundle import files_of
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import MANIFEST, Manifest, with_manifest
from fewhop.core.schema.vocabulary import alias

ANN, STRANGER = "änn-4711", "stranger-0815"
HERS = {"mail": "änn.example", "tags": "a-tag-of-hers", "bio": "Kept bees in Timbuktu"}
HER_CLASS = "class-of-one"
CLUBS = [f"club-{number:02d}" for number in range(40)]
"""Three customers are in each, and it decides their class."""
CONFIG = {
    "students": ["genn", "context"],
    "teacher": {"layers": 2, "hidden": 16, "epochs": 30},
    "genn": {"hidden": 32, "buckets": 8, "epochs": 40, "batch_size": 16},
    "context": {"hidden": 4, "buckets": 8, "epochs": 2},
}


def customers(place):
    from fewhop.training import Dataset

    random = np.random.default_rng(0)
    rows = [
        {
            "id": f"c{at:03d}",
            "mail": random.choice(["common.example", "usual.example"]),
            "club": CLUBS[at % 40],
            "tags": random.choice(['["new"]', '["new", "old"]', "[]", ""]),
            "bio": random.choice(["likes the sea", "likes the hills"]),
            "label": ("bad", "ok")[at % 2],
            "split": ("train", "train", ("valid", "test")[at % 4 // 2])[at // 40],
        }
        for at in range(120)
    ]
    tags = json.dumps([HERS["tags"], "new"])
    rows.append(rows[0] | HERS | {"id": ANN, "tags": tags, "label": HER_CLASS})
    edges = [(f"c{at:03d}", f"c{(at + 40) % 120:03d}") for at in range(120)]
    edges += (ANN, "c001"), (ANN, "c002"), (STRANGER, "c003")
    for name, table in {
        "nodes.csv": [rows[0], *(row.values() for row in rows)],
        "edges.csv": [("source", "target"), *edges],
    }.items():
        with (place / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(table)
    return Dataset.from_tables(
        place / "edges.csv",
        place / "nodes.csv",
        label="label",
        text="bio",
        categories="club",
        allow="club",
    )


def name_everything(folder):
    """Make release 1 as an earlier fewhop did, which had no aliases and quoted ids."""
    files = files_of((place := ModelFolder.at(folder)).release(1))
    manifest = Manifest.parse(files.pop(MANIFEST), MANIFEST)
    for name in ("inputs.json", "schema.json", "report.json", "report.html"):
        quoted = (escape if name.endswith("html") else lambda text: json.dumps(text)[1:-1])(
            f'"{STRANGER}", "{ANN}"'
        )
        files[name] = files[name].replace(b"(withheld)", quoted.encode())
        for value in (*HERS.values(), *CLUBS):
            files[name] = files[name].replace(alias(value).encode(), value.encode())
    place.rewrite(1, with_manifest(files, **manifest.model_dump(exclude={"checksums"})))


def erase(folder, url, *ids, **options):
    with closing(Job(ModelFolder.at(folder), url, ids, **options)) as job:
        return job.erase()


def lift(folder, url, *ids, **options):
    with closing(Job(ModelFolder.at(folder), url, ids, **options)) as job:
        return job.lift()


def traces(secrets, *places):
    """Each of `secrets` that a file under `places` has or is named for, however it is escaped."""

    def spellings(secret):
        once = json.dumps(secret)[1:-1]
        return {each.encode() for each in (secret, once, json.dumps(once)[1:-1], escape(secret))}

    found = set()
    walked = (each for place in places for each in os.walk(place))  # rglob fails on a lost folder
    for path in (Path(parent, name) for parent, *names in walked for name in chain(*names)):
        try:
            content = bytes(path) + (path.read_bytes() if path.is_file() else b"")
        except FileNotFoundError:  # a server's draft
            continue
        for secret in secrets:
            if any(spelling in content for spelling in spellings(secret)):
                found.add((secret, str(path)))
    return found

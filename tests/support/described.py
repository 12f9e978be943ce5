"""Reads a few small tables beside some users and their labels."""

import pandas as pd

from fewhop.training import Dataset


def at(text):
    """A time in microseconds, as pandas reads it."""
    return pd.Timestamp(text, tz="UTC").value // 1_000


def graph_of(folder, task=None, **tables):
    """Each table is its rows, as the text of a CSV file or a frame, and its keys."""
    sections = {"users": {"file": pd.DataFrame({"id": ["u1", "u2"], "age": [30, 40]}), "id": "id"}}
    for name, (rows, keys) in tables.items():
        if isinstance(rows, str):
            (folder / f"{name}.csv").write_text(rows)
            rows = folder / f"{name}.csv"
        sections[name] = {"file": rows, **keys}
    times = pd.date_range("2025-06-01 12:00", periods=20)
    labels = pd.DataFrame({"id": "u1", "at": times, "bad": [0, 1] * 10})
    usual = {"file": labels, "table": "users", "label": "bad", "time": "at", "known_after": "0s"}
    keys = {name: value for name, value in (usual | (task or {})).items() if value is not None}
    return {"tables": sections, "tasks": {"bad": keys}}


def read_graph(folder, task=None, **tables):
    return Dataset.from_graph(graph_of(folder, task, **tables)).snapshot

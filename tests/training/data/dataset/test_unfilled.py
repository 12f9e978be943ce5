"""A key that was left for someone to fill in is refused by its name."""

import re
import tomllib

import pytest

from fewhop.core import FewhopError
from fewhop.training.data.dataset.graph_toml.spec import TableSpec, TaskSection, read_spec
from support.shops import GRAPH

KEYS = [
    (*section, field.alias or name)
    for section, model in ((("tables", "shops"), TableSpec), (("tasks", "takings"), TaskSection))
    for name, field in model.model_fields.items()
    if name != "missing"
]


def with_value(place, value):
    graph = section = tomllib.loads(GRAPH)
    for step in place[:-1]:
        section = section[step]
    section[place[-1]] = value
    return graph


@pytest.mark.parametrize(("value", "problem"), [("?", '"?" stands'), ("", "this key is empty")])
def test_any_key_is_refused_by_name(value, problem):
    for place in [*KEYS, ("database",), ("tables", "reviews", "links", "buyer")]:
        for written in (value, ["zip", value]):
            with pytest.raises(FewhopError, match=re.escape(f"{'.'.join(place)}: {problem}")):
                read_spec(with_value(place, written))


def test_all_undecided_keys_are_named_before_any_other_mistake():
    graph = with_value(("tables", "reviews", "links"), {"?": "shops", "buyer": "?"})
    graph["tables"]["shops"] |= {"tiem": "opened", "id": ""}
    graph["tasks"]["takings"]["known_after"] = "?"
    named = "tables.reviews.links.?, tables.reviews.links.buyer, tasks.takings.known_after: "
    with pytest.raises(FewhopError, match=f"^{re.escape(named)}"):
        read_spec(graph)


def test_blank_key_and_empty_list_of_files_are_empty():
    for place, value in ((("tasks", "takings", "known"), " "), (("tables", "shops", "file"), [])):
        with pytest.raises(FewhopError, match=f"{'.'.join(place)}: this key is empty"):
            read_spec(with_value(place, value))


def test_missing_value_may_be_spelt_so_and_a_space_may_separate_labels():
    graph = with_value(("tables", "shops", "missing"), ["?", ""])
    graph["tables"]["reviews"]["missing"] = "?"
    graph["tasks"]["takings"]["label_separator"] = " "
    spec = read_spec(graph)
    assert [spec.tables[name].missing for name in ("shops", "reviews")] == [("?", ""), ("?",)]
    assert spec.tasks["takings"].label_separator == " "


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"from": "a"}, r"tables\.a\.from: no database is named"),
        ({"from": "a", "file": "a.csv"}, r"tables\.a: it has both file and from"),
        ({"form": "a"}, r"tables\.a\.form: .* meant to be from\?"),
    ],
)
def test_from_needs_a_database_and_no_file(keys, message):
    with pytest.raises(FewhopError, match=message):
        read_spec({"tables": {"a": keys}})

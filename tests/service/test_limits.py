"""What a refusal may cost."""

import json
import tracemalloc

import networkx as nx
import pytest

from fewhop.core import FewhopError
from fewhop.core.schema.change import plain_row
from fewhop.service.parsing import json_object, parse_change, parse_request
from fewhop.service.protocols import kserve_messages
from support.graphs import plain

VIEW = plain(nx.path_graph(2)).view()


def fields(count):
    return ",".join(f'"f{number}":0' for number in range(count))


def change(body):
    VIEW.apply(parse_change(body, VIEW.schema))


def inference(body):
    kserve_messages.read(body, None)


def with_added_columns():
    nodes = [{"id": 0, "features": {"v": [0] * 1_000}}, *({"id": n} for n in range(1, 100_000))]
    return json.dumps({"upsert_nodes": nodes})


TENSOR = '{"inputs":[{"name":"","shape":[1],"datatype":"BYTES","data":[%s0]}]}'
NODE = '{"nodes":[{"features":[%s0]}]}'
BODIES = {
    "a million fields": (parse_request, lambda: f"{{{fields(1_000_000)}}}", "200,000 fields"),
    "fields": (parse_request, lambda: f'{{{fields(150_000)},"nodes":[]}}', "f0: there is no such"),
    "fields of a node": (
        change,
        lambda: f'{{"upsert_nodes":[{{{fields(150_000)},"id":1}}]}}',
        r"upsert_nodes\[0\].f0: there is no such",
    ),
    "lists": (parse_request, lambda: f'{{"nodes":[{"[]," * 5_000_000}0]}}', "too many lists"),
    "objects": (change, lambda: f'{{"add_edges":[{"{}," * 3_000_000}0]}}', "too many lists"),
    "negatives": (parse_request, lambda: NODE % ("-9," * 5_000_000), "too many lists"),
    "short words": (parse_request, lambda: NODE % ('"Āa",' * 2_500_000), "too many lists"),
    "string": (change, lambda: '{"😀%s":0}' % ('\\"a\\\\' * 3_000_000), "bytes in one string"),
    "tables": (change, lambda: f'{{"remove_rows":{{{fields(150_000)}}}}}', "150,000 tables"),
    "assumed tables": (
        parse_request,
        lambda: f'{{"nodes":[],"assume":{{"upsert_rows":{{{fields(2_000)}}}}}}}',
        "2,000 tables",
    ),
    "added columns": (change, with_added_columns, "100,300,000 values"),
    "tensor": (inference, lambda: TENSOR % ("0," * 8_000_000), "does not fill"),
}


@pytest.mark.parametrize("kind", BODIES)
def test_refusal_takes_at_most_ten_times_the_body_in_memory(kind):
    parse, make, message = BODIES[kind]
    body = make().encode()
    tracemalloc.start()
    try:
        with pytest.raises(FewhopError, match=message):
            parse(body)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 9 * len(body) + (48 << 20)  # the body is held too, and malloc has its own needs


def test_largest_change_of_short_names_and_values_is_within_the_limits():
    features = dict.fromkeys(("x0", "x1", "x2", *"abcdefghij"), 0.5)
    nodes = [{"id": number, "features": features} for number in range(100_000)]
    body = json.dumps({"upsert_nodes": nodes}, separators=",:").encode()
    assert len(json_object(body)["upsert_nodes"]) == 100_000


def test_long_run_between_two_strings_is_not_taken_for_one():
    given = {"a": 'an inch is 1", and a path ends in \\', "b": [0] * 1_500_000, "c": "d"}
    assert json_object(json.dumps(given).encode()) == given


def test_cells_of_a_row_are_copied_only_where_they_change():
    kept = [{"a": [1, "b"]}]
    row = plain_row({"cell": {"kept": kept, "gaps": [float("nan")], 1: (2,)}})
    assert row == {"cell": {"kept": kept, "gaps": [None], "1": [2]}}
    assert row["cell"]["kept"] is kept

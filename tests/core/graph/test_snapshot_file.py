from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from support.graphs import Plain, plain

MODEL = plain(nx.karate_club_graph())


@given(st.sets(st.text(min_size=1, max_size=8)))
def test_any_ids_come_back_from_the_file(tmp_path, ids):
    model = Plain().after({"upsert_nodes": [{"id": node} for node in sorted(ids)]})
    write_snapshot(model.view().snapshot, "g", tmp_path / "file")
    assert Plain.of(view_of(read_snapshot(tmp_path / "file"))) == model


@given(st.floats(0, 0.999), st.booleans())
def test_changed_or_missing_bytes_are_refused(tmp_path, share, cut):
    write_snapshot(MODEL.view().snapshot, "g", path := tmp_path / "file")
    content = bytearray(path.read_bytes())
    at = int(share * len(content))
    content[at] ^= 0x41
    path.write_bytes(content[:at] if cut else content)
    with pytest.raises(FewhopError, match="is damaged"):
        read_snapshot(path)


def test_index_outside_the_graph_is_refused_although_the_checksum_holds(tmp_path):
    snapshot = MODEL.view().snapshot
    arrays = snapshot.arrays._replace(indices=snapshot.arrays.indices - 1)
    write_snapshot(replace(snapshot, arrays=arrays), "g", tmp_path / "file")
    with pytest.raises(FewhopError, match="points outside"):
        read_snapshot(tmp_path / "file")


def test_fingerprint_follows_the_content_and_not_the_rows():
    other = MODEL.after({"remove_edges": [("n0", "n1")]})
    first, second, third = (
        v.snapshot.fingerprint for v in (MODEL.view(1), MODEL.view(2), other.view(1))
    )
    assert first == second != third

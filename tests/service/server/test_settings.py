"""A setting is named as its user gave it: as a flag of the command, or as a keyword in Python."""

import pytest

from fewhop.core import FewhopError
from fewhop.service import create_app


@pytest.mark.parametrize("workers", [1, 2])
def test_command_names_its_settings_as_flags_and_a_requests_options_as_they_are_sent(
    folder, start_server, workers
):
    server = start_server(folder, "--models", "genn", "--workers", workers).ready()
    compared = server.http.post("/v1/compare", json={"nodes": []})
    assert compared.json()["error"]["message"].endswith("Name it in --models.")
    sampled = server.http.get("/v1/graph/sample", params={"table": "accounts"})
    assert sampled.json()["error"]["message"].startswith("table: this graph has no tables")


@pytest.mark.parametrize("name", ["max_queue", "max_wait", "shadow", "compact_after"])
def test_python_names_a_refused_setting_as_a_keyword(tmp_path, name):
    with pytest.raises(FewhopError, match=f"^{name} must be"):
        create_app(tmp_path, **{name: -1})

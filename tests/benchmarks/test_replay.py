from http.client import HTTPConnection
from pathlib import Path

import pytest

from fewhop.core.releases.folder import ModelFolder
from fewhop.training.data.dataset.graph_toml.spec import read_spec
from fewhop.training.data.sources.public.payments import generate_payments

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from harness import first_view
    from replay import TOLERANCE, Replay, largest_gap


def test_server_that_is_sent_rows_as_they_happen_answers_as_the_whole_tables_do(
    linked, tmp_path, start_server
):
    replay = Replay(ModelFolder.at(linked), read_spec(generate_payments(1500)))
    past = replay.write_past(tmp_path / "past")
    assert first_view(past).newest < replay.start < replay.view.newest
    server = start_server(past.path, "--models", "features,epic", "--compact-after", "50").ready()
    live = replay.live(HTTPConnection(server.url.removeprefix("http://")), ["features", "epic"])
    report = replay.folder.current().report()
    for name, scores in live.items():
        assert len(scores) > 100
        assert largest_gap(scores, replay.whole(name)) <= TOLERANCE
        assert replay.metric(scores) == pytest.approx(report.models[name].test, abs=1e-3)

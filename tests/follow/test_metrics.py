"""What Prometheus and a probe see of a follower's status."""

import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fewhop.core.errors import FewhopError
from fewhop.follow.metrics import FollowerMetrics, serving
from fewhop.follow.status import Status

ODD = 'a "table"\n} 1'


@pytest.fixture
def status():
    return Status()


@pytest.fixture
def http(status):
    with (
        serving(FollowerMetrics(status, "kafka", ["logins", ODD]), "127.0.0.1", 0) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        yield client


def values(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = [each for family in families for each in family.samples]
    wanted = (labels | {"source": "kafka"}).items()
    return [s.value for s in samples if s.name == name and wanted <= s.labels.items()]


def test_counts_begin_at_zero_and_the_lag_grows_by_itself(status, http):
    assert values(http, "fewhop_follow_rows_total", table=ODD, outcome="set_aside") == [0]
    assert values(http, "fewhop_follow_lag_seconds") == []  # One that waits knows of none.
    status.rows[ODD, "set_aside"] += 3
    status.rows["added later", "upserted"] += 1
    status.state, status.set_aside, status.current_as_of = "following", 2, time.time() - 100
    assert values(http, "fewhop_follow_rows_total", table=ODD, outcome="set_aside") == [3]
    assert values(http, "fewhop_follow_rows_total", table="added later") == [1]
    assert values(http, "fewhop_follow_rows_aside") == [2]
    assert values(http, "fewhop_follow_state", state="following") == [1]
    assert sum(values(http, "fewhop_follow_state")) == 1
    first, second = (values(http, "fewhop_follow_lag_seconds")[0] for _ in range(2))
    assert 100 <= first < second


def test_follower_that_waits_out_a_failure_is_alive_and_not_ready(status, http):
    for status.state, ready in {"waiting": 200, "source_away": 503, "store_away": 503}.items():
        assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (200, ready)
        assert http.get("/readyz").json() == {"state": status.state}
    assert http.get("/").status_code == 404

    taken = serving(FollowerMetrics(status, "kafka", []), "127.0.0.1", http.base_url.port)
    with pytest.raises(FewhopError, match="in use"), taken:
        pass

import pytest
import trustme

from fewhop.core import FewhopError
from fewhop.core.releases.opening import open_store
from support.processes import fewhop, free_port
from support.replicas import replica_of, write


def test_redis_that_is_set_up_well_gets_no_warning(redis):
    assert open_store(redis.url, None).warnings() == []


@pytest.mark.parametrize(
    "setting",
    [("appendonly", "no"), ("appendfsync", "everysec"), ("maxmemory-policy", "allkeys-lru")],
)
def test_risky_setting_is_named_at_start_up(redis, trained, caplog, setting):
    redis.client.config_set(*setting)
    replica_of(trained, redis.url)
    assert "{} is {}".format(*setting) in caplog.text


def test_redis_that_refuses_config_is_still_used(start_redis, trained, caplog):
    redis = start_redis("--rename-command", "CONFIG", "")
    assert write(replica_of(trained, redis.url), upsert_nodes=[{"id": "a"}]) == 1
    assert "does not show its appendfsync" in caplog.text


def test_tls_and_a_password_work(start_redis, trained, tmp_path, caplog):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(pem := tmp_path / "server.pem")
    tls = "--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem
    start_redis(*tls, "--tls-auth-clients", "no", "--requirepass", "s3cret@/")
    url = f"rediss://:s3cret%40%2F@127.0.0.1:{port}/2"
    assert write(replica_of(trained, f"{url}?ssl_ca_certs={ca}"), remove_nodes=["acct-0001"]) == 1
    assert f"rediss://127.0.0.1:{port}/2 was empty" in caplog.text
    assert "s3cret" not in caplog.text
    with pytest.raises(FewhopError, match="certificate verify failed"):
        open_store(url, None).head()


@pytest.mark.parametrize(
    "url",
    [
        "redis://:s3cret@127.0.0.1:{port}",
        "redis://user:s3cret@127.0.0.1:{port}",
        "redis://127.0.0.1:{port}?password=s3cret",
        "redis://:s3cret/x@127.0.0.1:{port}",
        "redis://:s3cret#x@127.0.0.1:{port}",
        "redis://:s3cret@127.0.0.1:{port}/name",
        "redis://:s3cret@127.0.0.1:{port}?no_such_option=1",
        "redsi://:s3cret@127.0.0.1:{port}",
    ],
)
def test_no_error_shows_the_password(start_redis, url):
    redis = start_redis("--requirepass", "another")
    with pytest.raises(FewhopError) as caught:
        open_store(url.format(port=redis.port), None).head()
    assert "s3cret" not in str(caught.value)


def test_full_redis_refuses_a_change_whole(redis, trained):
    replica = replica_of(trained, redis.url)
    redis.client.config_set("maxmemory", 1)
    with pytest.raises(FewhopError, match="maxmemory"):
        write(replica, "key", upsert_nodes=[{"id": "a"}])
    redis.client.config_set("maxmemory", 0)
    assert write(replica, "key", upsert_nodes=[{"id": "a"}]) == 1


def test_store_of_a_newer_format_is_refused(redis, trained):
    replica_of(trained, redis.url)
    redis.client.hset("{fewhop}:head", "format", 99)
    assert "Upgrade fewhop" in fewhop("predict", trained, "--store", redis.url, status=2).stderr

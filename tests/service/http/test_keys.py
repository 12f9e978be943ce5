import json

import httpx
import pytest
from fastapi.testclient import TestClient

from fewhop.client import Client, FewhopError
from fewhop.service import create_app
from fewhop.service.keys import Keys
from fewhop.service.server.run import bind
from support.processes import fewhop

CHANGES = "/v1/graph/changes"
PAGES = "/", "/docs", "/report", "/console/main.js"
PUBLIC = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", *PAGES}


@pytest.fixture(scope="module")
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False) as http:
        yield http


def test_every_route_needs_a_key_but_the_probes_and_the_consoles_files(guarded, stranger):
    paths = guarded.get("/openapi.json")["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", path) for path in (*PAGES, "/openapi.json", "/v1/tasks")]
    routes += [("post", "/v1/console/neighborhood")]
    for headers in ({}, {"Authorization": "Bearer write-secre"}, {"Authorization": "Basic ?"}):
        found = {path: stranger.request(m, path, headers=headers).status_code for m, path in routes}
        assert found == {path: 200 if path in PUBLIC else 401 for _, path in routes}
    open_by_the_document = {p for p, ops in paths.items() if "security" not in str(ops)}
    assert open_by_the_document == PUBLIC & set(paths)


def test_read_key_does_all_but_write(guarded, monkeypatch):
    monkeypatch.setenv("FEWHOP_READ_KEY", "read-secret\n")
    reader = Client(guarded.url)
    assert reader.predict(["acct-0599"], skip_unknown=True).release == 1
    with pytest.raises(FewhopError, match="can only read") as caught:
        reader.change()
    assert caught.value.code == "forbidden"
    first, second = (Client(guarded.url, api_key=f"{k}-secret").change() for k in ("old", "write"))
    assert second == first + 1


def test_browser_may_give_the_key_as_a_password_but_not_for_another_site(guarded, stranger):
    assert stranger.get("/v1/graph").headers["www-authenticate"] == "Bearer"
    asked = stranger.get("/v1/report.html", headers={"Accept": "text/html"})
    assert asked.headers["www-authenticate"].startswith("Basic ")
    assert stranger.get("/v1/report.html", auth=("", "read-secret")).is_success
    origin = {"Origin": "https://example.com"}
    forged = stranger.post(CHANGES, json={}, auth=("", "write-secret"), headers=origin)
    assert forged.json()["error"]["code"] == "cross_origin"
    assert guarded.post(CHANGES, {}, **origin)


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("https://example.com", "127.0.0.1:8000", 403),
        ("null", "127.0.0.1:8000", 403),
        ("http://localhost:3000", "localhost:8000", 403),
        ("http://example.com:8000", "example.com:8000", 403),  # a name that was pointed here
        ("http://localhost:8000", "localhost:8000", 422),
        ("http://[::1]:8000", "[::1]:8000", 422),
    ],
)
def test_with_no_key_only_the_servers_own_page_gets_as_far_as_a_change(
    service, origin, host, status
):
    response = service.http.post(CHANGES, content="?", headers={"Origin": origin, "Host": host})
    assert response.status_code == status


@pytest.mark.parametrize("host", ["example.com", "example.com.:8000", "localhost.example.com"])
def test_with_no_key_a_name_that_was_pointed_here_reads_nothing(service, host):
    asked = [("GET", "/v1/graph/sample"), ("GET", "/metrics"), ("POST", "/v1/predict")]
    for method, path in asked:
        response = service.http.request(method, path, json={"nodes": []}, headers={"Host": host})
        assert response.status_code == 403
        assert "--allowed-hosts" in response.json()["error"]["message"]
    assert service.http.get("/readyz", headers={"Host": host}).is_success


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({}, {"api.example.com", "fewhop.prod.svc", "other.org"}),
        ({"no_key": True}, {"api.example.com", "fewhop.prod.svc", "other.org"}),
        ({"hosts": "API.example.com, *.svc"}, {"other.org"}),
        ({"hosts": "*"}, set()),
        ({"api_key": "secret"}, set()),
    ],
)
def test_with_no_key_a_domain_name_must_be_allowed(options, refused):
    own = {"localhost", "a.localhost", "10.0.0.7", "[::1]", "fewhop"}
    found = set()
    for host in own | {"api.example.com", "fewhop.prod.svc", "other.org"}:
        headers = {b"host": f"{host}:8000".encode(), b"authorization": b"Bearer secret"}
        try:
            Keys(**options).check_read(headers)
        except FewhopError:
            found.add(host)
    assert found == refused


def test_page_of_an_allowed_host_may_write_and_a_url_is_no_host(folder, start_app):
    app = start_app(folder, allowed_hosts="example.com")
    assert app.post(CHANGES, {}, Host="example.com", Origin="http://example.com")
    assert app.http.get("/v1/graph", headers={"Host": "example.org"}).status_code == 403
    with pytest.raises(FewhopError, match="no scheme or port"):
        Keys(hosts="http://example.com")


def test_log_is_json_with_request_ids_and_no_key(guarded, stranger):
    sent = {"X-Request-Id": "order-17", "Authorization": "Bearer wrong-secret"}
    assert stranger.get("/v1/%0Aforged", headers=sent).headers["x-request-id"] == "order-17"
    made = guarded.http.post("/v1/predict", json={"nodes": []}, headers={"X-Request-Id": 'a "b"'})
    guarded.get("/healthz")  # by which time both are logged
    records = {r.get("request_id"): r for r in map(json.loads, guarded.log.splitlines())}
    refused, answered = records["order-17"], records[made.headers["x-request-id"]]
    assert (refused["path"], refused["status"]) == ("/v1/\nforged", 401)
    assert (answered["status"], answered["request_id"].isalnum()) == (200, True)
    assert "secret" not in guarded.log


@pytest.mark.parametrize("keys", [("", None), ("a secret", None), ("secret", "x,secret")])
def test_unsafe_keys_are_refused_without_being_shown(keys):
    with pytest.raises(FewhopError, match=r"(api|read)_key") as caught:
        Keys(*keys)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "env", "named"),
    [
        ([], {"FEWHOP_API_KEY": ""}, "FEWHOP_API_KEY"),
        ([], {"FEWHOP_API_KEY": "secret", "FEWHOP_READ_KEY": ""}, "FEWHOP_READ_KEY"),
        (["--api-key", " "], {}, "--api-key"),
    ],
)
def test_server_does_not_take_an_empty_key_for_none(tmp_path, options, env, named):
    said = fewhop("serve", tmp_path, "--port", 0, *options, env=env, status=2).stderr
    assert all(words in said for words in (named, "is set, but empty", "--no-key"))


@pytest.mark.parametrize("empty", ["", " \n"])
@pytest.mark.parametrize("variable", ["FEWHOP_API_KEY", "FEWHOP_READ_KEY"])
def test_embedded_app_does_not_take_an_empty_key_for_none(tmp_path, monkeypatch, variable, empty):
    monkeypatch.setenv(variable, empty)
    with pytest.raises(FewhopError, match=f"{variable} is set, but empty"):
        create_app(tmp_path)


def test_no_key_takes_an_empty_key_for_none_and_still_needs_one_that_is_set(folder, start_app):
    assert start_app(folder, api_key="", no_key=True).http.get("/v1/graph").is_success
    keyed = start_app(folder, api_key="secret", read_key=" ", no_key=True)
    assert keyed.http.get("/v1/graph").status_code == 401


def test_server_and_demo_refuse_an_address_beyond_loopback_with_no_key(tmp_path):
    """Neither has anything to serve, so neither could listen even if the refusal were missing."""
    for command in (["serve", tmp_path], ["demo", "--edges", tmp_path / "missing.csv"]):
        said = fewhop(*command, "--host", "0.0.0.0", "--port", 0, status=2).stderr
        assert said.startswith("Error: There is no key, so whoever reaches 0.0.0.0 ")
        assert "--no-key" in said


def test_no_key_gets_a_server_past_that_refusal(tmp_path):
    """There is no model folder, so it stops before it listens."""
    env = {"FEWHOP_NO_KEY": "1", "FEWHOP_API_KEY": ""}
    said = fewhop("serve", tmp_path, "--host", "0.0.0.0", "--port", 0, env=env, status=2).stderr
    assert "not a model folder" in said


def test_loopback_needs_no_key_under_its_name_either():
    with bind("localhost", 0, Keys()) as listener:
        assert listener.getsockname()[0].startswith("127.")


@pytest.mark.parametrize(
    ("options", "status"), [({}, 403), ({"no_key": True}, 200), ({"read_key": "secret"}, 200)]
)
def test_embedded_app_with_no_key_answers_only_probes_beyond_loopback(folder, options, status):
    """The test client opens no socket. It only tells the app that it was reached there."""
    key = {"Authorization": "Bearer secret"}
    with TestClient(create_app(folder, **options), "http://192.0.2.1", headers=key) as http:
        assert http.post("/v1/predict", json={"nodes": []}).status_code == status
        assert http.get("/v1/graph/sample").status_code == status
        assert http.get("/readyz").is_success


def test_embedded_app_with_no_key_reads_nothing_for_a_name_that_was_pointed_here(folder, start_app):
    response = start_app(folder).http.get("/v1/graph/sample", headers={"Host": "example.com"})
    assert response.json()["error"]["code"] == "unknown_host"


def test_embedded_app_takes_its_key_from_the_environment(folder, start_app, monkeypatch):
    monkeypatch.setenv("FEWHOP_API_KEY", "secret")
    app = start_app(folder)
    assert app.http.post("/v1/predict", json={"nodes": []}).status_code == 401
    assert app.post(CHANGES, {}, Authorization="bearer secret") == {"graph_version": 1}

import json

import httpx
import pytest

from fewhop.client import Client, FewhopError
from fewhop.service.keys import Keys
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
    routes += [("get", path) for path in (*PAGES, "/openapi.json", "/v1/console/release")]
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
    ("keys", "on_loopback", "refused"),
    [
        (Keys(), True, {"api.example.com", "fewhop.prod.svc", "other.org"}),
        (Keys(), False, set()),
        (Keys(hosts="API.example.com, *.svc"), False, {"other.org"}),
        (Keys(hosts="*"), True, set()),
        (Keys("secret"), True, set()),
    ],
)
def test_hosts_are_checked_on_loopback_or_where_they_are_named(keys, on_loopback, refused):
    own = {"localhost", "a.localhost", "10.0.0.7", "[::1]", "fewhop"}
    found = set()
    for host in own | {"api.example.com", "fewhop.prod.svc", "other.org"}:
        headers = {b"host": f"{host}:8000".encode(), b"authorization": b"Bearer secret"}
        try:
            keys.check_read(headers, on_loopback)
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
    with pytest.raises(FewhopError, match="-key") as caught:
        Keys(*keys)
    assert "secret" not in str(caught.value)


def test_address_beyond_loopback_with_no_key_gets_a_warning(tmp_path):
    """There is no model folder, so it stops before it listens."""
    said = fewhop("serve", tmp_path, "--host", "0.0.0.0", "--port", 0, status=2).stderr
    assert "There is no key, so whoever reaches http://0.0.0.0:" in said


def test_embedded_app_takes_its_key_from_the_environment(folder, start_app, monkeypatch):
    monkeypatch.setenv("FEWHOP_API_KEY", "secret")
    app = start_app(folder)
    assert app.http.post("/v1/predict", json={"nodes": []}).status_code == 401
    assert app.post(CHANGES, {}, Authorization="bearer secret") == {"graph_version": 1}

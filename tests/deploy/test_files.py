import json
import re
import sys
from pathlib import Path

import pytest

from deploy.containers import PORTS, ROOT, Image, compose, run, tool

ALWAYS = {"redis", "train", "fill", "student", "teacher", "prometheus", "grafana"}


@pytest.fixture(scope="module")
def services():
    return compose("*")


def test_optional_services_start_only_with_their_profiles():
    assert set(compose()) == ALWAYS
    assert set(compose("gpu")) == ALWAYS | {"gpu"}
    assert set(compose("loadtest")) == ALWAYS | {"loadtest"}
    assert set(compose("follow")) == ALWAYS | {"postgres", "payments-train", "payments", "follow"}


def test_ports_are_published_on_loopback_only_and_the_databases_not_at_all(services):
    published = {
        (name, port["host_ip"], int(port["published"]), port["target"])
        for name, service in services.items()
        for port in service.get("ports", ())
    }
    assert published == {
        ("student", "127.0.0.1", 8000, PORTS["student"]),
        ("teacher", "127.0.0.1", 8001, PORTS["teacher"]),
        ("gpu", "127.0.0.1", 8002, PORTS["gpu"]),
        ("payments", "127.0.0.1", 8003, PORTS["payments"]),
        ("prometheus", "127.0.0.1", 9090, PORTS["prometheus"]),
        ("grafana", "127.0.0.1", 3000, 3000),
    }
    assert not any("network_mode" in service for service in services.values())


def test_every_image_is_pinned_to_a_full_version(services):
    for service in services.values():
        image = service.get("image") or Image.of(service["build"]["target"]).all("FROM")[0]
        # PostgreSQL's full version has two parts.
        assert re.match(r"postgres:\d+\.\d+\b|[\w/]+:v?\d+\.\d+\.\d+\b", image)


@pytest.mark.parametrize("target", ["serve", "train", "follow", "gpu"])
def test_image_runs_as_the_user_who_owns_the_model_volume(target):
    image = Image.of(target)
    uid, name = re.search(r"useradd --uid (\d+) .* (\w+)\n", "\n".join(image.all("RUN"))).groups()
    assert image.all("USER") == [f"{uid}:{uid}"]
    assert uid != "0"
    assert f"install -d -o {name} -g {name} /models" in image.all("RUN")


def test_script_that_compiles_the_kernels_for_an_image_runs():
    run([sys.executable, ROOT / "scripts/compile_kernels.py"])


def test_servers_wait_for_the_store_and_the_release(services):
    for name in ("student", "teacher", "gpu"):
        waits = {other: on["condition"] for other, on in services[name]["depends_on"].items()}
        assert waits == {"redis": "service_healthy", "fill": "service_completed_successfully"}
    waits = {other: on["condition"] for other, on in services["fill"]["depends_on"].items()}
    assert waits == {"redis": "service_healthy", "train": "service_completed_successfully"}


def test_stack_needs_no_key_on_loopback_but_the_image_alone_does(services):
    for name in ("student", "teacher", "gpu"):
        assert services[name]["environment"]["FEWHOP_NO_KEY"] == "1"
        assert "FEWHOP_NO_KEY" not in Image.of(services[name]["build"]["target"]).environment


def test_rescued_graphs_are_on_a_volume_that_any_user_can_write(services):
    for name in ("fill", "student", "teacher", "gpu", "payments", "follow"):
        image = Image.of(services[name]["build"]["target"])
        rescued = f"{image.environment['FEWHOP_CACHE_DIR']}/rescued"
        mounts = {mount["target"]: mount for mount in services[name]["volumes"]}
        assert (mounts[rescued]["type"], mounts[rescued]["source"]) == ("volume", "rescued")
        assert image.all("VOLUME") == [rescued]
        assert re.search(rf"mkdir -p {rescued} .* chmod -R a\+rwX", "\n".join(image.all("RUN")))


def test_gpu_service_reserves_a_gpu_and_never_falls_back(services):
    (device,) = services["gpu"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert Image.of(services["gpu"]["build"]["target"]).environment["FEWHOP_DEVICE"] == "cuda"


def test_model_folder_can_be_one_of_the_host_and_is_used_as_its_owner():
    services = compose("gpu", MODEL_FOLDER="./models/cora", MODEL_USER="501:20")
    for name in ("train", "fill", "student", "teacher", "gpu"):
        (mount,) = (each for each in services[name]["volumes"] if each["target"] == "/models")
        assert (mount["type"], mount["source"]) == ("bind", str(ROOT / "models" / "cora"))
        assert mount.get("read_only", False) == (name not in ("train", "fill"))
        assert services[name]["user"] == "501:20"


def test_every_mounted_file_exists(services):
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    assert all(Path(m["source"]).exists() for m in mounts if m["type"] == "bind")


def test_promtool_accepts_the_prometheus_files_and_each_alert_fires_when_it_should():
    place = ROOT / "deploy/prometheus"
    run([tool("promtool"), "check", "config", "--syntax-only", place / "prometheus.yml"])
    run(["promtool", "test", "rules", cases := Path(__file__).with_name("alerts.yml")])
    alerts = re.findall(r"alert: (\w+)", (place / "alerts.yml").read_text())
    for text in (cases.read_text(), (ROOT / "docs/guides/monitoring.md").read_text()):
        assert [alert for alert in alerts if alert not in text] == []


def test_grafana_is_pointed_at_the_dashboard_and_the_dashboard_at_prometheus(services):
    grafana = services["grafana"]
    mounted = {mount["target"]: Path(mount["source"]) for mount in grafana["volumes"]}
    source, provider = (
        mounted[f"/etc/grafana/provisioning/{kind}/fewhop.yml"].read_text()
        for kind in ("datasources", "dashboards")
    )
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert f"path: {home.parent}\n" in provider
    assert f"url: http://prometheus:{PORTS['prometheus']}\n" in source
    dashboard = json.loads((mounted[str(home.parent)] / home.name).read_text())
    chosen, _ = dashboard["templating"]["list"]
    assert (chosen["type"], f"type: {chosen['query']}\n" in source) == ("datasource", True)
    uids = {panel["datasource"]["uid"] for panel in dashboard["panels"]}
    assert uids == {f"${{{chosen['name']}}}"}

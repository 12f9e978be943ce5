"""The manifests, against Kubernetes' own schemas, each other, the images and the commands."""

import copy
import re
import subprocess

import kubernetes_validate
import pytest
import typer.main
import yaml

from deploy.containers import ROOT, Image, run
from fewhop.cli.main import app
from support.processes import fewhop

FOLDER = ROOT / "deploy/kubernetes"
OLDEST = "1.33"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
MANIFESTS = [yaml.safe_load((FOLDER / name).read_text()) for name in KUSTOMIZATION["resources"]]
SPECS = {manifest["kind"]: manifest["spec"] for manifest in MANIFESTS}
JOB = SPECS["CronJob"]["jobTemplate"]["spec"]
PODS = {"serve": SPECS["Deployment"]["template"], "train": JOB["template"]}
FOLLOW_TEXT = (FOLDER / "follow.yaml").read_text()  # It is listed in a comment, as not all need it.
FOLLOW = yaml.safe_load(FOLLOW_TEXT)
PODS["follow"] = FOLLOW["spec"]["template"]
FILL = SPECS["Job"]["template"]
GUIDE = (ROOT / "docs/guides/kubernetes.md").read_text()


def container_of(target):
    (container,) = PODS[target]["spec"]["containers"]
    return container


def environment_of(target):
    return {each["name"]: each.get("value") for each in container_of(target)["env"]}


def test_every_manifest_is_listed_and_fits_the_schemas():
    names = {path.name for path in FOLDER.iterdir()}
    assert names == {"kustomization.yaml", "follow.yaml", *KUSTOMIZATION["resources"]}
    assert "\n  # - follow.yaml\n" in (FOLDER / "kustomization.yaml").read_text()
    for manifest in (*MANIFESTS, FOLLOW):
        kubernetes_validate.validate(manifest, OLDEST, strict=True)


def test_schemas_catch_a_misspelt_field():
    broken = copy.deepcopy(next(each for each in MANIFESTS if each["kind"] == "Deployment"))
    broken["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["timeout"] = 5
    with pytest.raises(kubernetes_validate.ValidationError, match="timeout"):
        kubernetes_validate.validate(broken, OLDEST, strict=True)


@pytest.mark.parametrize("target", PODS)
def test_command_takes_the_arguments_and_reads_every_variable(target, monkeypatch):
    name, *arguments = container_of(target)["args"]
    command = typer.main.get_command(app).commands[name]
    given = {k: v for k, v in environment_of(target).items() if k.startswith("FEWHOP_")}
    for variable, value in given.items():
        monkeypatch.setenv(variable, value or "from-the-secret")
    assert command.make_context(name, arguments).params["store"] == "from-the-secret"
    assert set(given) - {option.envvar for option in command.params} == {"FEWHOP_CACHE_DIR"}
    assert PODS[target]["spec"]["enableServiceLinks"] is False


@pytest.mark.parametrize("target", PODS)
def test_pod_fits_its_image_and_can_write_its_caches(target):
    image, pod, container = Image.of(target), PODS[target]["spec"], container_of(target)
    (kernels,) = pod["initContainers"]
    assert container["image"] == kernels["image"] == f"fewhop-{target}"
    assert container["image"] in {each["name"] for each in KUSTOMIZATION["images"]}
    assert image.all("USER") == ["{runAsUser}:{runAsGroup}".format(**pod["securityContext"])]
    *_, source, to = kernels["command"]
    assert source == image.environment["NUMBA_CACHE_DIR"]
    assert environment_of(target)["NUMBA_CACHE_DIR"] == to + source.rpartition("/")[2]
    mounted = {mount["mountPath"] for mount in container["volumeMounts"]}
    assert mounted >= {environment_of(target)["FEWHOP_CACHE_DIR"], to.rstrip("/"), "/tmp"}


def claimed_mounts(pod):
    """By path, the part of the shared volume that the pod's container sees there."""
    (claim,) = (each for each in MANIFESTS if each["kind"] == "PersistentVolumeClaim")
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    reference = {"claimName": claim["metadata"]["name"]}
    (volume,) = (v for v in pod["spec"]["volumes"] if v.get("persistentVolumeClaim") == reference)
    (container,) = pod["spec"]["containers"]
    mounts = [mount for mount in container["volumeMounts"] if mount["name"] == volume["name"]]
    return {mount["mountPath"]: mount.get("subPath", "") for mount in mounts}


@pytest.mark.parametrize("target", PODS)
def test_rescued_graph_outlives_its_pod(target):
    rescued = f"{environment_of(target)['FEWHOP_CACHE_DIR']}/rescued"
    assert claimed_mounts(PODS[target])[rescued] == "rescued"


def test_job_fills_the_store_once_from_the_folder_that_the_guide_uploads(trained, tmp_path, redis):
    def moved(text):
        return text.replace("/data/", f"{tmp_path}/")

    assert claimed_mounts(FILL)["/data"] == claimed_mounts(PODS["serve"])["/data"] == ""
    (upload,), (container,) = FILL["spec"]["initContainers"], FILL["spec"]["containers"]
    unpack = re.search(rf"job/fewhop-fill -c {upload['name']} -- \\\n +(.*)", GUIDE)[1]
    with subprocess.Popen(["timeout", "60", *map(moved, upload["command"])]) as waiting:
        run(["sh", "-c", f"tar -cf - . | {moved(unpack)}"], cwd=trained)
        assert waiting.wait() == 0

    arguments, env = list(map(moved, container["args"])), {"FEWHOP_STORE": redis.url}
    assert "now holds" in fewhop(*arguments, env=env).stdout
    redis.client.flushall()
    assert "fewhop graph restore" in fewhop(*arguments, env=env, status=2).stderr
    assert redis.client.dbsize() == 0


def test_traffic_and_the_budget_cover_the_servers_and_not_the_jobs():
    pods = PODS | {"fill": FILL}
    matched = [SPECS[k]["selector"]["matchLabels"] for k in ("Deployment", "PodDisruptionBudget")]
    for selector in (SPECS["Service"]["selector"], *matched):
        chosen = [n for n, p in pods.items() if selector.items() <= p["metadata"]["labels"].items()]
        assert chosen == ["serve"]
    (port,) = container_of("serve")["ports"]
    assert port["name"] == SPECS["Service"]["ports"][0]["targetPort"]
    assert str(port["containerPort"]) == Image.of("serve").environment["FEWHOP_PORT"]
    assert "replicas" not in SPECS["Deployment"]
    least = SPECS["HorizontalPodAutoscaler"]["minReplicas"]
    assert least > SPECS["PodDisruptionBudget"]["maxUnavailable"]


def test_probes_are_routes_of_the_service(service):
    for kind in ("startup", "readiness", "liveness"):
        assert service.get(container_of("serve")[f"{kind}Probe"]["httpGet"]["path"])["status"]


def test_grace_period_outlasts_the_drain():
    server = (ROOT / "service/fewhop/service/server/run.py").read_text()
    finishing = int(re.search(r'"timeout_graceful_shutdown": (\d+)', server)[1])
    draining = int(environment_of("serve")["FEWHOP_DRAIN"])
    assert PODS["serve"]["spec"]["terminationGracePeriodSeconds"] > draining + finishing


def test_secrets_are_those_that_the_docs_create():
    secret = {
        e["name"]: e.get("valueFrom", {}).get("secretKeyRef") for e in container_of("serve")["env"]
    }
    for variable in ("FEWHOP_STORE", "FEWHOP_API_KEY", "FEWHOP_READ_KEY"):
        assert f"create secret generic {secret[variable]['name']} " in GUIDE
        assert f"--from-file={secret[variable]['key']}=" in GUIDE


def test_follower_gets_either_source_from_the_secret_that_the_docs_create():
    command = typer.main.get_command(app).commands["follow"]
    for_kafka = yaml.safe_load(re.search("# args: (.*)", FOLLOW_TEXT)[1])
    for _, *arguments in (container_of("follow")["args"], for_kafka):
        given = command.make_context("follow", arguments).params
        folder, _, name = str(given["graph"] or given["kafka_config"]).rpartition("/")
        (mount,) = (m for m in container_of("follow")["volumeMounts"] if m["mountPath"] == folder)
        (volume,) = (v for v in PODS["follow"]["spec"]["volumes"] if v["name"] == mount["name"])
        assert re.search(rf"secret generic {volume['secret']['secretName']} .*file={name}", GUIDE)
    (port,) = container_of("follow")["ports"]
    assert str(port["containerPort"]) == Image.of("follow").environment["FEWHOP_PORT"]


def test_verdict_of_a_refresh_is_not_retried():
    rule = JOB["podFailurePolicy"]["rules"][0]
    assert (rule["action"], rule["onExitCodes"]["operator"]) == ("FailJob", "In")
    assert {3, 4} <= set(rule["onExitCodes"]["values"])
    assert rule["onExitCodes"]["containerName"] == container_of("train")["name"]
    assert PODS["train"]["spec"]["restartPolicy"] == "Never"

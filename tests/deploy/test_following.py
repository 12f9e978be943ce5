"""The Compose profile `follow` as local processes, with the commands of the guide to following."""

import json
import re
import shlex
import tomllib

import pytest

from deploy.containers import ROOT, Stack, compose, run, tool
from fewhop.training import Dataset, train
from support.linked import QUICK
from support.postgres import running_postgres
from support.processes import eventually, fewhop
from support.walkthrough import check_reply, check_text, steps

STEPS = list(steps(ROOT / "docs/guides/following.md"))
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/fewhop.json").read_text())
BRIEF = QUICK | {"students": ["history"], "history": {"hidden": 32, "epochs": 20}}
BRIEF["features"] = QUICK["features"] | {"most": 4, "unlabelled": 0}


def command_in_guide(start):
    return shlex.split(next(command for command, _ in STEPS if command.startswith(start)))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The job finds a release that was trained briefly, on the draft that the guide makes."""
    services = compose("follow")
    _, *options = services["postgres"]["command"]
    settings = dict(option.split("=") for option in options if option != "-c")
    with (
        running_postgres(**settings) as database,
        Stack(tmp_path_factory.mktemp("stack"), services) as stack,
        pytest.MonkeyPatch.context() as patch,
    ):
        names = services["postgres"]["environment"]
        role = "{POSTGRES_USER} SUPERUSER PASSWORD '{POSTGRES_PASSWORD}'".format(**names)
        database.execute(f"CREATE USER {role}")
        database.execute(f"CREATE DATABASE {names['POSTGRES_DB']}")
        stack.ports["postgres"] = database.port
        patch.setenv("SHOP_URL", stack.environment("follow")["SHOP_URL"])
        tool("psql")
        run(["sh", "-c", next(each for each, _ in STEPS if each.startswith("psql"))], cwd=ROOT)
        fewhop(*command_in_guide("fewhop init")[1:], cwd=stack.root)
        dataset = Dataset.from_graph(stack.root / "graph.toml")
        train(dataset, stack.volume("payments") / "fraud", config=BRIEF, positive_class="true")

        stack.start_redis()
        assert stack.healthy("postgres")
        stack.run("payments-train")
        stack.follower, stack.server = stack.start("follow"), stack.start("payments").ready()
        eventually(lambda: stack.follower.process.poll() or "Following" in stack.follower.log)
        assert stack.healthy("follow"), stack.follower.log
        yield stack


def test_job_drafts_and_trains_as_the_guide_does(stack):
    drafts = (stack.root, stack.volume("payments"))
    in_guide, in_job = (tomllib.loads((each / "graph.toml").read_text()) for each in drafts)
    assert in_guide == in_job
    (script,) = stack.services["payments-train"]["command"]
    assert " ".join(command_in_guide("fewhop train")[4:-2]) in script


def test_each_commit_of_the_guide_has_the_effect_that_it_shows(stack):
    folder, store = stack.volume("payments") / "fraud", stack.environment("follow")["FEWHOP_STORE"]
    checked = 0
    for command, shown in STEPS:
        match shlex.split(command):
            case ["psql", _, "-c", _]:
                before = stack.server.get("/v1/graph")["graph_version"]
                run(["sh", "-c", command])
                eventually(lambda: stack.server.get("/v1/graph")["graph_version"] > before)  # noqa: B023
            case ["curl", url, "-d", body]:
                reply = stack.server.post(url.removeprefix("localhost:8000"), json.loads(body))
                check_reply(reply, json.loads(shown))
            case ["fewhop", "set-aside", "list", _]:
                printed = fewhop("set-aside", "list", folder, "--store", store).stdout
                check_text(*(re.sub(r"T[\d:.]+Z", "", text) for text in (printed, shown)))
            case _:
                continue
        checked += bool(shown)
    assert checked == 3


def test_every_query_of_the_followers_panels_has_data(stack):
    tool("prometheus")
    stack.start("prometheus")
    targets = [each for panel in DASHBOARD["panels"] for each in panel["targets"]]
    targets = [each for each in targets if "fewhop_follow" in each["expr"]]
    assert len(targets) == 3

    def is_answered(target):
        run(["sh", "-c", 'psql "$SHOP_URL" -c "INSERT INTO devices VALUES (random())"'])
        series = stack.query(target["expr"].replace("$__rate_interval", "1m"))
        named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        return series and all(named <= labels.keys() for labels, _ in series)

    eventually(lambda: all(map(is_answered, targets)), pause=0.25)
    assert stack.query('up{job="fewhop-follow"} == 1')

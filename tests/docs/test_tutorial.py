"""Runs the tutorial's commands in order, and compares what they print with what it shows."""

import json
import re
import shlex
from pathlib import Path

from support.processes import eventually, fewhop

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
INSTALL = ["make install", "source .venv/bin/activate"]


def steps():
    """Each command, with the block of output that follows it directly, if there is one."""
    blocks = r"```sh\n(.*?)\n```(?:\n```\w*\n(.*?)\n```)?"
    for script, shown in re.findall(blocks, TUTORIAL.read_text(), re.DOTALL):
        *first, last = re.split(r"\n(?! )", script)
        yield from ((command, "") for command in first)
        yield last, shown


def words(text):
    """Figures vary with the machine."""
    return re.sub(r"\d[\d.,:-]*", "#", text).split()


def gist(reply):
    labels = [(each["id"], each["label"]) for each in reply.get("predictions", ())]
    return reply.get("model"), reply.get("release"), reply["graph_version"], labels


def test_tutorial_prints_what_it_shows(tmp_path, start_server):
    server = None

    def served_release():
        return server.get("/v1/models")["release"]

    for command, shown in steps():
        if command in INSTALL:
            continue
        match shlex.split(command):
            case ["fewhop", "serve", folder]:
                server = start_server(tmp_path / folder).ready()
            case ["fewhop", "promote", folder, number]:
                fewhop("promote", folder, number, cwd=tmp_path)
                eventually(lambda number=number: served_release() == int(number))
            case ["fewhop", *arguments]:
                printed = fewhop(*arguments, cwd=tmp_path).stdout
                assert not shown or words(printed) == words(shown), printed
            case ["curl", url, "-d", body]:
                reply = server.post(url.removeprefix("localhost:8000"), json.loads(body))
                assert gist(reply) == gist(json.loads(shown))
                assert not reply.get("warnings")
            case _:
                raise AssertionError(f"This test cannot run: {command}")
    eventually(lambda: served_release() == 1)  # the last step rolls back

"""Follows a page of the manual as a reader would, and compares what happens with what it shows."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from support.processes import eventually, fewhop, python

ROOT = Path(__file__).parents[2]


def steps(page):
    """Each command, with the block of output that follows it directly, if there is one."""
    blocks = r"```sh\n(.*?)\n```(?:\n```\w*\n(.*?)\n```)?"
    for script, shown in re.findall(blocks, page.read_text(), re.DOTALL):
        *first, last = re.split(r"\n(?! )", script)
        yield from ((command, "") for command in first)
        yield last, shown


def words(text):
    """The text without its comments and spacing, and without its figures, which vary."""
    text = re.sub(r"(^|  )# .*", "", text, flags=re.MULTILINE)
    return " ".join(re.sub(r"(?<!\w)[+-]?\d[\d.,:-]*", "#", text).split())


def check_text(printed, shown):
    """A line of three dots stands for any lines."""
    parts = re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)
    assert re.fullmatch(".*".join(re.escape(words(part)) for part in parts), words(printed)), (
        printed
    )


def check_reply(reply, shown):
    """A page shows only some of a reply's fields, and another machine's scores differ a little."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            check_reply(reply[name], value)
    elif isinstance(shown, list):
        for item, shown_item in zip(reply, shown, strict=True):
            check_reply(item, shown_item)
    elif isinstance(shown, float):
        assert abs(reply - shown) < 0.2
    else:
        assert reply == shown


class Reader:
    """Someone who has installed fewhop, and for whom `clone` stands in for their clone."""

    def __init__(self, clone, start_server):
        self.clone = self.folder = clone
        self.start_server = start_server
        self.server = None
        self.predictions = []

    def follow(self, page):
        for command, shown in steps(ROOT / page):
            match shlex.split(command):
                case ["make", "install"]:
                    pass
                case ["source", ".venv/bin/activate"]:  # in a new terminal
                    self.folder = self.clone
                case ["cd", folder]:
                    self.folder /= folder
                case ["python", script, *arguments]:
                    printed = python(ROOT / script, *arguments, cwd=self.folder).stdout
                    check_text(printed, shown or "...")
                case ["cat" | "head", *_] as arguments:
                    self._run(arguments, shown)
                case ["fewhop", "serve", folder]:
                    self.server = self.start_server(self.folder / folder).ready()
                case ["fewhop", *arguments]:
                    self._fewhop(arguments, shown)
                case ["curl", url, "-d", body]:
                    self._curl(url, body, shown)
                case _:
                    raise AssertionError(f"This test cannot run: {command}")

    def served_release(self):
        return self.server.get("/v1/models")["release"]

    def _run(self, arguments, shown):
        printed = subprocess.check_output(arguments, cwd=self.folder, text=True)
        check_text(printed, shown or "...")

    def _fewhop(self, arguments, shown):
        switches = arguments[0] in ("promote", "refresh", "rollback")
        before = self.served_release() if switches else None
        check_text(fewhop(*arguments, cwd=self.folder).stdout, shown or "...")
        if switches:
            eventually(lambda: self.served_release() != before)

    def _curl(self, url, body, shown):
        reply = self.server.post(url.removeprefix("localhost:8000"), json.loads(body))
        assert not reply.get("warnings")
        check_reply(reply, json.loads(shown or "{}"))
        self.predictions += reply.get("predictions", ())

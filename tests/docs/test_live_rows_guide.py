"""The guide's requests, as they are written, against a real server of the demo's tables."""

import re
import shlex
import shutil
from pathlib import Path

GUIDE = (Path(__file__).parents[2] / "docs/guides/live-rows.md").read_text()


def test_every_request_in_the_guide_is_answered_without_a_warning(linked, start_server, tmp_path):
    server = start_server(shutil.copytree(linked, tmp_path / "model")).ready()
    text = re.sub(r"localhost:8000|http://127.0.0.1:8000", server.url, GUIDE)
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).split("curl ")[1:]
    assert commands
    for url, *options in map(shlex.split, commands):
        body = options[options.index("-d") + 1] if "-d" in options else None
        response = server.http.request("POST" if body else "GET", url, content=body)
        assert not response.raise_for_status().json().get("warnings")

    (program,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(program, names := {})
    assert (names["reply"].at, names["reply"].warnings) == ("2026-01-01T10:00:00Z", [])

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from fewhop.cli.main import app

GUIDE = Path(__file__).parents[2] / "docs/guides/batch-scoring.md"


def test_example_finds_the_account_itself_first(trained, service, tmp_path, monkeypatch):
    section = GUIDE.read_text().partition("## Find similar accounts")[2]
    command, program = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    words = [str(trained) if word == "models/shop" else word for word in shlex.split(command)]
    assert CliRunner().invoke(app, words[1:], catch_exceptions=False).exit_code == 0
    shown = []
    exec(program.replace("http://127.0.0.1:8000", service.url), {"print": shown.append})
    (nearest,) = shown
    assert (len(nearest), nearest["id"][0]) == (10, "acct-0042")
    assert nearest["similarity"][0] > 0.9999

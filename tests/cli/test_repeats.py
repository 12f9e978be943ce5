"""No value of a flag that is given twice is dropped."""

import json

import pytest
from typer.core import TyperOption
from typer.main import get_command
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


@pytest.mark.parametrize("command", [*commands(get_command(app))], ids=lambda c: c.name)
def test_flag_that_takes_one_value_refuses_two(command):
    for param in command.params:
        single = isinstance(param, TyperOption) and not (param.multiple or param.is_flag)
        if single and not (param.metavar or "").endswith(",..."):
            with pytest.raises(FewhopError, match=f"{param.opts[0]} is given 2 values"):
                command.make_context("x", [param.opts[0], "1", f"{param.opts[0]}=2"])


def test_lists_are_joined_and_a_value_may_be_said_again():
    arguments = "shop --api-key a,b --port 1 --api-key c --models genn --models epic --port 1"
    given = get_command(app).commands["serve"].make_context("serve", arguments.split()).params
    assert (given["api_key"], given["models"], given["port"]) == ("a,b,c", "genn,epic", 1)


def test_each_table_of_a_repeated_flag_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {"a": "src,dst\nx,y", "b": "src,dst\ny,z", "m": "id,label\nx,1", "n": "id,label\nz,0"}
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    done = CliRunner().invoke(app, "inspect --json --edges a --edges b --nodes m --nodes n")
    summary = json.loads(done.stdout)
    assert (summary["edges"], summary["labelled"]) == (2, 2)
    assert "in quotes" in str(CliRunner().invoke(app, "inspect --edges a b").exception)

"""fewhop inspect --node, on a row that has changed."""

from typer.testing import CliRunner

from fewhop.cli.main import app

GRAPH = """
[tables.accounts]
file = "accounts.csv"
id = "account"
time = "opened"
updated = "valid_from"

[tasks.late]
table = "accounts"
file = "labels.csv"
time = "decided"
known_after = "1d"
label = "late"
"""


def test_row_is_shown_with_the_versions_that_it_had_by_the_time(tmp_path):
    accounts, labels = ["account,opened,valid_from,plan"], ["account,decided,late"]
    for number in range(28):
        for month, plan in (("01", "small"), ("02", "medium"), ("06", "large")):
            accounts.append(f"a{number},2024-01-01 09:00,2024-{month}-01 09:00,{plan}")
        labels.append(f"a{number},2024-03-{number + 1:02d} 12:00,{number % 2}")
    (tmp_path / "accounts.csv").write_text("\n".join(accounts))
    (tmp_path / "labels.csv").write_text("\n".join(labels))
    (graph := tmp_path / "graph.toml").write_text(GRAPH)
    arguments = ["inspect", "--graph", str(graph), "--node", "a1", "--at", "2024-05-01"]
    shown = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    latest, first, _ = shown.partition("Its latest versions are\n")[2].split("\n", 2)
    assert latest == '  from 2024-02-01T09:00:00Z: {"plan": "medium"}'
    assert first.endswith('{"opened": "2024-01-01T09:00:00Z", "plan": "small"}')

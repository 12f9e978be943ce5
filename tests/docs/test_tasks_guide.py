"""The guide leads from four files to a server, here on a tenth of the customers."""

import json
import re
import shlex

import duckdb
import tomlkit

from support.commands import run
from support.linked import QUICK
from support.walkthrough import ROOT, check_reply, check_text, steps

GUIDE = ROOT / "docs/guides/tasks.md"


def write_cut(source):
    customers = "customer_id % 10 = 1"
    invoices = (
        f"invoice_id IN (SELECT invoice_id FROM '{source}/invoices.parquet' WHERE {customers})"
    )
    kept = {"customers": customers, "products": "true", "invoices": customers, "lines": invoices}
    for name, condition in kept.items():
        rows = duckdb.sql(f"FROM '{source}/{name}.parquet' WHERE {condition}")
        rows.write_parquet(f"{name}.parquet")


def test_three_commands_and_a_short_edit_serve_churn_and_spend(
    data_dir, tmp_path, monkeypatch, start_server
):
    monkeypatch.chdir(tmp_path)
    write_cut(data_dir / "online_retail")
    (tmp_path / "quick.toml").write_text(tomlkit.dumps(QUICK | {"students": ["features"]}))
    (edit,) = re.findall(r"```toml\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert len(edit.splitlines()) < 15
    commands = [(shlex.split(command)[1:], shown) for command, shown in steps(GUIDE)]
    (init, _), (train, _), (serve, _), *requests, (inspect, inspected), (labels, _) = commands

    run(*init)
    with (tmp_path / "graph.toml").open("a") as graph:
        graph.write(edit)
    reports = json.loads(run(*train, "--config", "quick.toml", "--json"))["tasks"]
    assert list(reports) == ["churn", "spend"]
    server = start_server(tmp_path / serve[1], command=serve[0]).ready()
    replies = []
    for (url, _, body), shown in requests:
        replies.append(server.post(url.removeprefix("localhost:8000"), json.loads(body)))
        check_reply(replies[-1], json.loads(shown or "{}"))
        assert not replies[-1]["warnings"]
    churn, spend = (reply["predictions"][0] for reply in replies)
    assert churn["scores"].keys() == {"0", "1"}
    assert spend["value"] > 0

    check_text(run(*inspect), inspected)
    run(*labels)
    written = duckdb.sql("SELECT split, count(*) FROM 'churn.csv' GROUP BY ALL").fetchall()
    assert dict(written).items() <= reports["churn"]["nodes"].items()

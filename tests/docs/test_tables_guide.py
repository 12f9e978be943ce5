import json
import re
import shlex
from pathlib import Path

from support.processes import fewhop
from support.tables import write_accounts

GUIDE = Path(__file__).parents[2] / "docs/guides/tables.md"


def test_guide_leads_from_two_files_to_a_prediction(tmp_path, start_server):
    write_accounts(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    inspect, train, predict, serve, curl = map(shlex.split, "".join(blocks).splitlines())
    shown, trained, row = (fewhop(*c[1:], cwd=tmp_path).stdout for c in (inspect, train, predict))
    assert re.search(r'"device" +category +4 values', shown)
    assert "The threshold is" in trained
    assert row.startswith("id,label,confidence\nacct-0002,")
    server = start_server(tmp_path / serve[2], command=serve[1]).ready()
    reply = server.post(curl[1].removeprefix("localhost:8000"), json.loads(curl[3]))
    assert ("fraud" in reply["predictions"][0]["scores"], reply["warnings"]) == (True, [])

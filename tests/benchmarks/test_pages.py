"""The manual's figures are written by the scripts that measure them."""

import re
import sys
from pathlib import Path

import pytest

from support.processes import python

ROOT = Path(__file__).parents[2]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    import pages
    from arguments import parser_of

BLOCK = re.compile(r"<!-- table: (\S+) -->\n(.*?)<!-- end of table -->", re.DOTALL)
PAGES = {
    name: (ROOT / "docs" / name).read_text()
    for name in ("benchmarks.md", "benchmarks-reading.md", "papers.md")
}
NOT_MEASURED = ("| To learn |", "| Set | Holds |", "| Claim |", "| Method | How it is run |")
TWO_BLOCKS = """Before.

<!-- table: speed -->
Stale.
<!-- end of table -->

<!-- table: scores -->
<!-- end of table -->
After.
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "machine", lambda: "one machine")
    (tmp_path / "page.md").write_text(TWO_BLOCKS)
    return pages.Page(tmp_path / "page.md")


def blocks(page):
    return {name: text.strip() for name, text in BLOCK.findall(page.path.read_text())}


@pytest.mark.parametrize("name", PAGES)
def test_every_table_of_figures_lies_in_a_block(name):
    headers = re.findall(r"^(\|.*)\n\| ---", BLOCK.sub("", PAGES[name]), re.MULTILINE)
    assert [header for header in headers if not header.startswith(NOT_MEASURED)] == []


def test_each_block_is_written_by_one_script_and_names_its_command():
    sources = [*(ROOT / "benchmarks").rglob("*.py"), *(ROOT / "loadtest").glob("*.py")]
    code = "".join(path.read_text() for path in sources)
    written = re.findall(r'page\.(?:table|rows)\(\s*"([^"]+)"', code)
    found = BLOCK.findall("".join(PAGES.values()))
    assert sorted(name for name, _ in found) == sorted(written)
    for name, text in found:
        script = re.search(r"<sub>`python (?:-m )?([\w/.]+).*`, on \d+ cores of .+</sub>", text)
        assert (ROOT / script[1]).exists(), name


def test_writing_replaces_one_block_and_names_the_command_and_the_machine(page, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/somewhere/speed.py", "models/a", "--write"])
    page.table("speed", ["Model", "Median"], [["a", "1 ms"]], note=r"It took \1 s.")
    assert page.path.read_text() == TWO_BLOCKS.replace(
        "Stale.\n",
        "\n| Model | Median |\n| --- | --- |\n| a | 1 ms |\n\nIt took \\1 s.\n\n"
        "<sub>`python benchmarks/speed.py models/a`, on one machine</sub>\n\n",
    )


def test_writing_some_rows_keeps_the_others_and_their_machine(page, monkeypatch):
    header = ["Graph", "Score"]
    page.rows("scores", header, [["a", "1"], ["b", "2"]], command="run GRAPH")
    monkeypatch.setattr(pages, "machine", lambda: "another")
    page.rows("scores", header, [["c", "4"], ["a", "3"]], command="run GRAPH")
    assert blocks(page)["scores"].splitlines()[2:] == [
        "| a | 3 |",
        "| b | 2 |",
        "| c | 4 |",
        "",
        "<sub>`run GRAPH`, on one machine or on another</sub>",
    ]
    page.rows("scores", header, [[graph, "5"] for graph in "abc"], command="run GRAPH")
    assert blocks(page)["scores"].endswith("`, on another</sub>")


def test_rows_of_other_columns_and_a_missing_block_are_refused(page, capsys):
    page.rows("scores", ["Graph", "Score"], [["a", "1"]], command="run")
    before = page.path.read_text()
    with pytest.raises(SystemExit, match="other columns"):
        page.rows("scores", ["Graph", "Seeds"], [["a", "3"]], command="run")
    with pytest.raises(SystemExit, match="no block"):
        page.table("memory", ["Graph"], [["hours of work"]])
    assert page.path.read_text() == before
    assert "hours of work" in capsys.readouterr().out


def test_a_script_writes_only_when_it_is_told_to():
    assert parser_of("").parse_args([]).page.path is None
    assert parser_of("").parse_args(["--write"]).page.path == ROOT / "docs/benchmarks.md"


def test_every_script_still_imports(tmp_path):
    """Nothing else runs most of them. LightGBM, which two need, is not a dependency."""
    scripts = sorted(path.stem for path in (ROOT / "benchmarks").glob("*.py"))
    (program := tmp_path / "imports.py").write_text(
        "import sys, unittest.mock; sys.modules['lightgbm'] = unittest.mock.Mock(); "
        f"sys.path.insert(0, {str(ROOT / 'benchmarks')!r}); "
        f"import {', '.join(scripts)}"
    )
    python(program, torch=True)

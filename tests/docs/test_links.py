import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "models/README.md", *MANUAL],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_relative_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert set(MANUAL) - {path for path, _ in links(contents)} == {contents}


def test_pages_that_other_files_name_exist():
    files = [ROOT / "Dockerfile", ROOT / "docker-compose.yml"]
    for folder in ("deploy", "loadtest", "benchmarks", "core", "training", "service", "cli"):
        files += [
            f for f in (ROOT / folder).rglob("*") if f.suffix in (".py", ".js", ".yml", ".yaml")
        ]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []

"""What the pages share. A page has no script, and loads nothing."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_STYLE = """
:root { color-scheme: light dark; --page: #fff; --text: #1c2230; --muted: #535b6b; --line: #e3e6ec;
  --caution: #6b4a00; --caution-ground: #fff5db }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #161927; --text: #e9ebf5; --muted: #aab1c8; --line: #343a52;
    --caution: #f5c168; --caution-ground: #352b17 }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page);
  margin: 2rem auto; padding: 0 1rem; max-width: 64rem; overflow-wrap: anywhere }
h2 { font-size: 1.05rem; margin: 2rem 0 .25rem }
p { margin: .25rem 0 .5rem; color: var(--muted) }
.warning { color: var(--caution); background: var(--caution-ground); padding: .5rem .75rem;
  border-radius: 4px }
.plots { display: grid; gap: 0 2rem;
  grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
svg { width: 100%; height: auto }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid var(--line) }
th:first-child { text-align: left }
.bar { height: .7rem; background: #1f77b4 }
.feature { font-weight: 400; white-space: normal }
.confusion { font-size: 11px }
.confusion th, .confusion td { padding: .15rem .3rem; border: 1px solid var(--line) }
.confusion bdi { display: inline-block; max-inline-size: 12rem; overflow: hidden;
  vertical-align: bottom }
.confusion thead bdi { writing-mode: vertical-rl }
"""


def document(title: str, body: str) -> str:
    """`title` is text, and `body` is HTML."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{escape(title)}</title><style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{body}
</html>
"""


def warnings(texts: Iterable[str]) -> str:
    return "".join(f'<p class="warning">{escape(text)}</p>' for text in texts)


def grid(plots: Mapping[str, str]) -> str:
    drawn = (f"<div><h2>{title}</h2>{svg}</div>" for title, svg in plots.items())
    return f'<div class="plots">{"".join(drawn)}</div>'


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each cell is HTML."""
    lines = ["".join(f"<th>{head}</th>" for head in heads)]
    lines += [f"<th>{name}</th>" + "".join(f"<td>{c}</td>" for c in cells) for name, *cells in rows]
    return (
        f'<div class="scroll"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
    )

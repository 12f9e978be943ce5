"""Trains the rankings on public tables, and gives their test figures beside the baselines'.

A run whose folder exists is only read.
"""

from pathlib import Path

from accuracy import run
from arguments import parser_of
from fewhop.core.releases.report import RankingReport
from harness import spread
from linked.rankings import RANKINGS, write_graph

WAYS = "features", "teacher", "own past", "popularity"


def percents(shares: list[float | None]) -> str:
    return "–" if None in shares else spread([100 * share for share in shares])


def rows_of(name: str, reports: list[RankingReport]) -> list[list[str]]:
    rows = []
    for way in WAYS:
        is_model = way in reports[0].models  # A baseline is the same for every seed.
        found = [each.models[way] for each in reports] if is_model else [reports[0].baselines[way]]
        figures = [
            (each.all.map, each.all.recall, each.all.ndcg, each.repeats.map, each.new.map)
            for each in found
        ]
        cells = (percents(list(column)) for column in zip(*figures, strict=True))
        rows.append([name, f"`{way}`" if is_model else way.capitalize(), *cells])
    reached = reports[0].reached
    whole, repeats, new = (percents([each]) for each in (reached.all, reached.repeats, reached.new))
    return [*rows, [name, "Among the candidates", "", whole, "", repeats, new]]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--sets", nargs="+", choices=RANKINGS, default=list(RANKINGS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default="models", help="as for accuracy.py")
    given, rows = parser.parse_args(), []
    out = given.out / "rankings"
    for name in given.sets:
        data = ["--graph", write_graph(name, out)]
        reports = [run(name, seed, out, [], data).ranking for seed in range(given.seeds)]
        rows += rows_of(name, reports)
    header = ["Set", "Ranked by", "MAP", "Recall", "NDCG", "Repeats", "New items"]
    command = f"python benchmarks/ranking.py --seeds {given.seeds}"
    given.page.rows("ranking", header, rows, command=command, keys=2)


if __name__ == "__main__":
    main()

"""Makes tables of what has been run. A published figure stands in brackets after ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness import spread
from pages import Page
from paper import published
from paper.published import GRAPHS

COMMAND = "python benchmarks/papers.py --seeds 3"
Runs = Mapping[tuple[str, str], list[dict[str, Any]]]
"""By experiment and graph, the figures of each seed."""


def _cell(runs: list[dict[str, Any]], name: str, theirs: float | None = None) -> str:
    ours = spread([run[name] for run in runs])
    return ours if theirs is None else f"{ours} [{theirs}]"


def _by_graph(
    runs: Runs,
    experiment: str,
    columns: Mapping[str, str],
    theirs: Mapping[str, Mapping[str, float]],
) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table that has a row for each graph."""
    rows = [
        [graph, str(len(found)), *(_cell(found, k, theirs.get(graph, {}).get(k)) for k in columns)]
        for graph in GRAPHS
        if (found := runs.get((experiment, graph), []))
    ]
    return ["Graph", "Seeds", *columns.values()], rows


def show_tables(page: Page, runs: Runs) -> None:
    """Show the rows that have been run. In the manual, the others stay as they are."""
    page.rows("genn-transductive", *_main_result(runs, "transductive"), command=COMMAND)
    page.rows("genn-inductive", *_main_result(runs, "inductive"), command=COMMAND)
    alone = {f"{name}_alone": name for name in ("topology", "features")}
    page.rows("genn-branches", *_by_graph(runs, "inductive", alone, {}), command=COMMAND)
    on_all = {"stored_on_all": "Stored, and an MLP"}
    on_all |= {"genn_on_all": "GENN", "context_on_all": "context"}
    page.rows("stored-predictions", *_by_graph(runs, "inductive", on_all, {}), command=COMMAND)
    _few_features(page, runs)
    _speed(page, runs)
    _losses(page, runs)
    fusions = {"joined": "MLP", "genn": "Attention"}
    page.rows("genn-fusion", *_by_graph(runs, "fusion", fusions, published.FUSION), command=COMMAND)
    arxiv = {"ogbn-arxiv": published.EPIC}
    others = {"teacher": "RevGNN", "lsp": "LSP", "glnn": "GLNN", "nosmog": "NOSMOG"}
    columns = others | {"epic": "EPIC", "speedup": "Speed-up"}
    page.rows("epic-baselines", *_by_graph(runs, "epic", columns, arxiv), command=COMMAND)
    columns = {"no_distillation": "Labels alone", "scores": "With scores"}
    columns |= {"epic": "And embeddings", "by_fanout": "By fan-out", "unbounded": "With no budget"}
    page.rows("epic-losses", *_by_graph(runs, "epic", columns, arxiv), command=COMMAND)


def _main_result(runs: Runs, protocol: str) -> tuple[list[str], list[list[str]]]:
    columns = {"embedding": "InstantEmbedding", "mlp": "MLP", "teacher": "SAGE", "glnn": "GLNN"}
    columns |= {"as_published": "GENN as published", "genn": "GENN", "context": "context"}
    theirs = {
        graph: figures | {"as_published": figures["genn"], "genn": None}
        for graph, figures in published.MAIN[protocol].items()
    }
    return _by_graph(runs, protocol, columns, theirs)


def _few_features(page: Page, runs: Runs) -> None:
    rows = [
        [graph, f"{percent}%", str(len(found))]
        + [_cell(found, name, theirs[graph][name]) for name in ("teacher", "genn")]
        for graph in GRAPHS
        for percent, theirs in published.FEW_FEATURES.items()
        if (found := runs.get((f"features-{percent}", graph), []))
    ]
    header = ["Graph", "Features", "Seeds", "SAGE", "GENN"]
    page.rows("genn-few-features", header, rows, command=COMMAND, keys=2)


def _speed(page: Page, runs: Runs) -> None:
    rows = []
    for graph in GRAPHS:
        found = runs.get(("speed", graph), [])
        theirs = published.SPEED if graph == "ogbn-arxiv" else {}
        for name in [k for k in found[0] if not k.endswith(" ms")] if found else ():
            accuracy, time = theirs.get(name, (None, None))
            ratios = [run["SAGE ms"] / run[f"{name} ms"] for run in found]
            ratio = f"{np.median(ratios):.2f}"
            ratio += f" [{theirs['SAGE'][1] / time:.1f}]" if time else ""
            cells = _cell(found, name, accuracy), _cell(found, f"{name} ms", time), ratio
            rows.append([graph, name, str(len(found)), *cells])
    header = ["Graph", "Model", "Seeds", "Unseen", "ms", "Speed-up"]
    page.rows("genn-speed", header, rows, command=COMMAND, keys=2)


def _losses(page: Page, runs: Runs) -> None:
    rows = [
        [graph, f"{percent}%", str(len(found))]
        + [_cell(found, k, v if graph == "ogbn-arxiv" else None) for k, v in theirs.items()]
        for graph in GRAPHS
        for percent, theirs in published.LOSSES.items()
        if (found := runs.get((f"losses-{percent}", graph), []))
    ]
    parts = "All", "No labels", "No KL, topology", "No KL, features", "No KL"
    page.rows("genn-losses", ["Graph", "Features", "Seeds", *parts], rows, command=COMMAND, keys=2)

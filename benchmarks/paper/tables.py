"""Prints what has been run as Markdown. A published figure stands in brackets after ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness import spread, table
from paper import published
from paper.published import GRAPHS

Runs = Mapping[tuple[str, str], list[dict[str, Any]]]
"""By experiment and graph, the figures of each seed."""


def _cell(runs: list[dict[str, Any]], name: str, theirs: float | None = None) -> str:
    ours = spread([run[name] for run in runs]) if runs else "not run"
    return ours if theirs is None else f"{ours} [{theirs}]"


def _by_graph(
    title: str,
    runs: Runs,
    experiment: str,
    columns: Mapping[str, str],
    theirs: Mapping[str, Mapping[str, float]],
) -> None:
    print(f"### {title}\n")
    rows = [
        [graph, str(len(found)), *(_cell(found, k, theirs.get(graph, {}).get(k)) for k in columns)]
        for graph in GRAPHS
        if (found := runs.get((experiment, graph), [])) or graph in theirs
    ]
    table(["Graph", "Seeds", *columns.values()], rows)


def print_tables(runs: Runs) -> None:
    models = {"embedding": "InstantEmbedding", "mlp": "MLP", "teacher": "SAGE", "glnn": "GLNN"}
    students = {"genn": "GENN", "context": "context"}
    for number, protocol in enumerate(("transductive", "inductive"), 2):
        title = f"GENN, Table {number}: {protocol}"
        theirs = {
            k: v | {"as_published": v["genn"], "genn": None}
            for k, v in published.MAIN[protocol].items()
        }
        columns = models | {"as_published": "GENN as published"} | students
        _by_graph(title, runs, protocol, columns, theirs)
    alone = {f"{name}_alone": name for name in ("topology", "features")}
    _by_graph("Each of GENN's branches alone, on unseen nodes", runs, "inductive", alone, {})
    on_all = {"stored_on_all": "Stored, and an MLP"} | {
        f"{k}_on_all": v for k, v in students.items()
    }
    _by_graph("Last night's predictions, on all test nodes", runs, "inductive", on_all, {})
    _few_features(runs)
    _speed(runs)
    _losses(runs)
    fusions = {"joined": "MLP", "genn": "Attention"}
    _by_graph("GENN, Table 8: the fusion", runs, "fusion", fusions, published.FUSION)
    arxiv = {"ogbn-arxiv": published.EPIC}
    others = {"teacher": "RevGNN", "lsp": "LSP", "glnn": "GLNN", "nosmog": "NOSMOG"}
    columns = others | {"epic": "EPIC", "speedup": "Speed-up"}
    _by_graph("EPIC, Tables 1 and 2: 28 layers to 3, strict", runs, "epic", columns, arxiv)
    columns = {"no_distillation": "Labels alone", "scores": "With scores"}
    columns |= {"epic": "And embeddings", "by_fanout": "By fan-out", "unbounded": "With no budget"}
    _by_graph("EPIC, Table 3: the losses", runs, "epic", columns, arxiv)


def _few_features(runs: Runs) -> None:
    print("### GENN, Tables 4 and 5: few features, or none\n")
    rows = [
        [graph, f"{percent}%", str(len(found := runs.get((f"features-{percent}", graph), [])))]
        + [_cell(found, name, theirs[graph][name]) for name in ("teacher", "genn")]
        for graph in GRAPHS
        for percent, theirs in published.FEW_FEATURES.items()
    ]
    table(["Graph", "Features", "Seeds", "SAGE", "GENN"], rows)


def _speed(runs: Runs) -> None:
    print("### GENN, Table 6: ten nodes\n")
    rows = []
    for graph in GRAPHS:
        found = runs.get(("speed", graph), [])
        theirs = published.SPEED if graph == "ogbn-arxiv" else {}
        for name in [k for k in found[0] if not k.endswith(" ms")] if found else theirs:
            accuracy, time = theirs.get(name, (None, None))
            ratios = [run["SAGE ms"] / run[f"{name} ms"] for run in found]
            ratio = f"{np.median(ratios):.2f}" if found else "not run"
            ratio += f" [{theirs['SAGE'][1] / time:.1f}]" if time else ""
            cells = _cell(found, name, accuracy), _cell(found, f"{name} ms", time), ratio
            rows.append([graph, name, str(len(found)), *cells])
    table(["Graph", "Model", "Seeds", "Unseen", "ms", "Speed-up"], rows)


def _losses(runs: Runs) -> None:
    print("### GENN, Table 7: the losses\n")
    rows = [
        [graph, f"{percent}%", str(len(found))]
        + [_cell(found, k, v if graph == "ogbn-arxiv" else None) for k, v in theirs.items()]
        for graph in GRAPHS
        for percent, theirs in published.LOSSES.items()
        if (found := runs.get((f"losses-{percent}", graph), [])) or graph == "ogbn-arxiv"
    ]
    parts = "All", "No labels", "No KL, topology", "No KL, features", "No KL"
    table(["Graph", "Features", "Seeds", *parts], rows)

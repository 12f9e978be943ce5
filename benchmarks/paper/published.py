"""The papers' own figures, in percent, by graph. They are shown beside ours and never used."""

GRAPHS = "cora", "citeseer", "pubmed", "cora-ml", "ogbn-arxiv"


def _by_graph(**columns: tuple[float, ...]) -> dict[str, dict[str, float]]:
    return {graph: {k: v[at] for k, v in columns.items()} for at, graph in enumerate(GRAPHS)}


# Wang et al. (2023), Tables 2 to 8.
MAIN = {
    "transductive": _by_graph(
        embedding=(70.6, 49.4, 69.1, 68.2, 65.9),
        mlp=(55.1, 46.5, 71.4, 36.4, 55.5),
        teacher=(81.5, 70.3, 79.0, 48.9, 70.9),
        glnn=(80.5, 71.4, 75.4, 47.2, 63.5),
        genn=(84.0, 73.1, 80.3, 74.3, 72.1),
    ),
    "inductive": _by_graph(
        embedding=(69.8, 49.0, 68.3, 67.6, 65.3),
        mlp=(55.1, 46.5, 71.4, 36.4, 55.5),
        teacher=(79.4, 69.7, 78.2, 47.4, 70.6),
        glnn=(73.8, 69.3, 74.3, 45.6, 60.5),
        genn=(81.5, 72.3, 80.1, 71.9, 71.1),
    ),
}
FEW_FEATURES = {
    0: _by_graph(teacher=(63.9, 34.4, 49.2, 44.8, 59.5), genn=(72.1, 51.0, 70.0, 66.2, 68.1)),
    2: _by_graph(teacher=(35.2, 36.5, 51.3, 26.1, 43.2), genn=(72.5, 51.4, 72.6, 72.8, 68.3)),
    5: _by_graph(teacher=(40.7, 43.3, 58.7, 27.5, 60.8), genn=(72.9, 52.1, 73.2, 73.6, 68.8)),
    10: _by_graph(teacher=(46.3, 47.2, 64.0, 28.3, 65.5), genn=(73.5, 52.3, 74.0, 74.1, 69.1)),
}
SPEED = {  # on ogbn-arxiv: accuracy, and milliseconds for ten nodes
    "APPNP": (70.5, 471.2),
    "SGC": (69.8, 432.8),
    "SAGE": (70.6, 493.6),
    "QSAGE": (70.1, 441.2),
    "PSAGE": (70.3, 457.1),
    "GENN": (71.1, 12.5),
}
LOSSES = {  # on ogbn-arxiv, by the percentage of features
    100: {"all": 72.1, "no_ce": 71.4, "no_ct": 70.7, "no_cf": 71.2, "no_kd": 70.3},
    10: {"all": 69.1, "no_ce": 65.8, "no_ct": 69.0, "no_cf": 68.9, "no_kd": 68.7},
}
FUSION = {"pubmed": {"joined": 77.3, "genn": 80.3}, "cora-ml": {"joined": 68.7, "genn": 74.3}}

# The EPIC paper, Tables 1 to 3, on ogbn-arxiv.
EPIC = {
    "teacher": 72.91,
    "lsp": 67.12,
    "glnn": 56.16,
    "nosmog": 62.46,
    "epic": 73.06,
    "speedup": 6.5,
    "no_distillation": 72.91,
    "scores": 72.94,
}

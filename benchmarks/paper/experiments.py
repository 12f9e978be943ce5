"""Each experiment trains on one graph with one seed, and gives its figures by name."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fewhop.core.graph.view import GraphView
from fewhop.training.engine.types import Trained
from fewhop.training.nn.layers import tensors
from fewhop.training.students.context import train_context
from fewhop.training.students.epic.model import train_epic
from fewhop.training.students.genn import MAX_DEPTH, genn_distiller, train_genn
from fewhop.training.students.mlp import train_plain
from fewhop.training.teachers.assistants import with_assistants
from fewhop.training.teachers.train import train_teacher
from harness import race
from paper import baselines, variants
from paper.lab import Lab

Figures = dict[str, Any]
_AS_PUBLISHED = {
    "own_id": True,
    "residual": False,
    "epsilon": 1e-5,
    "embedding_dropout": 0,
    "mixed_kl": 0,
}
_WITHOUT = {
    "no_ce": {"lambdas": (0, 1, 1)},
    "no_ct": {"lambdas": (0.5, 0, 1)},
    "no_cf": {"lambdas": (0.5, 1, 0)},
    "no_kd": {"lambdas": (0.5, 0, 0)},
    "all": {},
}
_FEW_FEATURES_EPOCHS = {"ogbn-arxiv": 4}
_EPIC = {
    "no_distillation": {"scores_weight": 0, "embedding_weight": 0},
    "scores": {"embedding_weight": 0},
    "by_fanout": {"selection": "fanout"},
}


def compare(protocol: str, place: Path, graph: str, seed: int) -> Figures:
    """GENN's Tables 2 and 3."""
    lab = Lab(place, graph, protocol, seed)
    genn, context = (train(lab.setup, lab.teacher) for train in (train_genn, train_context))
    answers = {
        "embedding": lab.answers(baselines.instant_embedding(lab)),
        "mlp": lab.answers(plain := train_plain(lab.setup)),
        "teacher": lab.answers(lab.teacher.scores),
        "glnn": lab.answers(baselines.glnn(lab, lab.teacher)),
        "genn": lab.student(genn),
        "as_published": lab.student(train_genn(lab.varied(genn=_AS_PUBLISHED), lab.teacher)),
        "context": lab.student(context),
        "topology_alone": lab.student(variants.branch(genn, "topology")),
        "features_alone": lab.student(variants.branch(genn, "features")),
    }

    def stored_ahead(view: GraphView, rows: np.ndarray) -> np.ndarray:
        new = np.isin(rows, lab.eval_data.unseen)[:, None]
        return np.where(new, plain(view, rows), lab.teacher.scores(lab.data.view, rows))

    on_all = {name: answers[name] for name in ("genn", "context")}
    on_all["stored"] = lab.answers(stored_ahead)
    return (
        {name: lab.accuracy(each) for name, each in answers.items()}
        | {f"{name}_on_all": 100 * each.score(lab.eval_data.test) for name, each in on_all.items()}
        | {"attention": _attention(lab, genn)}
    )


def few_features(percent: int, place: Path, graph: str, seed: int) -> Figures:
    """GENN's Tables 4 and 5, and Figures 1 and 3."""
    lab = Lab(place, graph, "transductive", seed, percent, epochs=_FEW_FEATURES_EPOCHS.get(graph))
    plain = train_plain(lab.setup) if percent else None
    genn = train_genn(lab.setup, with_assistants(lab.setup, lab.teacher, plain))
    return {
        "teacher": lab.accuracy(lab.answers(lab.teacher.scores)),
        "genn": lab.accuracy(lab.student(genn)),
        "attention": _attention(lab, genn),
    }


def _attention(lab: Lab, genn: Trained) -> list[float]:
    rows = np.random.default_rng(0).permutation(lab.rows)[:200]
    weights = lab.served(genn).attention(lab.eval_data.view, lab.data.seeds[rows])
    return weights[:, 1].astype(float).round(3).tolist()


@torch.no_grad()
def _whole(
    lab: Lab, trained: Trained, fanout: int | None, view: GraphView, rows: np.ndarray
) -> Any:
    hops = trained.encoder.unlimited(view, rows, fanout)
    inputs = tensors(trained.encoder.inputs(view, hops, lab.setup.scaling), "cpu")
    return trained.network(inputs).softmax(1).numpy()


@torch.no_grad()
def _in_runs(lab: Lab, trained: Trained, view: GraphView, rows: np.ndarray) -> Any:
    runs = trained.encoder.encode(view, lab.data.seeds[rows], lab.setup.scaling)
    return torch.cat([trained.network(tensors(run, "cpu")) for run in runs]).softmax(1).numpy()


def speed(place: Path, graph: str, seed: int) -> Figures:
    """GENN's Table 6 and Figure 1. Each model runs in torch, on what its encoder gives."""
    lab = Lab(place, graph, "inductive", seed)
    sage = lab.teacher.served
    gnns = {
        "APPNP": train_teacher(lab.varied(teacher={"kind": "appnp"})).served,
        "SGC": train_teacher(lab.varied(teacher={"kind": "sgc"})).served,
        "SAGE": sage,
        "QSAGE": variants.quantised(sage),
        "PSAGE": variants.pruned(sage),
    }
    models = {name: partial(_whole, lab, each, None) for name, each in gnns.items()}
    models["Sampled SAGE"] = partial(_whole, lab, sage, 15)
    for name, train in {"GENN": train_genn, "context": train_context}.items():
        models[name] = partial(_in_runs, lab, train(lab.setup, lab.teacher))
    rounds = np.random.default_rng(seed).permutation(lab.eval_data.test)[:120].reshape(6, 2, 10)
    seconds = race({name: partial(run, lab.eval_data.view) for name, run in models.items()}, rounds)
    return {name: lab.accuracy(lab.answers(run)) for name, run in models.items()} | {
        f"{name} ms": 1000 * float(np.median(each)) for name, each in seconds.items()
    }


def losses(percent: int, place: Path, graph: str, seed: int) -> Figures:
    """GENN's Table 7, with the paper's loss: there is no KL on the mixed logits."""
    lab = Lab(place, graph, "transductive", seed, percent)
    jobs = {name: lab.varied(genn=given | {"mixed_kl": 0}) for name, given in _WITHOUT.items()}
    return {
        k: lab.accuracy(lab.student(train_genn(setup, lab.teacher))) for k, setup in jobs.items()
    }


def fusion(place: Path, graph: str, seed: int) -> Figures:
    """GENN's Table 8."""
    lab = Lab(place, graph, "transductive", seed)
    settings, fit = genn_distiller(lab.setup, lab.teacher)
    shape = lab.setup.scaling.width, len(lab.data.kind.classes), min(lab.teacher.depth, MAX_DEPTH)
    joined = fit(
        partial(variants.Joined, *shape, settings),
        settings=settings,
        title="joined",
        checkpoint=None,
    )
    return {
        "joined": lab.accuracy(lab.student(joined)),
        "genn": lab.accuracy(lab.student(train_genn(lab.setup, lab.teacher))),
    }


def epic(place: Path, graph: str, seed: int) -> Figures:
    """EPIC's Tables 1 to 3. As in the paper, one teacher serves every seed."""
    teacher = train_teacher(Lab(place, graph, "strict", 0).varied(teacher={"kind": "revgnn"}))
    lab = Lab(place, graph, "strict", seed)
    fixed = {"layers": 3, "search_seconds": 0, "labels": False}
    student = train_epic(lab.varied(epic=fixed), teacher)
    figures, seconds = {}, {}
    for name, score in {"teacher": teacher.scores, "unbounded": student.unbounded}.items():
        start = time.perf_counter()
        answers = lab.answers(score)
        seconds[name], figures[name] = time.perf_counter() - start, lab.accuracy(answers)
    students = {"epic": student} | {
        name: train_epic(lab.varied(epic=fixed | given), teacher) for name, given in _EPIC.items()
    }
    others = {
        "lsp": baselines.lsp(lab, teacher),
        "glnn": baselines.glnn(lab, teacher),
        "nosmog": baselines.glnn(lab, teacher, nosmog=True),
    }
    return (
        figures
        | {name: lab.accuracy(lab.student(each)) for name, each in students.items()}
        | {name: lab.accuracy(lab.answers(each)) for name, each in others.items()}
        | {"speedup": seconds["teacher"] / seconds["unbounded"]}
    )


EXPERIMENTS: dict[str, Callable[[Path, str, int], Figures]] = {
    "inductive": partial(compare, "inductive"),
    "transductive": partial(compare, "transductive"),
    **{f"features-{percent}": partial(few_features, percent) for percent in (0, 2, 5, 10)},
    "speed": speed,
    **{f"losses-{percent}": partial(losses, percent) for percent in (100, 10)},
    "fusion": fusion,
    "epic": epic,
}

"""Gathers a run's models, exported and scored, into a release."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch

from fewhop.core.encoders.base import Encoder
from fewhop.core.encoders.csr.labels import LabelEncoder
from fewhop.core.graph.data import TableData
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array
from fewhop.core.releases.redaction import (
    discreet,
    discreet_feature,
    nameable,
    redacted_files,
    redacted_models,
)
from fewhop.core.releases.release import (
    INPUTS,
    LEARNT,
    NODES,
    PAGE,
    REPORT,
    SETTINGS,
    TEACHER,
    ModelEntry,
    feature_files,
    hashes_file,
    write_release,
)
from fewhop.core.releases.report import ModelReport, Report
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.ids import hash_ids
from fewhop.training.data.splits import EvalData, labelled
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.types import Fitted, Teacher, Trained, TrainSetup
from fewhop.training.evaluation.features import feature_shares, typical_values
from fewhop.training.evaluation.held_out import held_out_files
from fewhop.training.evaluation.periods import by_period, reliance
from fewhop.training.evaluation.report.page import page
from fewhop.training.evaluation.report.wording import Wording
from fewhop.training.evaluation.scores import Answers, Score, check_served_teacher, sample
from fewhop.training.evaluation.selection import cautions, default_student
from fewhop.training.export import exported

_ROUNDS, _TIMED_NODES = 5, 40
_ATTENTION_NODES = 500


class Results:
    """Exports and scores a run's models, and writes them as a release.

    Add the teacher first and then the others, and call `finish` before `report` or `write`.
    """

    def __init__(
        self, setup: TrainSetup, data: EvalData, warnings: list[str], wording: Wording
    ) -> None:
        self._setup, self.data, self._warnings = setup, data, warnings
        self._wording = wording
        self._files = feature_files(_release_schema(data.view), setup.scaling)
        self._nameable = nameable(data.view.snapshot, data.kind.classes)
        self._entries: dict[str, ModelEntry] = {}
        self._scores: dict[str, ModelReport] = {}
        self._answers: dict[str, Answers] = {}
        self._mlp: Answers | None = None
        self._models: dict[str, Model] = {}
        self._reliance: dict[str, float] | None = None
        self._feature_shares: dict[str, float] = {}
        self.default = ""
        self._default_reason = ""

    def add_teacher(self, teacher: Teacher) -> None:
        """Score the teacher, and export it if it can be served."""
        data, served, milliseconds = self.data, teacher.served, None
        answers = Answers(data, teacher.scores(data.view, data.scored))
        if served:
            model = self._export(TEACHER, served)
            check_served_teacher(model, answers, self._warnings)
            milliseconds = round(1000 * model.latency(data.view, data.seeds[sample(data)]), 4)
        if data.kind.score(*answers.on(data.valid)) is not None:
            self._answers[TEACHER] = answers
            layers = served.layers if served else None
            self._scores[TEACHER] = answers.report(None, latency_ms=milliseconds, layers=layers)
            if not teacher.own:
                self._amend(TEACHER, unseen=None, by_degree=None)

    def add_student(self, name: str, student: Trained) -> None:
        """Export a student, and score what was exported."""
        data, model = self.data, self._export(name, student)
        answers = self._answers[name] = self._answers_of(model)
        teacher = self._answers.get(TEACHER)
        self._scores[name] = answers.report(teacher, layers=student.layers)
        if student.unbounded and len(data.test):
            exact = Answers(data, student.unbounded(data.view, data.scored))
            self._amend(name, test_unbounded=exact.figure(data.test))
        self._warnings += answers.warnings(name)

    def add_mlp(self, scores: Score) -> None:
        """Score the plain MLP, which the students are compared with."""
        found = scores(self.data.view, self.data.scored)
        self._mlp = Answers(self.data, found, found)

    def finish(self) -> None:
        """Time the students, choose the default, and measure what a fallback would give."""
        students = {name: each for name, each in self._answers.items() if name != TEACHER}
        seconds = self._latencies(list(students))
        self.default, self._default_reason = default_student(students, seconds)
        self._measure_default()
        for name, answers in self._answers.items():
            self._amend(name, by_period=by_period(answers))
        self._warnings += cautions(students, self._answers.get(TEACHER), self._mlp)
        for name, answers in students.items():
            slower = []
            if self.data.kind.decision.has_confidence:
                # The teacher counts as slower than any student.
                served = (other for other in self._answers if other in self._models)
                slower = [other for other in served if seconds.get(other, np.inf) > seconds[name]]
            fallback = {other: answers.handed_to(self._answers[other]) for other in slower}
            self._amend(name, latency_ms=round(1000 * seconds[name], 4), fallback=fallback or None)

    def serve_instead(self, name: str, refitted: Trained) -> None:
        """Put a refitted model in place of the first fit, whose scores and thresholds it keeps."""
        self._export(name, refitted)

    def report(self, dataset: str, release: int) -> Report:
        """Return the report, for the release of this number."""
        data, settings = self.data, self._setup.settings
        splits = {
            "train": self._setup.data.train,
            "valid": data.valid,
            "test": data.test,
            "unseen": data.unseen,
        }
        shares = {
            discreet_feature(name, self._nameable): share
            for name, share in self._feature_shares.items()
        }
        return Report(
            release=release,
            metric=data.kind.metric,
            positive_class=data.kind.decision.positive_class,
            default_model=self.default,
            default_reason=self._default_reason,
            models=self._scores,
            mlp=self._mlp.summary() if self._mlp else None,
            dataset=dataset,
            reliance=self._reliance,
            features=shares or None,
            protocol="temporal" if data.examples.task.timed else settings.protocol,
            served=self._served(),
            seed=settings.seed,
            nodes={name: len(each) for name, each in splits.items()},
            warnings=[discreet(each, self._nameable) for each in self._warnings],
        )

    def write(self, dataset: str, path: Path, number: int, graph_id: str) -> None:
        """Write the release into the new folder `path`."""
        report = self.report(dataset, number)
        examples = self.data.examples
        given = self._setup.settings.model_dump_json(exclude_unset=True, exclude={"device"})
        learnt = np.union1d(self._setup.data.train, self.data.valid)
        if self._setup.settings.refit:
            learnt = labelled(examples)
        files = {
            REPORT: report.model_dump_json(indent=1).encode(),
            PAGE: page(report, self._answers, self._attention(), self._wording).encode(),
            SETTINGS: given.encode(),
            NODES: hashes_file(_id_hashes(self.data.view.snapshot.table(examples.task.table))),
            LEARNT: hashes_file(examples.hashes[learnt]),
        }
        served = {name: self._answers[name] for name in self._entries}
        held_out = {name: (each.decision, each.held_out) for name, each in served.items()}
        files |= held_out_files(self.data, self._setup.scaling, held_out)
        files = redacted_files(self._files | files, self._nameable)
        models = {
            name: entry.model_copy(update=self._answers[name].decision.entry_fields())
            for name, entry in self._entries.items()
        }
        write_release(
            path,
            files,
            release=number,
            graph_id=graph_id,
            task=examples.task.name,
            fingerprint=self.data.view.snapshot.fingerprint,
            **self._manifest_fields(),
            default_model=report.default_model,
            models=redacted_models(models, files[INPUTS], self._nameable),
        )

    def _answers_of(self, model: Model) -> Answers:
        return Answers.of(self.data, self._scorer(model))

    def _measure_default(self) -> None:
        """Measure which parts of the graph and which features the default student leans on."""
        model, answers = self._models[self.default], self._answers[self.default]
        self._reliance = reliance(answers, self._scorer(model))
        self._feature_shares = feature_shares(model, answers)

    def _manifest_fields(self) -> dict[str, Any]:
        return self.data.kind.manifest_fields()

    def _exported(self, name: str, trained: Trained) -> tuple[dict[str, bytes], Model]:
        """Return a model's file for each runtime, and the model as it is served."""
        view, warn = self.data.view, self._warnings.append
        networks, model = exported(name, trained, view, self._setup, warn)
        return networks, replace(model, typical=typical_values(model, self.data))

    def _latencies(self, names: list[str]) -> dict[str, float]:
        """Time one node of each model. They take turns, so that a busy moment slows them alike."""
        data = self.data
        rounds = [
            [self._models[name].latency(data.view, data.seeds[examples]) for name in names]
            for examples in np.random.default_rng(0).choice(data.scored, (_ROUNDS, _TIMED_NODES))
        ]
        return dict(zip(names, np.median(rounds, axis=0).tolist(), strict=True))

    def _as_served(self, encoder: Encoder) -> Encoder:
        everything = self._setup.settings.known_labels == "all" or self._setup.settings.refit
        return reading_all_labels(encoder, everything)

    def _served(self) -> Literal["refitted", "all labels"] | None:
        """Say what the served models have that those which were scored did not."""
        if self._setup.settings.refit:
            return "refitted"
        encoders = (model.encoder for model in self._models.values())
        reads_more = any(self._as_served(each) is not each for each in encoders)
        return "all labels" if reads_more else None

    def _attention(self) -> dict[str, dict[str, Array]]:
        seeds = self.data.seeds[sample(self.data, _ATTENTION_NODES)]
        return {
            name: dict(zip(model.branches, model.attention(self.data.view, seeds).T, strict=True))
            for name, model in self._models.items()
            if model.branches
        }

    def _amend(self, name: str, **fields: object) -> None:
        self._scores[name] = self._scores[name].model_copy(update=fields)

    def _export(self, name: str, trained: Trained) -> Model:
        networks, model = self._exported(name, trained)
        files = {kind: f"{name}.{kind}" for kind in networks} | {"weights": f"{name}.safetensors"}
        self._files |= {files[kind]: network for kind, network in networks.items()}
        weights = {k: v.contiguous().clone() for k, v in trained.network.state_dict().items()}
        self._files[files["weights"]] = safetensors.torch.save(weights)
        settings, fitted = trained.settings.model_dump(mode="json"), trained.fitted
        self._entries[name] = ModelEntry(
            encoder=self._as_served(trained.encoder).spec(),
            files=files,
            settings=settings
            | _blend_of(fitted)
            | {"temperature": fitted.temperature, "offsets": [*fitted.offsets]},
            branches=model.branches,
            embedding=model.embedding,
            typical=model.typical,
        )
        self._models[name] = model
        return model

    def _scorer(self, model: Model) -> Score:
        def score(view: GraphView, examples: Array) -> Array:
            parts = (self.data.seeds[part] for part in chunks(examples))
            return np.concatenate(list(ahead(lambda seeds: model.score(view, seeds)[0], parts)))

        return score


def reading_all_labels(encoder: Encoder, wanted: bool) -> Encoder:
    """Return an encoder that reads the validation and test labels of other nodes, or that does not.

    It is the very same one if nothing needs to change.
    """
    if isinstance(encoder, LabelEncoder) and encoder.label_width and encoder.all_labels != wanted:
        return encoder.model_validate(encoder.model_dump() | {"all_labels": wanted})
    return encoder


def _blend_of(fitted: Fitted) -> dict[str, object]:
    """Return what a manifest says of a blend: the share that each member has in it."""
    shares = {name: round(part.share, 3) for name, part in fitted.parts.items()}
    return {"shares": shares} if shares else {}


def _release_schema(view: GraphView) -> FeatureSchema:
    """Return the columns that a release knows by their names alone, with no table."""
    table = view.schema.entity_table()
    return FeatureSchema(columns=()) if table.name_in_release else table.features


def _id_hashes(table: TableData) -> Array:
    """Return the hashes by which a release lists the ids that the graph had."""
    parts = chunks(np.arange(len(table)), 65_536)
    return np.concatenate([hash_ids(table.ids(part)) for part in parts])

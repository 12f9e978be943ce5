"""Gathers a run's models, exported and scored, into a release."""

from pathlib import Path

import safetensors.torch

from fewhop.core.model import Model
from fewhop.core.releases.release import REPORT, TEACHER, ModelEntry, feature_files, write_release
from fewhop.core.releases.report import ModelReport, Report
from fewhop.training.evaluation import Answers, check_served_teacher
from fewhop.training.export import exported
from fewhop.training.networks import Job, Teacher, Trained
from fewhop.training.protocols import Exam

MARGIN = 0.01


class Results:
    def __init__(self, job: Job, exam: Exam, warnings: list[str]) -> None:
        self._job, self._exam, self._warnings = job, exam, warnings
        self._files = feature_files(exam.view.schema, job.scaling)
        self._entries: dict[str, ModelEntry] = {}
        self.scores: dict[str, ModelReport] = {}
        self._teacher: Answers | None = None

    def add_teacher(self, teacher: Teacher) -> None:
        exam, served, model = self._exam, teacher.served, None
        answers = Answers(exam, teacher.scores(exam.view, exam.rows))
        if served:
            model = self._export(TEACHER, served)
            check_served_teacher(model, answers, self._warnings)
        if exam.goal.score(*answers.on(exam.valid)) is not None:
            self._teacher = answers
            report = answers.report(model, None, served.layers if served else None)
            self.scores[TEACHER] = report.model_copy(update={} if teacher.own else {"unseen": None})

    def add_student(self, name: str, student: Trained) -> None:
        exam, model = self._exam, self._export(name, student)
        answers = Answers(exam, model.score(exam.view, exam.rows)[0])
        self.scores[name] = answers.report(model, self._teacher, student.layers)
        if student.unbounded and len(exam.test):
            exact = Answers(exam, student.unbounded(exam.view, exam.rows))
            figure = exam.goal.score(*exact.on(exam.test), exact.decision())
            self.scores[name] = self.scores[name].model_copy(update={"test_unbounded": figure})
        self._warnings += answers.doubts(name)

    def report(self, dataset: str, release: int) -> Report:
        exam, task, settings = self._exam, self._job.task, self._job.settings
        rows = {"train": task.train, "valid": exam.valid, "test": exam.test, "unseen": exam.unseen}
        return Report(
            release=release,
            metric=task.goal.metric,
            positive_class=task.goal.decision.positive_class,
            default_model=self._default(),
            models=self.scores,
            dataset=dataset,
            protocol=settings.protocol,
            seed=settings.seed,
            nodes={name: len(each) for name, each in rows.items()},
            warnings=self._warnings,
        )

    def write(self, dataset: str, path: Path, number: int, graph_id: str) -> None:
        report, decision = self.report(dataset, number), self._exam.goal.decision
        write_release(
            path,
            self._files | {REPORT: report.model_dump_json(indent=1).encode()},
            release=number,
            graph_id=graph_id,
            classes=decision.classes,
            multilabel=decision.multilabel,
            positive_class=decision.positive_class,
            default_model=report.default_model,
            models={
                name: entry.model_copy(update={"threshold": self.scores[name].threshold})
                for name, entry in self._entries.items()
            },
        )

    def _default(self) -> str:
        """The first student, unless a later one is clearly better on the validation nodes."""
        valid = {name: self.scores[name].valid for name in self._job.settings.students}
        return next(name for name in valid if valid[name] >= max(valid.values()) - MARGIN)

    def _export(self, name: str, trained: Trained) -> Model:
        networks, model = exported(name, trained, self._exam.view, self._job)
        files = {kind: f"{name}.{kind}" for kind in networks} | {"weights": f"{name}.safetensors"}
        self._files |= {files[kind]: network for kind, network in networks.items()}
        weights = {k: v.contiguous().clone() for k, v in trained.network.state_dict().items()}
        self._files[files["weights"]] = safetensors.torch.save(weights)
        settings = trained.settings.model_dump(mode="json")
        self._entries[name] = ModelEntry(
            encoder=trained.encoder.spec(), files=files, settings=settings
        )
        return model

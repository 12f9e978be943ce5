"""A release: the numbered, immutable output of one training run."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter

from fewhop.core.encoders.base import EncoderSpec
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.text import TermVectors
from fewhop.core.files import damaged, read_bytes, sha256
from fewhop.core.formats import Record
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import BASELINE, LATENESS, Baseline, Lateness
from fewhop.core.releases.report import Report, optional
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.task import TaskKindName

TEACHER = "teacher"
MANIFEST, INPUTS, SCHEMA, REPORT = "manifest.json", "inputs.json", "schema.json", "report.json"
PAGE, SETTINGS = "report.html", "settings.json"
NODES, LEARNT = "nodes.hashes", "learnt.hashes"
NAMING = INPUTS, SCHEMA, REPORT, PAGE, SETTINGS, BASELINE
"""The files that may name a user's values. An erasure rewrites these, and the manifest."""
_TERMS = "terms-{}.npy"
_INPUTS = TypeAdapter(tuple[Input, ...])


class ModelEntry(BaseModel):
    """What a manifest records of one model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: EncoderSpec
    files: dict[str, str]
    """File names by kind: one for each runtime, and `weights` for the trained parameters."""
    settings: dict[str, Any]
    """How the network was shaped and trained. Serving does not read these."""
    threshold: float | None = None
    thresholds: tuple[float, ...] | None = optional()
    tail: float | None = optional()
    """Of a regression: the share of the distribution that an interval leaves out at each end."""
    branches: tuple[str, ...] = ()
    """What the columns of the network's `attention` stand for, if it has that output."""
    embedding: int | None = optional()
    """The width of the network's `hidden`, if it has that output."""
    typical: tuple[float | None, ...] | None = optional()
    """Where it reads named features: the usual value of each, which explanations start from."""


class Distribution(BaseModel):
    """A network scores each of the `knots`, which gives a distribution of the label."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    knots: tuple[float, ...]
    point: Literal["mean", "median"]
    """What a prediction's value is, of that distribution."""


class Manifest(Record):
    """What a release holds: its task, its models, and the checksums of its files."""

    release: int
    """Its number among the releases of its task."""
    graph_id: str
    task: str | None = optional()
    """The name of its task. A release from before graphs had several is of the graph's first."""
    fingerprint: str = ""
    """The fingerprint of the graph that it was trained on."""
    classes: tuple[str, ...]
    multilabel: bool = False
    positive_class: str | None = None
    regression: Distribution | None = optional()
    ranking: CandidateFinder | None = optional()
    """How a ranking finds its candidates. Its networks say no or yes to each."""
    task_kind: str | None = optional()
    """The kind of its task, where that is not the usual one for its labels."""
    default_model: str
    models: dict[str, ModelEntry]
    checksums: dict[str, str]
    """The SHA-256 of each other file."""

    @property
    def label_kind(self) -> TaskKindName:
        """The way in which its task's labels are stored."""
        if self.ranking:
            return "ranking"
        if self.regression:
            return "regression"
        return "multilabel" if self.multilabel else "classification"

    @property
    def outputs(self) -> int:
        """How many scores a network gives for a node."""
        if self.ranking:
            return 2
        return len(self.regression.knots if self.regression else self.classes)

    def is_like(self, other: "Manifest") -> bool:
        """Whether they are of one release, before and after an erasure or both alike."""

        def lasting(manifest: Manifest) -> object:
            files = {name: each for name, each in manifest.checksums.items() if name not in NAMING}
            levels = [(each.threshold, each.thresholds) for each in manifest.models.values()]
            return manifest.release, files, levels

        return lasting(self) == lasting(other)


@dataclass(frozen=True)
class Release:
    """A release's folder, whose files are checked against the manifest as they are read."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Release":
        """Read the manifest of the release in `path`."""
        return cls(path, Manifest.read(path / MANIFEST))

    def read(self, name: str) -> bytes:
        """Return the content of one of its files, or raise if that is damaged."""
        content = read_bytes(self.path / name)
        if (checksum := sha256(content)) != self.manifest.checksums.get(name):
            now = Manifest.read(self.path / MANIFEST)  # an erasure may have come in between
            if not (now.is_like(self.manifest) and now.checksums.get(name) == checksum):
                raise damaged(self.path / name, "it does not match its checksum in the manifest")
        return content

    def scaling(self) -> Scaling:
        """Return what turns the graph's values into its networks' inputs."""
        names = takewhile(self.manifest.checksums.__contains__, map(_TERMS.format, count()))
        tables = tuple(np.load(io.BytesIO(self.read(name))) for name in names)
        return Scaling(self.inputs(), TermVectors(tables))

    def inputs(self) -> tuple[Input, ...]:
        """Return the inputs of its networks."""
        return _INPUTS.validate_json(self.read(INPUTS))

    def baseline(self) -> Baseline | None:
        """Return what live traffic is compared with, or None if the release does not record it."""
        if BASELINE not in self.manifest.checksums:
            return None
        return Baseline.parse(self.read(BASELINE), self.path / BASELINE)

    def lateness(self) -> Lateness | None:
        """Return how late its graph's rows were, or None if the release does not record it."""
        if LATENESS not in self.manifest.checksums:
            return None
        return Lateness.parse(self.read(LATENESS), self.path / LATENESS)

    def report(self) -> Report:
        """Return what its training run measured."""
        return Report.model_validate_json(self.read(REPORT))

    def schema(self) -> FeatureSchema:
        """Return the part of the graph's schema that this release knows."""
        return FeatureSchema.model_validate_json(self.read(SCHEMA))

    def hashes(self, name: str) -> Array | None:
        """Return a sorted list of hashes, or None if the release does not record it.

        NODES has those of the graph's ids at training. LEARNT has the `Examples.hashes` of the
        labels that it learnt from or chose settings by.
        """
        return np.frombuffer(self.read(name), "<u8") if name in self.manifest.checksums else None


def hashes_file(hashes: Array) -> bytes:
    """Return the content of a file that `Release.hashes` reads."""
    return np.sort(hashes).astype("<u8").tobytes()


def feature_files(schema: FeatureSchema, scaling: Scaling) -> dict[str, bytes]:
    """Return the files that `Release.schema` and `Release.scaling` read, by their names."""
    files = {
        SCHEMA: schema.model_dump_json(exclude_defaults=True).encode(),
        INPUTS: _INPUTS.dump_json(scaling.inputs, exclude_defaults=True),
    }
    for index, table in enumerate(scaling.terms.tables):
        content = io.BytesIO()
        np.save(content, table)
        files[_TERMS.format(index)] = content.getvalue()
    return files


def write_release(path: Path, files: Mapping[str, bytes], **fields: Any) -> None:
    """Make the folder `path`, with `files` and a manifest of them and `fields`."""
    write_files(path, with_manifest(files, **fields))


def with_manifest(files: Mapping[str, bytes], **fields: Any) -> dict[str, bytes]:
    """Return `files`, and a manifest of them and `fields`."""
    checksums = {name: sha256(content) for name, content in files.items()}
    return {**files, MANIFEST: Manifest(checksums=checksums, **fields).dump()}


def write_files(path: Path, files: Mapping[str, bytes]) -> None:
    """Make the folder `path`, with `files` in it."""
    path.mkdir()
    for name, content in files.items():
        (path / name).write_bytes(content)

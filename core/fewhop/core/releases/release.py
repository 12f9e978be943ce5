"""A release: the numbered, immutable output of one training run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from fewhop.core.decision import Decision
from fewhop.core.encoders.base import EncoderSpec
from fewhop.core.encoders.features import Input, Scaling
from fewhop.core.files import Record, damaged, read_bytes, sha256
from fewhop.core.graph.schema import Schema
from fewhop.core.releases.report import Report

TEACHER = "teacher"
MANIFEST, INPUTS, SCHEMA, REPORT = "manifest.json", "inputs.json", "schema.json", "report.json"
_INPUTS = TypeAdapter(tuple[Input, ...])


class ModelEntry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: EncoderSpec
    files: dict[str, str]
    """File names by kind: one for each runtime, and `weights` for the trained parameters."""
    settings: dict[str, Any]
    """How the network was shaped and trained. Serving does not read these."""
    threshold: float | None = None


class Manifest(Record):
    release: int
    graph_id: str
    classes: tuple[str, ...]
    multilabel: bool = False
    positive_class: str | None = None
    default_model: str
    models: dict[str, ModelEntry]
    checksums: dict[str, str]
    """The SHA-256 of each other file."""

    def decision(self, model: str) -> Decision:
        threshold = self.models[model].threshold
        return Decision(self.classes, self.multilabel, self.positive_class, threshold)


@dataclass(frozen=True)
class Release:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Release":
        return cls(path, Manifest.read(path / MANIFEST))

    def read(self, name: str) -> bytes:
        content = read_bytes(self.path / name)
        if sha256(content) != self.manifest.checksums.get(name):
            raise damaged(self.path / name, "it does not match its checksum in the manifest")
        return content

    def scaling(self) -> Scaling:
        return Scaling(_INPUTS.validate_json(self.read(INPUTS)))

    def report(self) -> Report:
        return Report.model_validate_json(self.read(REPORT))

    def schema(self) -> Schema:
        """The part of the graph's schema that this release knows."""
        return Schema.model_validate_json(self.read(SCHEMA))


def feature_files(schema: Schema, scaling: Scaling) -> dict[str, bytes]:
    return {
        SCHEMA: schema.model_dump_json(exclude_defaults=True).encode(),
        INPUTS: _INPUTS.dump_json(scaling.inputs, exclude_defaults=True),
    }


def write_release(path: Path, files: Mapping[str, bytes], **fields: Any) -> None:
    """Make the folder `path`, with `files` and a manifest of them and `fields`."""
    path.mkdir()
    for name, content in files.items():
        (path / name).write_bytes(content)
    checksums = {name: sha256(content) for name, content in files.items()}
    (path / MANIFEST).write_bytes(Manifest(checksums=checksums, **fields).dump())

"""A release as one ZIP archive, in which it travels to and from a store."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from fewhop.core.files import damaged, read_bytes, sha256
from fewhop.core.releases.release import MANIFEST, REPORT, Manifest, Release, write_release

_NAME = re.compile(r"[^./\\\0][^/\\\0]{0,199}")


def digest_of(release: Release) -> str:
    """Names a release's content, since the manifest has the checksum of every other file."""
    return sha256(read_bytes(release.path / MANIFEST))


def verified(release: Release) -> Release:
    for name in _names(release.manifest, release.path):
        release.read(name)
    return release


def write_renumbered(release: Release, path: Path, number: int, graph_id: str) -> None:
    """A `Writer` of the same models under another number."""
    files = {name: release.read(name) for name in _names(release.manifest, release.path)}
    report = release.report().model_copy(update={"release": number})
    files[REPORT] = report.model_dump_json(indent=1).encode()
    fields = release.manifest.model_dump(exclude={"checksums"})
    write_release(path, files, **fields | {"release": number, "graph_id": graph_id})


def files_of(release: Release) -> dict[str, bytes]:
    """By name, its manifest first."""
    files = {MANIFEST: read_bytes(release.path / MANIFEST)}
    return files | {name: release.read(name) for name in _names(release.manifest, release.path)}


def packed(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unpack(bundle: bytes, digest: str, path: Path, source: str) -> None:
    """Make the folder `path`, of the files that the manifest with this digest lists."""
    path.mkdir()
    for name, content in unpacked(bundle, digest, source):
        (path / name).write_bytes(content)


def check(bundle: bytes, digest: str, source: str) -> None:
    for _ in unpacked(bundle, digest, source):
        pass


def unpacked(bundle: bytes, digest: str, source: str) -> Iterator[tuple[str, bytes]]:
    def read(name: str, checksum: str) -> bytes:
        entry = archive.getinfo(name)
        # What is compressed could be of any size.
        if entry.compress_type or sha256(content := archive.read(entry)) != checksum:
            raise damaged(source, f"its {name} does not match its checksum")
        return content

    try:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            manifest = Manifest.parse(content := read(MANIFEST, digest), source)
            yield MANIFEST, content
            for name in _names(manifest, source):
                yield name, read(name, manifest.checksums[name])
    except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise damaged(source, "it is not the archive that was written") from error


def _names(manifest: Manifest, source: object) -> list[str]:
    names = list(manifest.checksums)
    used = [name for model in manifest.models.values() for name in model.files.values()]
    if not all(_NAME.fullmatch(name) and name != MANIFEST for name in names + used):
        raise damaged(source, "its manifest has a file name that fewhop never gives")
    return names

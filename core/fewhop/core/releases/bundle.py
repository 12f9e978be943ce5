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
    """Return the SHA-256 of a release's manifest, which has the checksum of every other file."""
    return sha256(read_bytes(release.path / MANIFEST))


def verified(release: Release) -> Release:
    """Return `release`, having checked each of its files against its checksum."""
    for name in _names(release.manifest, release.path):
        release.read(name)
    return release


def write_renumbered(release: Release, path: Path, number: int, graph_id: str) -> None:
    """Write the same models to `path`, as the release with another number."""
    files = {name: release.read(name) for name in _names(release.manifest, release.path)}
    report = release.report().model_copy(update={"release": number})
    files[REPORT] = report.model_dump_json(indent=1).encode()
    fields = release.manifest.model_dump(exclude={"checksums"})
    write_release(path, files, **fields | {"release": number, "graph_id": graph_id})


def files_of(release: Release) -> dict[str, bytes]:
    """Return the content of each of a release's files by its name, with the manifest first."""
    files = {MANIFEST: read_bytes(release.path / MANIFEST)}
    return files | {name: release.read(name) for name in _names(release.manifest, release.path)}


def packed(files: Mapping[str, bytes]) -> bytes:
    """Return a release's files as one archive, which is not compressed."""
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
    """Raise unless an archive is the release with this digest. `source` names it in the error."""
    for _ in unpacked(bundle, digest, source):
        pass


def unpacked(bundle: bytes, digest: str, source: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file in an archive, once it is checked."""

    def read(name: str, checksum: str) -> bytes:
        entry = archive.getinfo(name)
        # What is compressed could be of any size, so it is not even read.
        content = None if entry.compress_type else archive.read(entry)
        if content is None or sha256(content) != checksum:
            raise damaged(source, f"its {name} does not match its checksum")
        return content

    try:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            content = read(MANIFEST, digest)
            manifest = Manifest.parse(content, source)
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

"""Takes erased values out of the releases that a decision log keeps, and out of its lines."""

from collections.abc import Collection, Mapping
from pathlib import Path

import orjson

from fewhop.core.decisions import lines
from fewhop.core.decisions.erasure import replace_file
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.encoders.temporal.features.names import with_values
from fewhop.core.files import NEXT, in_place, replaced
from fewhop.core.graph.census import Census
from fewhop.core.releases.bundle import files_of
from fewhop.core.releases.redaction import redacted_release
from fewhop.core.releases.release import Release, write_files
from fewhop.core.releases.tasks import ReleaseId, key_of
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.vocabulary import alias

Hidden = Mapping[ReleaseId, Collection[str]]
"""For each release, the aliases that its classes and its features have in place of values."""


def redact(folder: LogFolder, schema: GraphSchema, census: Census, hidden: Hidden) -> None:
    """Have a log name only what `census` has. If it is killed, run it again."""
    with folder.locked():
        header = folder.header().hiding(hidden)
        folder.set_header(header)
    hidden = header.hidden
    for file in folder.files() if hidden else ():
        with folder.locked():
            if file.exists():
                content = file.read_bytes()
                replace_file(file, content, with_aliases(content, schema, hidden, file))
    aliases = {name for names in hidden.values() for name in names}
    for name in {path.name.removesuffix(NEXT) for path in folder.evidence.glob("release-*")}:
        with folder.locked():
            if not (path := in_place(folder.evidence / name)).exists():
                continue
            if files := redacted_release(files_of(Release.open(path)), census, aliases):
                with replaced(path) as draft:
                    write_files(draft, files)


def with_aliases(content: bytes, schema: GraphSchema, hidden: Hidden, source: Path) -> bytes:
    """Return the same lines, with the hidden values under their aliases."""

    def shown(name: str) -> str:
        return alias(name) if alias(name) in aliases else name

    found = lines.decoded(content[: content.rfind(b"\n") + 1], source)
    first = next(iter(schema.whole.tasks))
    tables = schema.whole.writable.values()
    sets = {field.name for table in tables for field in table.features.set_fields}
    for line in found:
        release = ReleaseId(key_of(lines.task_of(line, schema), first), line["release"])
        if aliases := hidden.get(release, ()):
            if "explanation" in line:
                explanation = orjson.loads(line["explanation"])
                for each in explanation if "items" in line else [explanation]:
                    for feature in each.get("features", ()):
                        feature["name"] = with_values(feature["name"], shown, sets)
                line["explanation"] = orjson.dumps(explanation).decode()
            if "scores" not in line:
                continue
            line["scores"] = {shown(name): score for name, score in line["scores"].items()}
            if "labels" in line:
                line["labels"] = list(map(shown, line["labels"]))
            else:
                line["label"] = shown(line["label"])
    return b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in found)

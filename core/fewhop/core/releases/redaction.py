"""Keeps a release from naming a node, or a value that would point to one.

A value that a network reads is given by its alias, a hash, so no answer changes. One that none
reads is left out. A new release is made so for rare values, and an erasure makes an old one so for
the values that no node has any more.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from html import escape, unescape
from typing import Any

from fewhop.core.encoders.temporal.features.names import aliases_in, with_values
from fewhop.core.graph.census import Census
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.releases.baseline import BASELINE, Baseline
from fewhop.core.releases.release import (
    INPUTS,
    MANIFEST,
    PAGE,
    REPORT,
    SCHEMA,
    SETTINGS,
    Manifest,
    ModelEntry,
    with_manifest,
)
from fewhop.core.schema.numbers import GAPS
from fewhop.core.schema.vocabulary import alias, is_alias

HANDFUL = 5
"""A new release names no value that only this many nodes have, or fewer."""
WITHHELD = "(withheld)"
_WHOLE = r'"(?:[^"\\]|\\.)*"'
_CUT = r'"(?:[^"]|(?<=\\)"){76}\.\.\.(?!")'
"""`quoted` cuts a long text short in this way, which leaves it without a closing quote."""
_NAME = f"(?:{_CUT}|{_WHOLE})"
_QUOTED = re.compile(
    rf"""(?P<columns>(?:[Cc]olumn|[Ll]eft\ out|lacks|from)\ {_NAME}(?:,\ {_NAME})*)
    | (?P<choice>\b(?:kind|dates)\ ?=\ ?"[a-z]+")   # an option that takes one of a few words
    | {_CUT}
    | (?P<value>{_WHOLE})
    | (?<=\ )'(?:[^'\\]|\\.)+'(?=\ meant\ to\ be|\?)   # two ids that only escapes tell apart""",
    re.VERBOSE,
)
_WARNING = re.compile(r'(?<=<p class="warning">).*?(?=</p>)', re.DOTALL)
_CONFUSION = re.compile(r'<table class="confusion">.*?</table>', re.DOTALL)
_CLASS = re.compile(r"(?<=<bdi>).*?(?=</bdi>)", re.DOTALL)
_FEATURE = re.compile(r'(?<=<bdi class="feature">).*?(?=</bdi>)', re.DOTALL)


def nameable(snapshot: Snapshot, classes: Iterable[str]) -> Census:
    """Return what a new release may name. It has to name the `classes` that it predicts."""
    return Census.of(snapshot, HANDFUL + 1) | Census(frozenset(classes))


def discreet(warning: str, census: Census) -> str:
    """Return a warning without the cells that it quotes, but for the values that `census` has."""

    def shown(found: re.Match[str]) -> str:
        if found["columns"] or found["choice"]:
            return found[0]
        with suppress(ValueError):
            if found["value"] and _is_plain(json.loads(found[0]), census):
                return found[0]
        return WITHHELD

    return _QUOTED.sub(shown, warning)


def discreet_feature(name: str, census: Census) -> str:
    """Return a feature's name, with an alias for a category or a member that `census` lacks."""
    return with_values(name, lambda value: _name(value, census), {each for _, each in census.sets})


def redacted_files(files: Mapping[str, bytes], census: Census) -> dict[str, bytes]:
    """Return a release's files, naming only what `census` has. Those that did keep their bytes."""
    files = dict(files)

    def edit(name: str, change: Callable[[Any], object], **style: Any) -> None:
        if name in files:
            change(document := json.loads(files[name]))
            if document != json.loads(files[name]):
                files[name] = json.dumps(document, ensure_ascii=False, **style).encode()

    edit(INPUTS, lambda inputs: _inputs(inputs, census))
    read = {(each["column"], each.get("category")) for each in json.loads(files[INPUTS])}
    edit(SCHEMA, lambda schema: _schema(schema, read, census))
    edit(REPORT, lambda report: _report(report, census), indent=1)
    edit(SETTINGS, lambda settings: _settings(settings, census))
    if PAGE in files:
        files[PAGE] = _page(files[PAGE].decode(), census).encode()
    return files


def redacted_models(
    models: Mapping[str, ModelEntry], inputs: bytes, census: Census
) -> dict[str, ModelEntry]:
    """Return a manifest's models, whose named features name only what `census` has.

    `inputs` is the content of the release's INPUTS, which has been redacted already.
    """
    columns = {each["column"] for each in json.loads(inputs)}
    entries = {name: entry.model_dump() for name, entry in models.items()}
    for entry in entries.values():
        for feature in entry["encoder"]["parameters"].get("features", ()):
            if feature["term"]:
                feature["name"] = discreet_feature(feature["name"], census)
                _term(feature["term"], columns, census)
    return {name: ModelEntry.model_validate(entry) for name, entry in entries.items()}


def aliases_in_features(manifest: Manifest) -> set[str]:
    """Return the aliases that stand for values in the names of a release's features."""
    plans = (entry.encoder.parameters.get("features", ()) for entry in manifest.models.values())
    return {found for plan in plans for each in plan for found in aliases_in(each["name"])}


def redacted_release(
    files: Mapping[str, bytes], census: Census, hidden: Set[str]
) -> dict[str, bytes] | None:
    """Return the redacted files of a release with its manifest, or None if it needs no change.

    It goes on naming the classes that it predicts, but for those whose aliases are `hidden`.
    """
    manifest = Manifest.parse(files[MANIFEST], MANIFEST)
    classes = hidden_classes(manifest, census, hidden)
    census = replace(census, values=census.values | (set(manifest.classes) - classes))
    before = {name: content for name, content in files.items() if name != MANIFEST}
    after = redacted_files(before, census)
    models = redacted_models(manifest.models, after[INPUTS], census)
    fields = manifest.model_copy(update={"models": models}).model_dump(exclude={"checksums"})
    if classes:
        for holder in (fields, *(m["encoder"]["parameters"] for m in fields["models"].values())):
            _classes(holder, census)
        settings = json.loads(after.get(SETTINGS, b"{}"))
        if str(settings.pop("positive_class", "")) in classes:
            after[SETTINGS] = json.dumps(settings).encode()
        if BASELINE in after:
            baseline = Baseline.parse(after[BASELINE], BASELINE)
            flagging = tuple(_name(each, census) for each in baseline.flagging)
            after[BASELINE] = baseline.model_copy(update={"flagging": flagging}).dump()
    elif after == before and models == manifest.models:
        return None
    return with_manifest(after, **fields)


def hidden_classes(manifest: Manifest, census: Census, hidden: Set[str]) -> set[str]:
    """Return the classes of a release whose aliases are `hidden`, and that no node has."""
    return {name for name in manifest.classes if alias(name) in hidden} - census.values


def _is_plain(text: str, census: Census) -> bool:
    """Say whether a quoted text tells nothing of any one node."""
    no_value = text.strip().lower() in GAPS or not any(map(str.isalnum, text))
    return no_value or text in census.values or text in census.names


def _name(value: str, census: Census) -> str:
    return value if value in census.values or is_alias(value) else alias(value)


def _member(column: str, group: str, census: Census) -> str:
    return f"{group}[{_name(column[len(group) + 1 : -1], census)}]"


def _inputs(inputs: list[dict[str, Any]], census: Census) -> None:
    for each in inputs:
        if each.get("category") is not None:
            each["category"] = _name(each["category"], census)
            continue
        for table, group in census.sets:
            if table == each.get("table") and each["column"].startswith(f"{group}["):
                each["column"] = _member(each["column"], group, census)


def _term(term: dict[str, Any], columns: Set[str], census: Census) -> None:
    if term["category"] is not None:
        term["category"] = _name(term["category"], census)
    # A term reads the column of an input. So where no input has that name, it has been changed.
    for _, group in census.sets:
        if term["column"] not in columns and term["column"].startswith(f"{group}["):
            term["column"] = _member(term["column"], group, census)


def _settings(settings: dict[str, Any], census: Census) -> None:
    if added := settings.get("features", {}).get("add"):
        settings["features"]["add"] = [discreet_feature(name, census) for name in added]


def _schema(schema: dict[str, Any], read: Set[tuple[str, str]], census: Census) -> None:
    for column in schema["columns"]:
        if column.get("kind") == "set":
            column["name"] = _member(column["name"], column["group"], census)
        elif "categories" in column:
            names = (_name(each, census) for each in column["categories"])
            column["categories"] = [
                name for name in names if name in census.values or (column["name"], name) in read
            ]


def _classes(holder: dict[str, Any], census: Census) -> None:
    if isinstance(classes := holder.get("classes"), dict):
        holder["classes"] = {_name(name, census): each for name, each in classes.items()}
    elif classes:
        holder["classes"] = [_name(name, census) for name in classes]
    if holder.get("positive_class") is not None:
        holder["positive_class"] = _name(holder["positive_class"], census)


def _report(report: dict[str, Any], census: Census) -> None:
    report["warnings"] = [discreet(warning, census) for warning in report["warnings"]]
    if shares := report.get("features"):
        report["features"] = {discreet_feature(name, census): x for name, x in shares.items()}
    for holder in (report, *report["models"].values()):
        _classes(holder, census)


def _page(page: str, census: Census) -> str:
    def within(pattern: re.Pattern[str], change: Callable[[str, Census], str], html: str) -> str:
        return pattern.sub(lambda found: escape(change(unescape(found[0]), census)), html)

    page = within(_FEATURE, discreet_feature, within(_WARNING, discreet, page))
    return _CONFUSION.sub(lambda table: within(_CLASS, _name, table[0]), page)

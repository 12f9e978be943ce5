"""fewhop evaluate and threshold"""

import json
import logging
import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewhop.cli.options import Folder, Json, Store, Task
from fewhop.core.errors import FewhopError, flag, need_extra
from fewhop.core.files import staged
from fewhop.core.inference.scorer import DEFAULT, Scorer
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import parse_duration

if TYPE_CHECKING:
    from fewhop.training.evaluation.outcomes.sources import Sources

log = logging.getLogger(__name__)
_LABELS = "A table of ids and their labels."
_Decisions = Annotated[
    Path | None,
    Option(metavar="DIR", help="A decision log. Without one, the current release answers now."),
]
_Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="Where --labels has its ids.")]
_Label = Annotated[list[str] | None, Option(metavar="COLUMN", help="Where it has the labels.")]
_Time = Annotated[
    str | None, Option(metavar="COLUMN", help="Where it has the time of each label's decision.")
]
_Within = Annotated[str, Option(metavar="TIME", help="How far from that a logged one may be.")]


def evaluate(
    folder: Folder,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help=f"{_LABELS} A task that has a query needs none.")
    ] = None,
    decisions: _Decisions = None,
    id_column: _Id = None,
    label: _Label = None,
    time: _Time = None,
    within: _Within = "1d",
    model: Annotated[
        str | None, Option(metavar="NAME", help="By default, the one that was asked most.")
    ] = None,
    page: Annotated[
        Path | None, Option("--html", metavar="FILE", help="Write a page with plots too.")
    ] = None,
    task: Task = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Score the logged decisions on labels that came later, beside what the report promised."""
    from fewhop.training.evaluation.outcomes import tables
    from fewhop.training.evaluation.outcomes.evaluation import evaluation, main_groups
    from fewhop.training.evaluation.outcomes.judge import judge_of

    if page:
        need_extra("train", "matplotlib")
        if page.is_dir() or not page.parent.is_dir():
            raise FewhopError(f"--html: name a file in a folder that exists, not {page}.")
    sources = _sources(labels, decisions, id_column, label, time, within, store)
    warnings: list[str] = []
    with closing(Catalog.open(ModelFolder.at(folder), store, task=task)) as opened:
        catalog = opened.or_default()
        current = catalog.current_release()
        late, groups = sources.cases(catalog, current, [model or DEFAULT], warnings)
    judge = judge_of(current, late, groups)
    main = main_groups(groups, None if model == DEFAULT else model)
    found = evaluation(
        judge,
        main if model else groups,
        main=main,
        source="decisions" if decisions else "release",
        labels=len(late.ids),
        warnings=warnings,
    )
    for warning in found.warnings:
        log.warning("%s", warning)
    if page:
        from fewhop.training.evaluation.outcomes.page import page as laid_out

        with staged(page) as draft:
            draft.write_text(laid_out(found, judge, main), encoding="utf-8")
        log.info("Wrote %s", page)
    if as_json:
        print(found.model_dump_json(indent=1))
        return
    print(tables.summary(found), tables.as_text(tables.by_release(found)), sep="\n\n")
    if found.by_week:
        print(f"\n{tables.as_text(tables.by_week(found))}")


def threshold(
    folder: Folder,
    precision: Annotated[
        float, Option(metavar="P", help="The share of flagged nodes that must be right, as 0.9.")
    ],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help=f"{_LABELS} By default, the validation nodes.")
    ] = None,
    decisions: _Decisions = None,
    id_column: _Id = None,
    label: _Label = None,
    time: _Time = None,
    within: _Within = "1d",
    positive_class: Annotated[
        str | None, Option(metavar="CLASS", help="By default the release's, or the rarer of two.")
    ] = None,
    promote: Annotated[bool, Option(help="With --no-promote, it is only written.")] = True,
    task: Task = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Make a release with the current one's networks and another threshold, and promote it."""
    from fewhop.training.evaluation.outcomes.tables import as_text
    from fewhop.training.evaluation.outcomes.threshold import refitted

    if not 0 < precision <= 1:
        raise FewhopError(f"--precision must be a share over 0 and up to 1, not {precision:g}.")
    sources = None
    if labels or decisions or id_column or label or time:
        sources = _sources(labels, decisions, id_column, label, time, within, store)
    with closing(Catalog.open(ModelFolder.at(folder), store, Scorer, task)) as catalog:
        catalog.warn_if_unserved()
        found = refitted(catalog, precision, positive_class, sources)
        for warning in found.warnings:
            log.warning("%s", warning)
        number, before = catalog.add(found.write), found.before.manifest.release
        if promote:
            catalog.promote(number, by_hand=True, expected=before)
        report = catalog.fetch(number).report().model_dump(mode="json")
    if as_json:
        facts = {"release": number, "previous": before, "promoted": promote}
        print(json.dumps(facts | {"warnings": found.warnings, "report": report}, indent=1))
        return
    place = shlex.quote(str(folder)) + " --store URL" * bool(store)
    if task:
        place += f" {flag('task', task)}"
    print(as_text(found.rows()))
    if promote:
        print(f"Release {number} is current. To go back to {before}: fewhop rollback {place}")
    else:
        print(f"Wrote release {number}. To make it current: fewhop promote {place} {number}")


def _sources(
    labels: Path | None,
    decisions: Path | None,
    id_column: str | None,
    label: list[str] | None,
    time: str | None,
    within: str,
    store: str | None,
) -> "Sources":
    from fewhop.training.evaluation.outcomes.labels import LabelFile
    from fewhop.training.evaluation.outcomes.sources import Sources

    try:
        reach = parse_duration(within)
    except ValueError as error:
        raise FewhopError(f"--within {error}.") from error
    if not labels and (id_column or label or time):
        raise FewhopError("--id, --label and --time need --labels. Add that.")
    given = LabelFile(labels, id_column, tuple(label or ()), time) if labels else None
    return Sources(given, decisions, store, reach)

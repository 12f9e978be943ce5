"""fewhop bound"""

import json
import math
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Json
from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrView, view_of


@takes_data
def bound(
    data: Data,
    teacher_layers: Annotated[int, Option(metavar="L", min=2, help="How deep the teacher is.")],
    teacher: Annotated[
        str, Option(help="appnp and sgc have coefficients of their own.")
    ] = "revgnn",
    plot: Annotated[Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """Show the EPIC bound for each depth of student, and how deep the search goes."""
    if data.linked() is not None:
        raise FewhopError(
            "The EPIC bound is for a graph with one kind of node and no times, and these are "
            "linked tables. They need none: fewhop train chooses the depth of their students."
        )
    from fewhop.training.settings import resolve
    from fewhop.training.students.epic import bound as bounds

    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise FewhopError("--plot must name a .png, .svg or .pdf file in a folder that exists.")
    settings = resolve({"teacher": {"kind": teacher, "layers": teacher_layers}}, {}).teacher
    snapshot = view_of(data.read().snapshot).as_layout(CsrView).snapshot
    found = bounds.bound(snapshot, teacher_layers, settings.polynomial(teacher_layers))
    most, values = found.max_student_layers(), dict(enumerate(found.log10.tolist(), 1))
    if plot:
        from fewhop.training.students.epic.bound_plot import plot as draw

        draw(found, most, f"The EPIC bound for a teacher of {teacher_layers:,} layers", plot)
    if as_json:
        finite = {depth: u if math.isfinite(u) else None for depth, u in values.items()}
        document = {"teacher_layers": teacher_layers, "max_student_layers": most}
        print(json.dumps(document | {"log10_bound": finite}, indent=1))
        return
    print("Layers  log10 u", *(f"{depth:>6}{u:>9.3f}" for depth, u in values.items()), sep="\n")
    print(f"The bound falls to {bounds.RATIO:.0%} of its first value, or ends, at {most} layers.")

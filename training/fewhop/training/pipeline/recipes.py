"""Which teacher and students suit which kind of graph."""

from collections.abc import Callable
from typing import TypeAlias

from fewhop.core.errors import FewhopError, listed
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.settings import Settings
from fewhop.training.students.context import train_context
from fewhop.training.students.epic.model import train_epic
from fewhop.training.students.epic.typed import train_typed_epic
from fewhop.training.students.genn import train_genn
from fewhop.training.students.history import train_history
from fewhop.training.teachers.depth import best_teacher
from fewhop.training.teachers.typed import train_typed_teacher

Students: TypeAlias = dict[str, Callable[..., Trained]]
STUDENTS: Students = {"genn": train_genn, "epic": train_epic, "context": train_context}
LINKED_STUDENTS: Students = {"epic": train_typed_epic, "history": train_history}


def recipes(
    settings: Settings, linked: bool, brought: bool
) -> tuple[Callable[[TrainSetup], Teacher], Students]:
    """Refuses what cannot read such a graph."""
    students = LINKED_STUDENTS if linked else STUDENTS
    names: list[str] = list(settings.students or students)
    if unfit := [name for name in names if name not in students]:
        reason = (
            "cannot read linked tables"
            if linked
            else "needs linked tables, which --graph describes"
        )
        raise FewhopError(f"--students: {unfit[0]} {reason}. Choose from: {listed(students)}.")
    if linked and (brought or settings.teacher.kind != "sage"):
        raise FewhopError(
            "The teacher of linked tables is sage, which alone knows their types and times. "
            "Leave the teacher out."
        )
    if linked and settings.protocol == "strict":
        raise FewhopError(
            "--protocol strict is for plain graphs. Linked tables are split as their task says."
        )
    return train_typed_teacher if linked else best_teacher, {name: students[name] for name in names}

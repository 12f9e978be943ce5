"""Chooses the default student, and says when the students are not worth serving.

It reads only validation nodes. No student was distilled on those, so they stand for unseen ones.
"""

from collections.abc import Mapping

from fewhop.training.evaluation import Answers
from fewhop.training.paired import Gap, gap

NEAR = 0.02


def default_student(students: Mapping[str, Answers], seconds: Mapping[str, float]) -> str:
    """The fastest that is within one standard error of the best."""
    best = _best(students)
    level = [
        name
        for name, each in students.items()
        if each is best or (behind := _gap(best, each)).size <= behind.error
    ]
    return min(level, key=seconds.__getitem__)


def cautions(
    students: Mapping[str, Answers], teacher: Answers | None, mlp: Answers | None
) -> list[str]:
    best, found = _best(students), []
    exam = best.exam
    if teacher and len(teacher.on(exam.valid)[0]) == len(exam.valid):
        behind = _gap(teacher, best)
        if behind.size > max(NEAR, 2 * behind.error):
            found.append(
                f"No student comes near the teacher: the best is {100 * behind.size:.1f} points "
                "below it on the validation nodes. Try --tune, or hand unsure nodes to the teacher "
                "with a request's fallback."
            )
    if mlp and (ahead := _gap(best, mlp)).size <= ahead.error:
        found.append(
            f"A plain MLP on the features alone does as well as any student: "
            f"{mlp.score(exam.valid) or 0:.1%} against {best.score(exam.valid) or 0:.1%} on the "
            "validation nodes. The edges may say little about this label."
        )
    return found


def _best(students: Mapping[str, Answers]) -> Answers:
    return max(students.values(), key=lambda each: each.score(each.exam.valid) or 0)


def _gap(first: Answers, second: Answers) -> Gap:
    exam = first.exam
    truth = exam.goal.truth(exam.codes[exam.valid])
    found = gap(exam.goal, first.verdicts(exam.valid), second.verdicts(exam.valid), truth)
    return found or Gap(0, 0)

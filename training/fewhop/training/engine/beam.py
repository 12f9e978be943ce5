"""Beam search over a grid, one coordinate at a time."""

from collections.abc import Callable, Sequence
from functools import cache


def beam_search(
    score: Callable[[tuple[float, ...]], float],
    start: tuple[float, ...],
    grid: Sequence[float],
    width: int,
) -> tuple[float, ...]:
    """Return the best point found. None is scored twice, and a tie goes to the one found first."""
    scored = cache(score)
    beam = [start]
    for axis in range(len(start)):
        moves = [(*point[:axis], value, *point[axis + 1 :]) for point in beam for value in grid]
        beam = sorted(dict.fromkeys(beam + moves), key=scored, reverse=True)[:width]
    return beam[0]

"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

from fewhop.training.engine import distributed

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes how many more steps are done, and a note on the state."""
    console = Console(stderr=True, quiet=distributed.rank() > 0, markup=False, highlight=False)
    columns = (
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}"),
    )
    with Progress(
        *columns,
        console=console,
        speed_estimate_period=120,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")
        printed = time.monotonic()

        def advance(steps: int, note: str) -> None:
            nonlocal printed
            bar.update(task, advance=steps, note=note)
            if bar.disable and time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                share, left = bar.tasks[0].percentage, bar.tasks[0].time_remaining or 0
                console.print(f"{title}: {share:.0f}%, {left:,.0f} s left. {note}")

        yield advance

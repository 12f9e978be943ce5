"""fewhop releases, and fewhop promote"""

from typing import Annotated

from typer import Argument

from fewhop.cli.options import Folder
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.scorer import Scorer


def releases(folder: Folder) -> None:
    """List the releases of a model folder."""
    place = ModelFolder.at(folder)
    current = place.current().manifest.release
    for number in place.numbers():
        report = place.release(number).report()
        scores = ", ".join(f"{name} {model.valid:.1%}" for name, model in report.models.items())
        mark = " (current)" if number == current else ""
        print(f"{number}{mark}: validation {report.metric} of {scores}")


def promote(folder: Folder, number: Annotated[int, Argument(metavar="N")]) -> None:
    """Make release N the current one. A server takes it up when it next starts."""
    place = ModelFolder.at(folder)
    Scorer(place.release(number))  # one that does not load must not become current
    place.promote(number)
    print(f"Release {number} is current.")

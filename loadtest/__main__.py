"""Serves a model folder on loopback, loads each model in turn, and writes tables and a plot."""

import argparse
import math
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import psutil

from benchmarks.harness import duration, serving
from benchmarks.pages import DOCS, Page
from fewhop.core.errors import FewhopError
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from loadtest import report
from loadtest.generators import USERS, Target, arrive, mix, own_cores
from loadtest.search import Curve, Step, search


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m loadtest", description=__doc__)
    parser.add_argument("folder", nargs="?", help="only read; by default, one trained on demo")
    parser.add_argument("--models", metavar="NAME,...", help="by default, all")
    parser.add_argument("--seconds", type=float, default=5, help="the shortest step (5)")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--write", action="store_true", help="also put the results in the manual")
    asked = parser.parse_args()
    if not 1 <= asked.seconds < math.inf:
        parser.error("--seconds must be 1 or more.")
    return asked


@contextmanager
def demo_folder() -> Iterator[Path]:
    from fewhop.training import Dataset, train

    with tempfile.TemporaryDirectory(prefix="fewhop-loadtest-") as scratch:
        path = Path(scratch) / "demo"
        say("Training on demo")
        train(Dataset.load("demo"), path, config={"epic": {"search_seconds": 0}})
        yield path


@contextmanager
def served(folder: ModelFolder, cores: list[int], *options: str) -> Iterator[Target]:
    """A server on the last of `cores`. What starts after it gets the others."""
    if len(cores) > 1:
        os.sched_setaffinity(0, cores[-1:])
    with serving(folder, *options) as (port, pid):
        if len(cores) > 1:
            os.sched_setaffinity(0, cores[:-1])
        yield Target(f"http://127.0.0.1:{port}", psutil.Process(pid))


def curve_of(target: Target, model: str, shortest: float) -> Curve:
    def measure(rate: float, seconds: float) -> Step:
        step = arrive(target, model, rate, seconds)
        say(f"{model}: {rate:,.1f}/s for {seconds:g} s, p99 {duration(step.p99)}, {step.lost} lost")
        return step

    if not (guess := arrive(target, model, None, shortest).throughput):  # which also warms it
        raise FewhopError(f"{model} answered nothing in time. Leave it out with --models.")
    return search(measure, guess, shortest)


def run(folder: ModelFolder, names: str | None, shortest: float, out: Path) -> dict[str, Curve]:
    release, cores = folder.current(), own_cores()
    known, dataset = release.manifest.models, release.report().dataset
    models = list(dict.fromkeys(map(str.strip, names.split(",")) if names else known))
    if unknown := [model for model in models if model not in known]:
        raise FewhopError(f'There is no model "{unknown[0]}". Choose from {", ".join(known)}.')
    mix_seconds = round(2 * shortest)
    task = Catalog(folder, None).all.name(folder.key)  # The first, where there are several.
    with served(folder, cores, "--models", ",".join(models), "--default-task", task) as target:
        curves = {model: curve_of(target, model, shortest) for model in models}
        say("The mix, with writes")  # last, so that each search sees the same graph
        shares = [share for model in models for share in mix(target, model, mix_seconds)]

    report.plot(curves, f"{dataset}: one node a request, one worker", out / "latency.png")
    with (out / "report.md").open("w", encoding="utf-8") as file, redirect_stdout(file):
        apart = "on its own core" if len(cores) > 1 else "sharing its cores with the load"
        print(f"# Load test on {dataset}\n\nOne worker, {apart}. One stored node a request.\n")
        report.print_rates(curves)
        print("![Latency against throughput](latency.png)\n\n## Each step\n")
        report.print_steps(curves)
        print(f"## The mix\n\n{USERS} Locust users, for {mix_seconds} s on each model.\n")
        report.print_mix(shares)
    print((out / "report.md").read_text(encoding="utf-8"), end="")
    say(f"Wrote report.md and latency.png in {out}")
    return curves


def write_to_manual(curves: dict[str, Curve], out: Path) -> None:
    given = [argument for argument in sys.argv[1:] if argument != "--write"]
    command = shlex.join(["python", "-m", "loadtest", *given])
    report.write_rates(Page(DOCS / "benchmarks.md"), curves, command)
    shutil.copyfile(out / "latency.png", DOCS / "images/latency.png")


def say(progress: str) -> None:
    print(progress, file=sys.stderr)


def main() -> None:
    asked = arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the server is stopped too
    try:
        if not shutil.which("k6"):
            raise FewhopError(
                "The load test needs k6 on the PATH. Homebrew and conda-forge have it as k6."
            )
        asked.out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            folder = ModelFolder.at(asked.folder or stack.enter_context(demo_folder()))
            curves = run(folder, asked.models, asked.seconds, asked.out)
        if asked.write:
            write_to_manual(curves, asked.out)
    except (FewhopError, OSError) as error:
        say(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()

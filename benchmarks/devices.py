"""A student's network on each runtime and device, by batch size, without its encoder."""

import numpy as np

from arguments import folder_parser
from fewhop.core import FewhopError
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.schema.times import now
from harness import duration, first_view, race
from pages import Page

SIZES, ROUNDS = (1, 8, 64, 256, 1_024), 21
PEER = "onnx, cpu"


def by_batch_size(page: Page, folder: ModelFolder) -> None:
    view, scorers = first_view(folder), {}
    for device in ("cpu", "cuda"):
        for runtime in ("onnx", "torchscript"):
            try:
                scorer = Scorer(folder.current(), None, RuntimeConfig(runtime, device))
                scorers[f"{runtime}, {device}"] = scorer
            except FewhopError as error:
                print(f"Not run: {runtime}, {device}. {error}\n")
    seeds, rows = view.all_seeds(now()), []
    seeds = seeds[np.random.default_rng(0).permutation(len(seeds))]
    for name, model in scorers[PEER].models.items():
        if not model.encoder.bounded:
            continue
        runs = {target: scorer.models[name].runtime.run for target, scorer in scorers.items()}
        cells, gpu_wins = {target: [] for target in runs}, []
        for size in SIZES:
            encoded = model.encoder.encode(view, seeds[:size], model.scaling)
            times = race(runs, [[model.encoder.joined(list(encoded))] * 3] * ROUNDS)
            middle = {target: float(np.median(each)) for target, each in times.items()}
            for target, seconds in middle.items():
                ratio = "" if target == PEER else f" ({seconds / middle[PEER]:.1f})"
                cells[target].append(duration(seconds) + ratio)
            if min(middle, key=middle.__getitem__).endswith("cuda"):
                gpu_wins.append(size)
        rows += [[f"`{name}`", target, *each] for target, each in cells.items()]
        if gpu_wins:
            print(f"For {name}, the GPU wins from {gpu_wins[0]:,} nodes.\n")
        elif any(target.endswith("cuda") for target in runs):
            print(f"For {name}, the GPU never wins.\n")
    page.table("runtimes", ["Model", "Runtime", *(f"Batch of {size:,}" for size in SIZES)], rows)


if __name__ == "__main__":
    given = folder_parser(__doc__).parse_args()
    by_batch_size(given.page, given.folder)

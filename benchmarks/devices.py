"""A student's network on each runtime and device, by batch size, without its encoder."""

import numpy as np

from fewhop.core import FewhopError
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import RuntimeConfig
from harness import duration, first_view, model_folder, race, table

SIZES, ROUNDS = (1, 8, 64, 256, 1_024), 21
PEER = "onnx, cpu"


def by_batch_size(folder: ModelFolder) -> None:
    view, scorers = first_view(folder), {}
    for device in ("cpu", "cuda"):
        for runtime in ("onnx", "torchscript"):
            try:
                scorer = Scorer(folder.current(), None, RuntimeConfig(runtime, device))
                scorers[f"{runtime}, {device}"] = scorer
            except FewhopError as error:
                print(f"Not run: {runtime}, {device}. {error}\n")
    rows = np.random.default_rng(0).permutation(view.live_rows())
    for name, model in scorers[PEER].models.items():
        if not model.encoder.bounded:
            continue
        runs = {target: scorer.models[name].runtime.run for target, scorer in scorers.items()}
        lines, wins = [], []
        for size in SIZES:
            inputs = model.encoder.joined([*model.encoder.encode(view, rows[:size], model.scaling)])
            times = race(runs, [[inputs] * 3] * ROUNDS)
            middle = {target: float(np.median(each)) for target, each in times.items()}
            cells = (f"{duration(m)} ({m / middle[PEER]:.1f})" for m in middle.values())
            lines.append([f"{size:,}", *cells])
            wins += [size] * min(middle, key=middle.__getitem__).endswith("cuda")
        table([f"Nodes through {name}", *runs], lines)
        if any(target.endswith("cuda") for target in runs):
            print(f"The GPU wins from {wins[0]:,} nodes.\n" if wins else "The GPU never wins.\n")


if __name__ == "__main__":
    by_batch_size(model_folder(__doc__))

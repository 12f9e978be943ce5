"""Kernels check no bounds, so their tests run once more with Numba's checks on."""

import os
import subprocess
import sys
from pathlib import Path

WHOLE = "core/overruns.py", "core/encoders", "core/graph", "core/schema/test_terms.py"
SINGLE = {
    "core/inference/test_short_cuts.py": "ranking_a_batch_breaks_ties_as_ranking_one_node_does",
    "training/data/test_regression.py": "the_value_is_the_mean_but_for_mae_the_median",
    "training/students/test_context.py": "thinning_leaves_an_undirected_part_with_some_nodes_alone",
    "training/teachers/test_teachers.py": "clusters_cover_the_training_nodes_and_keep_most_edges",
    "training/teachers/test_historical.py": (
        "batches_with_filled_histories_add_up_to_the_whole_graphs_gradient"
    ),
}
"""Between them, these tests reach every kernel. For a new one elsewhere, add a test here."""
TOO_SLOW = "test_threads_do_not_share_scratch"
CHECKED = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_LOOP_VECTORIZE": "0"}
"""To optimise the kernels would take longer than it saves. `jit` keeps them apart in the cache."""


def test_no_kernel_reads_or_writes_outside_an_array(tmp_path):
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-x", "--disable-warnings"]
    command += ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'run'}"]
    command += ["--hypothesis-profile=brief", "-k", f"not {TOO_SLOW}", *WHOLE]
    command += [f"{path}::test_{name}" for path, name in SINGLE.items()]
    tests, environment = Path(__file__).parents[1], os.environ | CHECKED
    run = subprocess.run(command, cwd=tests, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

import os
import subprocess
import sys

KERNEL = """
from fewhop.core.jit import kernel
from fewhop.helper import step

@kernel
def twice(x):
    return step(step(x))
"""
HELPER = "from fewhop.core.jit import inlined\n\n@inlined\ndef step(x):\n    return x + {}\n"


def test_kernel_is_compiled_again_when_a_helper_in_another_file_changes(tmp_path):
    (package := tmp_path / "fewhop").mkdir()
    (package / "user.py").write_text(KERNEL)
    command = [sys.executable, "-c", "from fewhop.user import twice; print(twice(0))"]
    for step in (1, 50):
        (package / "helper.py").write_text(HELPER.format(step))
        found = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert int(found) == 2 * step

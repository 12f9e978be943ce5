"""Each peer's own Python, since their requirements conflict. Made in the cache on first use."""

import shutil
import subprocess
import sys
from pathlib import Path

from fewhop.core.files import cache_directory

HERE = Path(__file__).parent.resolve()


def python_of(peer: str) -> Path:
    home = cache_directory().resolve() / "peers" / peer
    python, stamp = home / "bin" / "python", home / "installed.txt"
    pip, conda = HERE / f"{peer}.txt", HERE / f"{peer}-conda.txt"
    alone = HERE / f"{peer}-no-deps.txt"
    wanted = "".join(path.read_text() for path in (pip, conda, alone) if path.exists())
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    if not conda.exists():
        create = [sys.executable, "-m", "venv", home]
    elif shutil.which("micromamba"):
        channel = "--override-channels", "--channel", "conda-forge"
        create = ["micromamba", "create", "-qy", *channel, "--prefix", home, "--file", conda]
    else:
        sys.exit("This benchmark needs micromamba.")
    print(f"Installing {peer} in {home}", file=sys.stderr)
    shutil.rmtree(home, ignore_errors=True)
    install = python, "-m", "pip", "install", "-q"
    commands = [create, [*install, "-r", pip]]
    if alone.exists():
        commands.append([*install, "--no-deps", "-r", alone])
    for command in commands:
        subprocess.run(command, stdout=sys.stderr, check=True)
    stamp.write_text(wanted)
    return python

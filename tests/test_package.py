import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["torch", "torch_geometric", "onnx", "pandas", "safetensors"]))
from fewhop.cli.main import main
main()
"""


def test_wheel_holds_every_module_in_one_namespace(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".py")}
    assert packed == {
        "/".join(p.relative_to(ROOT).parts[1:]) for p in ROOT.glob("*/fewhop/**/*.py")
    }
    assert "fewhop/__init__.py" not in packed


def test_package_admits_only_the_pythons_for_which_onnx_runtime_has_wheels():
    """When its bound is raised, look up the new version's wheels."""
    assert "onnxruntime>=1.32,<1.33" in PROJECT["dependencies"]
    admitted = SpecifierSet(PROJECT["requires-python"])
    assert [minor for minor in range(8, 20) if f"3.{minor}.1" in admitted] == [11, 12, 13, 14]


@pytest.mark.parametrize(
    ("pretence", "needed"),
    [
        ("sys.version_info = (3, 15, 0)", "Python 3.11 to 3.14"),
        ("platform.mac_ver = lambda: ('13.6', (), 'arm64')", "macOS 14"),
        ("platform.mac_ver = lambda: ('15.1', (), 'x86_64')", "Apple silicon"),
    ],
)
def test_install_stops_at_once_where_there_is_no_wheel(tmp_path, pretence, needed):
    """It runs on a copy whose pip does nothing, so nothing is installed whatever it decides."""
    (tmp_path / "sitecustomize.py").write_text(f"import platform, sys\n{pretence}\n")
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for program in ("pip", "python"):
        (tmp_path / ".venv/bin" / program).symlink_to(shutil.which("true"))
    env = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([tmp_path / "scripts/install"], env=env, capture_output=True, text=True)
    assert (done.returncode, needed in done.stderr) == (1, True)


def test_gpu_guide_installs_a_version_that_the_package_allows():
    guide = (ROOT / "docs/guides/gpu.md").read_text()
    (installed,) = re.findall(r'pip install "?(onnxruntime-gpu[^"\s]*)', guide)
    (allowed,) = PROJECT["optional-dependencies"]["gpu"]
    assert Requirement(installed).specifier == Requirement(allowed).specifier


def test_serving_needs_no_torch_and_training_asks_for_its_extra(folder, start_server):
    program = [sys.executable, "-c", WITHOUT_THE_EXTRA]
    server = start_server(folder, program=program).ready()
    assert len(server.post("/v1/compare", {"nodes": ["acct-0001"]})["results"]) == 2
    done = subprocess.run([*program, "demo", "--port", "0"], capture_output=True, text=True)
    assert (done.returncode, 'needs the "train" extra' in done.stderr) == (2, True)


def test_client_imports_without_numba_or_onnx_runtime():
    script = "import sys, fewhop.client; print({'numba', 'onnxruntime'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_tables_and_datasets_are_read_without_torch(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\n")
    script = WITHOUT_THE_EXTRA.replace('"pandas", ', "")
    command = [sys.executable, "-c", script, "inspect", "--json"]
    for data in (["--edges", "edges.csv"], ["--dataset", "demo"]):
        assert json.loads(subprocess.check_output(command + data, cwd=tmp_path))["edges"]

import json
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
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

from fewhop.cli.commands.train import _next_step
from support.commands import run


def test_train_names_the_release_that_the_store_has_as_current(folder, tmp_path):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    run("graph", "fill", folder, "--store", store)
    run("threshold", folder, "--precision", 0.5, "--positive-class", "fraud", "--store", store)
    assert "Release 2 is still the current one" in _next_step(folder, "label", 3)

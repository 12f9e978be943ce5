"""One declaration gives a setting its key, its flag and its keyword."""

import pytest

from fewhop.training import train
from fewhop.training.pipeline import run as pipeline
from support.commands import run
from support.graphs import small_dataset


class Reached(Exception):
    pass


@pytest.fixture
def settings_of(monkeypatch):
    def stop(dataset, folder, settings, brought):
        raise Reached(settings)

    def settings_of(start, *arguments, **options):
        with pytest.raises(Reached) as caught:
            start(*arguments, **options)
        return caught.value.args[0]

    monkeypatch.setattr(pipeline, "_run", stop)
    return settings_of


def test_flags_and_keywords_win_over_the_file_and_leave_the_rest(settings_of, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("seed = 5\nrefit = true\nknown_labels = 'all'\n[epic]\nepochs = 9\nnodes = 8")
    options = {"seed": 0, "epochs": 3, "teacher": "gcn", "teacher_layers": 4, "config": config}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = "train", "--dataset=demo", f"--out={tmp_path}/out", "--students=epic, genn"
    by_flags = settings_of(run, *command, *flags, "--search-lambdas", "--tune")
    options |= {"students": ["epic", "genn"], "search_lambdas": True, "tune_seconds": 600}
    by_keywords = settings_of(train, small_dataset(), tmp_path / "out", **options)
    for found in (by_flags, by_keywords):
        assert (found.seed, found.refit, found.tune_seconds) == (0, True, 600)
        assert (found.students, found.genn.search_lambdas) == (("epic", "genn"), True)
        assert (found.teacher.kind, found.teacher.layers, found.epic.nodes) == ("gcn", 4, 8)
        assert {found.teacher.epochs, found.epic.epochs, found.history.epochs} == {3}


def test_misspelt_keyword_is_refused(tmp_path):
    with pytest.raises(TypeError, match="epoch"):
        train(small_dataset(), tmp_path / "out", epoch=3)

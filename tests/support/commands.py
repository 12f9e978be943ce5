"""Commands run in the test's own process, which spares the seconds that a new one takes."""

from typer.testing import CliRunner

from fewhop.cli.main import app


def run(*arguments):
    """Return what the command prints. A refusal is raised as its FewhopError."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout

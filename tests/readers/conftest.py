import pytest

from actbench.errors import COMMAND_LINE


@pytest.fixture(autouse=True)
def _command_lines_terms(monkeypatch):
    """Messages name options as the command line does, so that the tests can paste them."""
    monkeypatch.setenv(COMMAND_LINE, "1")

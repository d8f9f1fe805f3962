import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from actbench import open_dataset, prepare
from actbench.cli.main import app
from actbench.datasets.download import mirrors as download
from actbench.flow.estimator import ESTIMATORS
from actbench.methods.base import METHODS
from actbench.protocols.registry import PROTOCOLS
from actbench.workspace import Workspace
from tests.helpers import DATA_VARIABLE
from tests.mirrors import Mirror

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _deprecations_fail_in_other_processes(pytestconfig):
    """Videos are decoded, and commands are run, in processes that pytest's filters do not reach."""
    filters = [text for text in pytestconfig.getini("filterwarnings") if "zarr." not in text]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONWARNINGS", ",".join(filters))
        yield


@pytest.fixture(scope="session")
def data():
    """The real clips, lists and ground truth. See docs/development.md."""
    folder = os.environ.get(DATA_VARIABLE)
    if folder and Path(folder, "frames.tsv").is_file():
        return Path(folder).resolve()
    if folder or os.environ.get("CI"):
        pytest.fail(f"{DATA_VARIABLE} must name the folder of real data, not {folder!r}.")
    pytest.skip(f"{DATA_VARIABLE} is not set.")


@pytest.fixture(autouse=True)
def _private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTBENCH_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def _only_built_in_classes():
    """Forgets the classes that a test hands over, as the end of a user's process would."""
    yield
    for registry in (ESTIMATORS, METHODS, PROTOCOLS):
        for name, cls in list(registry._classes.items()):
            if not cls.__module__.startswith("actbench."):
                del registry._classes[name]


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and returns what it prints to standard output."""

    def run(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return run


@pytest.fixture
def workspace():
    return Workspace.locate()


@pytest.fixture(scope="session")
def _prepared_demo(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    prepare("demo", device="cpu", home=home, progress=False)
    return home


@pytest.fixture
def demo(_prepared_demo, workspace):
    """The generated dataset, copied into this test's own workspace."""
    shutil.copytree(_prepared_demo, workspace.root)
    return open_dataset("demo")


@pytest.fixture
def serve(monkeypatch):
    """Starts mirrors on loopback. Downloads from anywhere else go to a proxy that refuses them."""
    started = [refuser := Mirror({})]
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", refuser.url.removesuffix("/data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_PAUSES_S", (0, 0, 0))

    def start(*arguments, **options):
        started.append(Mirror(*arguments, **options))
        return started[-1]

    yield start
    for mirror in started:
        mirror.close()

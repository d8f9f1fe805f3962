"""A real scheduler and workers, all on loopback."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from actbench import prepare
from actbench import run as run_in_python
from actbench.errors import COMMAND_LINE, ActbenchError, option
from actbench.parallel import cluster as cluster_module
from actbench.parallel.cluster import connected
from actbench.parallel.process import run_in_subprocess
from actbench.runs.store import load_runs
from actbench.workspace import Workspace
from tests.encoders.small_models import save_small_model
from tests.helpers import (
    LOOPBACK,
    Log,
    class_folders,
    contents,
    example,
    free_port,
    prepare_from,
    run_methods,
    wait_until,
)
from tests.helpers import actbench as installed_command


class Dask:
    def __init__(self, folder):
        self.folder, self.processes, file = folder, [], folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start(self, role, *arguments):
        where = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        return self.spawn(sys.executable, "-m", f"distributed.cli.dask_{role}", *where, *arguments)

    def spawn(self, *command, **options):
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        self.processes.append(subprocess.Popen(list(map(str, command)), cwd=self.folder, **options))
        return self.processes[-1]

    def worker(self):
        return self.start(
            "worker", self.address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0
        )

    def preparing(self, videos):
        command = [Path(sys.executable).with_name("actbench"), "prepare", "mine", "--from", videos]
        return self.spawn(
            *command,
            "--scheduler",
            self.address,
            "--encode",
            "mos",
            stderr=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
def dask(tmp_path):
    yield (started := Dask(tmp_path))
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("videos"), each=12, frames=20, shape=(96, 128))


def arrays(workspace):
    return list(workspace.cache.glob("flow-*/*/*.zarr"))


@pytest.mark.slow
@pytest.mark.long
def test_the_cache_equals_a_local_one_though_a_worker_is_killed(dask, videos, workspace, tmp_path):
    def busy():
        return len(list(workspace.root.glob(".actbench-staging/*/flow-*"))) == 2

    doomed, _ = dask.worker(), dask.worker()
    command = dask.preparing(videos)
    wait_until(busy)
    doomed.kill()
    assert len(arrays(workspace)) < 24
    _, said = command.communicate(timeout=120)
    assert command.returncode == 0, said
    prepare_from(local := Workspace(tmp_path / "local"), videos, encode=["mos"])
    assert contents(workspace.cache) == contents(local.cache)


@pytest.mark.slow
def test_a_scheduler_that_dies_is_named_and_finished_videos_are_kept(dask, videos, workspace):
    dask.worker()
    command = dask.preparing(videos)
    wait_until(lambda: arrays(workspace))
    dask.scheduler.kill()
    finished = {path: path.stat().st_mtime_ns for path in arrays(workspace)}
    _, said = command.communicate(timeout=120)
    assert (command.returncode, "Traceback" in said) == (1, False), said
    assert f"The scheduler at {dask.address} has stopped answering" in said
    prepare_from(workspace)
    assert len(arrays(workspace)) == 24
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


@pytest.mark.slow
def test_a_worker_and_its_processes_speak_in_each_callers_terms(dask, workspace, monkeypatch):
    dask.worker()
    message = partial(option, "skip_bad", True)
    calls = [message, partial(run_in_subprocess, message)]
    with connected(dask.address, workspace, Log()) as cluster:
        with monkeypatch.context() as patch:
            patch.setenv(COMMAND_LINE, "1")
            assert list(cluster.each(calls)) == ["--skip-bad"] * 2
        assert list(cluster.each(calls)) == ["skip_bad=True"] * 2


@pytest.mark.parametrize("address", ["tcp://{}:{}", "nonsense://{}:{}", "{}:{}x"])
def test_an_unreachable_scheduler_is_named(workspace, monkeypatch, address):
    monkeypatch.setattr(cluster_module, "CONNECT_S", 1)
    address = address.format(LOOPBACK, free_port())
    with (
        pytest.raises(ActbenchError, match="Cannot reach a Dask scheduler"),
        connected(address, workspace, Log()),
    ):
        pass


@pytest.mark.slow
@pytest.mark.long
def test_a_task_gives_the_local_scores_and_a_workers_errors_are_plain(
    dask, demo, workspace, tmp_path, monkeypatch
):
    dask.worker(), dask.worker()
    (task := tmp_path / "t.toml").write_text(
        'dataset = "demo"\nsplits = [1, 2]\nmethods = ["hof+length"]'
    )
    result = installed_command("run", "--task", task, "--scheduler", dask.address)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 2), result.stderr
    remote = {
        (r.record.name, r.record.split): r.scores.tolist() for r in load_runs(workspace, "demo")
    }
    workspace.runs.rename(tmp_path / "remote")
    for run in run_methods(demo, "hof", "length", "hof+length", splits=[1, 2]):
        assert run.scores.tolist() == remote[run.record.name, run.record.split]
    video = demo.videos["fall/scene00"].path
    moved = tmp_path / "moved.avi"

    class HidingLog(Log):
        """Takes a video away once the command has seen it, and before the workers start."""

        def bar(self, *arguments, **options):
            video.rename(moved)
            return super().bar(*arguments, **options)

    with pytest.raises(ActbenchError, match=r"A worker does not see .*scene00"):
        run_methods(demo, "csp[size_px=30]", scheduler=dask.address, log=HidingLog())
    moved.rename(video)
    monkeypatch.setattr(cluster_module, "_code_digest", lambda: "another")
    with pytest.raises(ActbenchError, match="another version of actbench"):
        run_methods(demo, "majority", scheduler=dask.address)


@pytest.mark.slow
@pytest.mark.long
def test_a_users_files_reach_a_worker_in_another_folder(dask, tmp_path, monkeypatch):
    dask.worker()
    monkeypatch.chdir(class_folders(tmp_path / "project" / "videos").parent)
    for name in ("deep.py", "mean_speed.py"):
        Path(name).write_text(example(name))
    save_small_model("vit", "vit")
    prepare("mine", "videos", flow="deep.py", scheduler=dask.address)
    methods = ["mean_speed.py", "knn[backbone=./vit]"]
    scores = run_in_python(methods, splits=1, scheduler=dask.address).to_dataframe()
    assert scores.set_index("method").top1["mean-speed[flow=deep]"] == 1
    assert len(scores) == 2

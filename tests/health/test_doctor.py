import importlib.metadata
import re
import tomllib

import pytest
import torch

import actbench
from actbench import ActbenchError
from actbench.flow import solvers
from actbench.flow.gpu import check
from actbench.flow.presets import PRESETS
from actbench.parallel import devices
from actbench.representations.flow import Flow
from tests.helpers import ROOT, Log, run_python

needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU.")
BORROWED = {
    "torch",
    "torchvision",
    "numba",
    "timm",
    "transformers",
    "opencv-contrib-python-headless",
}
THEIR_OWN = {"numpy", "huggingface-hub", "filelock", "jinja2", "pillow", "safetensors", "tqdm"}
THEIR_OWN |= {"rich", "typer"}


@needs_no_gpu
@pytest.mark.slow
def test_the_doctor_tries_each_device_and_gives_a_remedy(capsys):
    from actbench.cli.main import app

    assert app(["doctor", "--device", "cuda"], standalone_mode=False) == 1
    lines = capsys.readouterr().out.splitlines()
    subjects = [line.partition(":")[0].split(maxsplit=1)[1] for line in lines if line[:2] == "ok"]
    assert subjects[2:] == ["Decoders", "Archives", "Disk", "CPU", "Flow on cpu", "Training on cpu"]
    assert lines[-2].startswith("FAILED GPU cuda:0: ")
    assert re.search("Install|Update", lines[-2])


@pytest.mark.slow
def test_a_failed_check_is_returned_with_its_remedy_and_the_others_go_on(tmp_path):
    (tmp_path / "file").touch()
    log = Log()
    results = actbench.doctor(device="cpu", home=tmp_path / "file" / "home", progress=log)
    (failed,) = [result for result in results if result.failed]
    assert (failed.subject, results[-1].subject) == ("Disk", "Training on cpu")
    assert failed.text.endswith("Choose another folder with `home`.")
    assert log.events == list(map(str, results))


@needs_no_gpu
def test_auto_says_why_it_leaves_out_a_gpu_that_cannot_compute(monkeypatch):
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(devices.sys, "platform", "linux")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    log = Log()
    assert devices.devices("auto", log) == ["cpu"]
    assert devices.network_device("auto", log) == "cpu"
    (note,) = log.events
    assert note.startswith("Going on without cuda:0. ")
    with pytest.raises(ActbenchError, match=r"'cuda:0' is not available\. .*(Install|Update)"):
        devices.network_device("cuda")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("CUDA error: no kernel image is available for execution on the device", "CUDA 12.6 build"),
        ("The NVIDIA driver on your system is too old (found version 12020)", "Update the driver"),
        ("CUDA error: out of memory", "memory is full"),
    ],
)
def test_each_common_fault_has_its_remedy(error, words, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert words in devices.gpu_remedy("cuda:0", error)


def test_a_missing_header_or_compiler_is_named(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.setenv("CC", "sh")
    monkeypatch.setattr(check.sysconfig, "get_path", lambda name: tmp_path)
    assert "Python.h" in check.missing_tool()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "C compiler" in check.missing_tool()


def test_auto_keeps_half_of_the_cores_solving_beside_the_gpus(monkeypatch):
    from actbench.representations import flow

    monkeypatch.setattr(flow, "solver_devices", lambda *_: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(solvers, "core_count", lambda: 12)
    tvl1 = Flow(PRESETS["tvl1"])
    workers = solvers.worker_devices(tvl1.devices("auto", Log()))
    assert [workers.count(device) for device in ("cuda:0", "cuda:1", "cpu")] == [16, 16, 6]
    assert "cpu" not in solvers.worker_devices(tvl1.devices("cuda", Log()))
    assert solvers.worker_devices(tvl1.devices("auto", Log()), 2) == ["cuda:0", "cuda:1"]


def test_the_flow_solver_halves_a_batch_that_does_not_fit(monkeypatch):
    pytest.importorskip("triton")
    import numpy as np

    from actbench.flow.gpu.solver import GpuSolver

    solver = GpuSolver(PRESETS["tvl1"], 1, 1, "cpu")
    room = 5

    def launch(frames):
        if solver._room > room:
            raise torch.OutOfMemoryError
        return torch.from_numpy(frames[:-1, :, :, None]).float().expand(-1, 1, 1, 2)

    monkeypatch.setattr(solver, "_launch", launch)
    frames = np.arange(11, dtype=np.uint8).reshape(-1, 1, 1)
    flows = np.empty((10, 1, 1, 2), np.float32)
    solver.solve(frames, flows)
    assert flows[:, 0, 0, 0].tolist() == list(range(10))
    room = 0
    with pytest.raises(ActbenchError, match="too little free memory"):
        solver.solve(frames, flows)


@pytest.mark.slow
def test_the_gpu_script_runs_on_the_cpu_without_the_other_dependencies():
    pytest.importorskip("triton")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    others = (
        {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]}
        - BORROWED
        - THEIR_OWN
    )
    hidden = [
        module
        for module, owners in importlib.metadata.packages_distributions().items()
        if others.intersection(owner.lower().replace("_", "-") for owner in owners)
    ]
    assert {"pydantic", "zarr", "av", "joblib"} <= set(hidden)
    code = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({hidden}))
runpy.run_path("scripts/check_gpu.py", run_name="__main__")
"""
    result = run_python(code, "cpu", cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("ok  ") == 8
    assert re.search(r"^skipped prepare: .*zarr", result.stdout, re.M)


@pytest.mark.slow
@pytest.mark.long
def test_the_gpu_script_runs_the_commands_on_the_cpu(workspace):
    pytest.importorskip("triton")
    code = "import runpy; runpy.run_path('scripts/check_gpu.py', run_name='__main__')"
    result = run_python(code, "cpu", cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("ok  ") == 14
    skipped = re.findall(r"^skipped (.*?):", result.stdout, re.M)
    assert skipped == ["run paper in little memory", "torchrun with nccl"]
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    ("release", "wanted"), [("6.6.87.2-microsoft-standard-WSL2", [0.475]), ("6.8.0-generic", [])]
)
def test_only_a_driver_that_would_spill_is_kept_to_its_free_memory(release, wanted, monkeypatch):
    fractions = []
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.release", lambda: release)
    monkeypatch.setattr(devices, "gpu_fault", lambda device: None)
    for name, stand_in in {
        "mem_get_info": lambda device: (300, 800),
        "memory_reserved": lambda device: 100,
        "get_per_process_memory_fraction": lambda device: 1.0,
        "set_per_process_memory_fraction": lambda fraction, device: fractions.append(fraction),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    assert devices.network_device("cuda:99") == "cuda:99"
    assert fractions == pytest.approx(wanted)

"""The Triton kernel: interpreted and compiled anywhere, and run where there is a GPU."""

import importlib.util
import json
import sys

import numpy as np
import pytest

from actbench import ActbenchError, optical_flow
from actbench._utils.progress import Reporter
from actbench.flow import solvers
from actbench.flow.presets import PRESETS
from actbench.parallel.devices import devices
from tests.helpers import distance, run_python, shifting

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not importlib.util.find_spec("triton"),
    reason="Triton comes with torch's CUDA build on Linux.",
)
TVL1_PRESETS = ["tvl1", "opencv", "fast", "realtime"]

# The interpreter is slow, so these run fewer steps on small frames.
INTERPRETED = """
import dataclasses, json, sys
import numpy as np
from actbench.flow.cpu.solver import CpuSolver
from actbench.flow.gpu import check, solver
from actbench.flow.presets import PRESETS
from tests.helpers import distance, shifting

solver.LAUNCH.update(block=1024, gather_block=2048)
preset = dataclasses.replace(PRESETS[sys.argv[1]], levels=2, warps=2, max_steps=12, epsilon=0.03)
shape = (35, 45)

def solve(frames, gpu=True):
    flow = np.empty((len(frames) - 1, *shape, 2), np.float32)
    chosen = solver.GpuSolver(preset, *shape, "cpu") if gpu else CpuSolver(preset, *shape)
    chosen.solve(frames, flow)
    return flow
"""


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["tvl1", "opencv"])
def test_the_interpreted_kernel_matches_the_cpu_in_any_batch(preset):
    code = """
frames = np.concatenate([shifting(1, shape=shape, seed=1), shifting(2, (3, -1), shape)])
batch = solve(frames)
print(json.dumps({
    "distance": distance(batch, solve(frames, gpu=False)),
    "alone": np.array_equal(batch[1:], solve(frames[1:])),
    "shift": np.median(batch[1], axis=(0, 1)).tolist(),
}))
"""
    result = run_python(INTERPRETED + code, preset, TRITON_INTERPRET="1")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["distance"] <= 0.002
    assert found["alone"]
    assert found["shift"] == pytest.approx([3, -1], abs=0.25)


@pytest.mark.slow
def test_realtime_runs_on_the_interpreted_kernel():
    code = """
from actbench.flow.solvers import make_solver
real = solver.GpuSolver
solver.GpuSolver = lambda preset, height, width, device: real(preset, height, width, "cpu")
preset = dataclasses.replace(PRESETS["realtime"], warps=2, max_steps=6)
flows = np.empty((2, 1, *shape, 2), np.float32)
for flow, device in zip(flows, ("cpu", "cuda:0")):
    make_solver(preset, *shape, device).solve(shifting(2, (1, -1), shape), flow)
print(json.dumps([distance(*flows), float(np.median(flows[1, ..., 0]))]))
"""
    result = run_python(INTERPRETED + code, "realtime", TRITON_INTERPRET="1")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [pytest.approx(0, abs=0.002), pytest.approx(1, abs=0.3)]


@pytest.mark.slow
@pytest.mark.long
def test_the_first_use_check_passes_the_kernel_and_catches_a_wrong_one():
    code = """
check.check_gpu(preset, "cpu", shape)
print("passed")
check.check_gpu.cache_clear()
solver.kernel_constants = lambda _: {"gaussian": True, "replicate": False, "median_every": 1}
check.check_gpu(preset, "cpu", shape)
"""
    result = run_python(INTERPRETED + code, "tvl1", TRITON_INTERPRET="1")
    assert result.stdout == "passed\n"
    assert "px away from the CPU solver's" in result.stderr


def test_a_gpu_that_fails_its_check_is_never_used(monkeypatch):
    monkeypatch.setattr(solvers, "devices", lambda *_: ["cuda:99"])
    notes, reporter = [], Reporter()
    reporter.note = notes.append
    assert solvers.solver_devices(PRESETS["fast"], "auto", reporter) == ["cpu"]
    assert "does not run on cuda:99" in notes[0]
    with pytest.raises(ActbenchError, match="does not run on cuda:99"):
        solvers.solver_devices(PRESETS["fast"], "cuda", reporter)


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("preset", ["tvl1", "opencv"])
def test_it_compiles(preset, capability):
    import triton
    from triton.backends.compiler import GPUTarget

    from actbench.flow.gpu.kernel import solve_pairs
    from actbench.flow.gpu.solver import LAUNCH, kernel_constants

    given = kernel_constants(PRESETS[preset]) | LAUNCH
    constants = {name: given.pop(name) for name in solve_pairs.arg_names if name in given}
    types = ["*u8", "*fp32", "*fp32", "*i32", *["i32"] * 5, *["fp32"] * 5]
    signature = dict(
        zip(solve_pairs.arg_names, types + ["constexpr"] * len(constants), strict=True)
    )
    source = triton.compiler.ASTSource(solve_pairs, signature, constants)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), given)
    assert f".target sm_{capability}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"]


@pytest.mark.skipif(devices("auto") == ["cpu"], reason="No GPU.")
@pytest.mark.parametrize("preset", TVL1_PRESETS)
@pytest.mark.parametrize("shape", [(96, 128), (241, 427), (40, 2500)])
def test_a_real_gpu_matches_the_cpu_in_any_batch(preset, shape):
    frames = shifting(70, (3, -1), shape)
    flow = optical_flow(frames, preset, "cuda", threads=1)
    assert len(flow) == 69
    assert distance(flow[:8], optical_flow(frames[:9], preset)) <= 0.02
    assert np.median(flow, axis=(0, 1, 2)) == pytest.approx([3, -1], abs=0.05)
    np.testing.assert_array_equal(flow[63:66], optical_flow(frames[63:67], preset, "cuda"))

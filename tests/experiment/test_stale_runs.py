"""A saved run never stands in for code, parts or bytes that have changed."""

import json
import resource
import signal

import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from tests.helpers import contents, example, flip_a_bit, run_python

NEAREST = "gaps.argmin(axis=1)"
FARTHEST = "gaps.argmax(axis=1)"


@pytest.fixture
def plugin(demo, tmp_path):
    """The manual's method, and a function that edits its file."""
    path = tmp_path / "mean_speed.py"
    path.write_text(example("mean_speed.py"))

    def edit(old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return f"{path}:MeanSpeed", edit


def run(method, **options):
    return actbench.run(method, splits=1, progress=False, **options)


def test_run_says_what_it_reuses_and_force_repeats_it(plugin, command, workspace):
    name, edit = plugin
    assert "(reused)" not in command("run", name, "--split", 1)
    edit("    return np.array(", '    """Speeds."""\n    # A remark.\n    return np.array(')
    before = contents(workspace.runs)
    assert "(reused)" in command("run", name, "--split", 1)
    assert contents(workspace.runs) == before
    assert "(reused)" not in command("run", name, "--split", 1, "--force")
    assert contents(workspace.runs).keys() == before.keys()
    assert contents(workspace.runs) != before


@pytest.mark.parametrize("change", [(NEAREST, FARTHEST), ("np.abs(to", "0 * np.abs(to")])
def test_edited_code_makes_a_new_row_and_seeds_do_not_mix(plugin, change):
    name, edit = plugin
    (old,) = run(name).to_dataframe().top1
    edit(*change)
    (new,) = run(name, seeds=1).to_dataframe().top1
    assert new < old
    rows = actbench.load_results().compare().to_dict()["leaderboard"]
    found = [(row["version"], row["seeds"], row["top1"]) for row in rows]
    assert found == [("older", [0], old), ("newest", [1], new)]


@pytest.mark.slow
def test_predict_never_puts_old_weights_through_new_code(plugin, demo):
    name, edit = plugin
    video = demo.videos[demo.splits[1].train[0]]
    run(name)
    edit(NEAREST, FARTHEST)
    with pytest.raises(ActbenchError, match="code of mean-speed has changed"):
        actbench.predict(name, video.path)
    run(name)
    edit(FARTHEST, NEAREST)
    (found,) = actbench.predict(name, video.path)
    assert found.label == demo.classes[video.label]


def test_the_gate_judges_the_installed_code(plugin, tmp_path):
    name, edit = plugin
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(run(name).compare().to_dict()))

    def faults():
        return actbench.load_results(methods=name).regressions(baseline)

    assert faults() == []
    edit(NEAREST, FARTHEST)
    assert "no run that is known to be current" in faults()[0]
    run(name)
    assert "has gone from" in faults()[0]
    edit(FARTHEST, NEAREST)
    assert faults() == []


def write_scores(path, dataset, confidence):
    lines = [",".join(["video", *dataset.classes])]
    for video_id in dataset.splits[1].test:
        scores = np.full(8, (1 - confidence) / 7)
        scores[dataset.videos[video_id].label] = confidence
        lines.append(",".join([video_id, *map(str, scores)]))
    path.write_text("\n".join(lines))
    return path


def test_a_fusion_follows_its_parts_and_takes_imported_scores(demo, command, tmp_path, workspace):
    command("import", "scores", write_scores(tmp_path / "outside.csv", demo, 0.9))
    assert run("outside+majority").to_dataframe().top1.tolist() == [1]
    command("import", "scores", write_scores(tmp_path / "outside.csv", demo, 0.01), "--replace")
    fused = actbench.load_results(methods="outside+majority")
    assert fused.to_dataframe().top1.tolist() == [0]
    (folder,) = workspace.runs.glob("demo/outside+majority-*")
    np.testing.assert_array_equal(np.load(folder / "scores.npy"), fused.runs[0].scores)


def test_a_fusion_follows_a_part_that_is_trained_again(plugin, tmp_path):
    name, edit = plugin
    switch = tmp_path / "switch"
    edit(
        NEAREST,
        f"(gaps.argmax if __import__('os').path.exists({str(switch)!r}) else gaps.argmin)(1)",
    )
    (before,) = run(f"{name}+majority").to_dataframe().top1
    switch.touch()
    (part,) = run(name, force=True).to_dataframe().top1
    (after,) = actbench.load_results(methods="mean-speed+majority").to_dataframe().top1
    assert after == part < before


@pytest.mark.slow
def test_a_full_disk_keeps_the_scores_that_were_to_be_replaced(demo, command, tmp_path, workspace):
    command("import", "scores", write_scores(tmp_path / "outside.csv", demo, 0.9))
    before = contents(workspace.runs)
    code = f"""
import resource, signal
from actbench.cli.main import main
signal.signal({int(signal.SIGXFSZ)}, signal.SIG_IGN)
resource.setrlimit({resource.RLIMIT_FSIZE}, (500, 500))
main()
"""
    path = write_scores(tmp_path / "outside.csv", demo, 0.01)
    result = run_python(code, "import", "scores", path, "--replace", PYTHONDONTWRITEBYTECODE="1")
    assert result.returncode == 1
    assert "Free some disk" in result.stderr
    assert contents(workspace.runs) == before


@pytest.mark.parametrize("file", ["scores.npy", "run.json"])
def test_a_flipped_bit_is_an_error(demo, workspace, file):
    run("length")
    (path,) = workspace.runs.glob(f"demo/*/{file}")
    position = -4 if file == "scores.npy" else path.read_bytes().index(b'"labels": [') + 11
    flip_a_bit(path, position)
    with pytest.raises(ActbenchError, match="has changed since it was saved"):
        actbench.load_results()


@pytest.mark.slow
def test_logits_become_probabilities_in_the_same_order(plugin, demo):
    name, edit = plugin
    (plain,) = run(name).runs
    edit("return np.eye(self.class_count)", "return -3 + 2 * np.eye(self.class_count)")
    (logits,) = run(name).runs
    np.testing.assert_array_equal(logits.predictions, plain.predictions)
    (found,) = actbench.predict(name, next(iter(demo.videos.values())).path)
    assert found.scores[found.label] == pytest.approx(np.e**2 / (np.e**2 + 7))

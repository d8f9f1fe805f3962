"""A row that was picked by hand on videos that it is tested on is marked wherever it is shown."""

import pytest

import actbench

MARK = "(picked on test)"
REMEDY = "--set KEY=A,B"


def marked(*arguments, **wanted):
    rows = actbench.load_results(*arguments, **wanted).compare().to_dict()["leaderboard"]
    return {row["name"] for row in rows if row["picked_on_test"]}


def tune(my, dataset=None):
    actbench.run(my, dataset, "validation", 1, settings={"k": [1, 3]}, progress=False)


def test_tuning_on_other_folds_test_videos_is_marked(prepare, my, command):
    prepare(each=12)
    tune(my)
    lines = command("run", f"{my}[k=3]", "majority", f"{my}[k=3]+majority").splitlines()
    assert any(line.startswith(f"my[k=3] {MARK} on mine") for line in lines)
    assert not any(MARK in line for line in lines if "split 1" in line or line.startswith("major"))
    assert marked() == {"my[k=3]", "my[k=3]+majority"}
    assert marked(methods="my+majority") == {"my[k=3]+majority"}
    assert marked(splits=1) == marked(protocol="validation") == set()
    assert f"my[k=3] {MARK}" in command("runs")
    assert REMEDY in " ".join(command("runs").split())
    for output in ("table", "md", "latex"):
        text = " ".join(command("compare", "--format", output).split())
        assert MARK in text
        assert ("KEY=A,B" in text) == (output != "latex")  # a paper's table gives no advice
    comparison = actbench.load_results().compare()
    assert MARK in comparison.summary
    assert "videos that it is tested on" in comparison.to_latex().partition(r"\begin{tabular}")[0]
    assert "picked_on_test" in comparison.to_csv()
    for results in (actbench.load_results(), actbench.run(f"{my}[k=3]", progress=False)):
        frame = results.to_dataframe().query("picked_on_test")
        assert "my[k=3]" in set(frame.method)
        assert set(frame.protocol) == {"official"}
        assert 1 not in set(frame.split)


@pytest.mark.slow
def test_the_report_has_the_mark(prepare, my, tmp_path):
    prepare(each=12)
    tune(my)
    actbench.run([f"{my}[k=3]", "majority"], progress=False).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"my[k=3] {MARK}" in page
    assert "settings=" in page  # the remedy, in the terms of Python


def test_a_validation_side_of_ones_own_is_clean(prepare, my):
    prepare(each=12, split=["train"] * 4 + ["val"] * 4 + ["test"] * 4)
    tune(my)
    actbench.run(f"{my}[k=3]", progress=False)
    assert marked() == set()


def test_one_setting_on_validation_videos_is_no_choice(prepare, my):
    prepare()
    actbench.run(my, protocol="validation", progress=False)
    actbench.run(my, progress=False)
    assert marked() == set()


def test_the_mark_outlives_a_change_to_the_dataset(prepare, my):
    prepare(each=12)
    tune(my)
    prepare(each=13)
    actbench.run(f"{my}[k=3]", progress=False)
    assert marked() == {"my[k=3]"}


def test_a_winner_is_marked_only_without_the_rivals_that_it_beat(prepare, my, command):
    prepare(fold=[0, 0, 1, 1, 1, 1, 1, 1])
    assert MARK not in command("run", f"{my}[k=1]", f"{my}[k=3]", "--split", 1)
    assert MARK in command("run", f"{my}[k=3]", "--split", 1)
    command("run", f"{my}[k=3]+majority")
    assert marked() == marked(methods="my") == marked(methods="my[k=1]") == set()
    assert MARK not in command("runs")
    assert MARK in command("runs", "list", "my[k=3]")
    assert marked(methods="my[k=3]") == {"my[k=3]"}
    assert marked(methods="my+majority") == {"my[k=3]+majority"}
    assert marked(splits=[1, 2]) == {"my[k=3]", "my[k=3]+majority"}
    assert marked(splits=2) == set()


def test_a_fusions_weights_are_settings_too(prepare, my):
    prepare()
    actbench.run([f"{my}[k=4]+9*{my}[k=0]", f"9*{my}[k=4]+{my}[k=0]"], progress=False)
    assert marked(methods=["9*my+my"]) == {"9*my[k=4]+my[k=0]"}
    assert marked(methods=["9*my+my", "my+9*my"]) == set()


def test_a_mean_over_datasets_has_the_mark_of_any(prepare, my):
    for name in "ab":
        actbench.run([f"{my}[k=3]", "majority"], prepare(name), progress=False)
    assert marked(["a", "b"]) == set()
    actbench.run(f"{my}[k=1]", "b", progress=False)
    assert marked("b") == set()
    assert marked(["a", "b"]) == set()  # its rival is shown, with a missing cell
    comparison = actbench.load_results(["a", "b"], ["my[k=3]", "majority"]).compare()
    assert f"my[k=3] {MARK}" in comparison.tables[0].rows[0]
    assert sum("settings={'KEY': ['A', 'B']}" in note for note in comparison.notes) == 1

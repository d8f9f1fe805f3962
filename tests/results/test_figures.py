"""A comparison's figures and verdicts say what the runs show, and no more."""

from dataclasses import dataclass

import pytest

import actbench
from actbench.plugin import EvalSplit, Protocol, Split
from tests.encoders.colours import colour_backbone, prepare_colours

TRAINED = "better (these trained models)"


def compared(*arguments, **options):
    return actbench.run(*arguments, progress=False, **options).compare()


@dataclass(frozen=True)
class Uneven(Protocol):
    """Tests on two videos, and then on the rest but for one that is trained on."""

    name = "uneven"
    many_splits = True

    def split_numbers(self, dataset):
        return [1, 2]

    def split(self, dataset, number):
        ids = sorted(dataset.videos)
        return EvalSplit([Split((ids[-1],), tuple(ids[:2] if number == 1 else ids[2:-1]))])


def test_folds_are_pooled(prepare, my, command, capsys):
    prepare(fold=[0, 0, 1, 1, 1, 1, 1, 1])
    comparison = compared([my, f"{my}[k=1]"])
    row, _ = comparison.to_dict()["leaderboard"]
    assert [split["top1"] for split in row["by_split"].values()] == pytest.approx([1, 1 / 3])
    assert (row["top1"], row["mean_class_accuracy"]) == pytest.approx((8 / 16, 8 / 16))
    assert comparison.to_dict()["test"]["differences"]["my"]["my[k=1]"] == pytest.approx(4 / 16)
    assert "50.0% top-1, on 16 test videos" in comparison.summary
    assert "50.0%" in command("runs")
    assert "50.0%" in compared(my, protocol="few-shot[k=1]").summary
    (row,) = actbench.run(my, protocol=Uneven).compare().to_dict()["leaderboard"]
    assert "top-1 53.3% over 2 splits, pooled" in capsys.readouterr().err
    assert row["mean_class_accuracy"] == pytest.approx((4 / 8 + 4 / 7) / 2)


@pytest.mark.slow
def test_published_splits_keep_their_mean_though_they_share_no_video(data):
    actbench.prepare("ucf101", data / "ucf101", flow="none", partial=True, progress=False)
    results = actbench.run("majority", splits=[1, 2], progress=False)
    tested = [video for run in results.runs for video in run.record.ids]
    assert len(set(tested)) == len(tested)
    (row,) = results.compare().to_dict()["leaderboard"]
    assert not row["pooled"]
    assert row["top1"] == pytest.approx(results.to_dataframe().top1.mean())


def test_tables_on_pairs_say_which_are_missing(tmp_path, workspace):
    prepare_colours(tmp_path / "videos", workspace)
    comparison = compared("majority", protocol="pairs[folds=2]", splits=[1, 2])
    missing = "only 2 of the 3 pairs (without green / red)"
    leaderboard, _, by_pair = comparison.tables[:3]
    assert missing in leaderboard.title
    assert missing in by_pair.notes[-1]
    assert any(missing in note for note in comparison.to_dict()["notes"])
    assert "of the 3 pairs" not in compared("majority", protocol="pairs[folds=2]").to_markdown()


def test_few_shot_says_how_many_videos_it_had(prepare):
    prepare(each=12)
    short = compared("majority", protocol="few-shot[k=16]")
    assert "only 8 training videos a class" in short.tables[0].title
    assert "only 8 training videos a class" in short.to_latex().partition("tabular")[0]
    assert "training videos" not in compared("majority", protocol="few-shot[k=8]").to_markdown()


@pytest.mark.parametrize("against", [None, "my[k=0]"])
def test_a_further_seed_keeps_the_verdict_about_the_trained_models(prepare, my, against):
    prepare()
    for seeds in ([0], [0, 1]):
        results = actbench.run([f"{my}[k=4,luck=2]", f"{my}[k=0]"], seeds=seeds, progress=False)
        comparison = results.compare(against=against)
        test = comparison.to_dict()["test"]
        assert test["verdicts"]["my[k=4,luck=2]"]["my[k=0]"] == TRAINED
        assert test["better"]["my[k=4,luck=2]"] == ["my[k=0]"]
        assert "holds for these trained models" in comparison.summary
        assert "these trained models" in comparison.to_latex().partition("tabular")[0]
    assert test["p_values_with_seeds"]["my[k=0]"]["my[k=4,luck=2]"] > 0.05


def test_only_gaps_that_can_occur_are_given(prepare, my):
    prepare()
    comparison = compared([f"{my}[k=4,luck=2]", f"{my}[k=0]"], seeds=[0, 1])
    test = comparison.to_dict()["test"]
    assert test["intervals"]["my[k=4,luck=2]"]["my[k=0]"] == [-1, 1]
    assert "-100.0 to 100.0" in comparison.tables[-1].rows[0]
    assert test["detectable_gaps"]["my[k=4,luck=2]"]["my[k=0]"] is None
    assert any("would detect no gap" in note for note in comparison.notes)


@pytest.mark.slow
def test_a_report_under_episodes_with_a_probe_on_one_frame(prepare, tmp_path):
    prepare()
    probe = f"probe[frames=1,backbone={colour_backbone(tmp_path)}]"
    protocol = "episodes[ways=2,count=10]"
    actbench.run([probe, "majority"], protocol=protocol, progress=False).report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "majority" in page
    assert "where one frame fails" not in page

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import actbench
from actbench import ActbenchError
from actbench.datasets.official import find_official
from tests.audits.planting import EDITS, plant
from tests.helpers import actbench as installed_command
from tests.helpers import prepare_from, shifting, write_video


def audit_lists(folder, train, test, **options):
    (folder / "a.txt").write_text(train)
    (folder / "b.txt").write_text(test)
    return actbench.audit(train=folder / "a.txt", test=folder / "b.txt", progress=False, **options)


def pairs(suspects):
    return {(suspect.test, suspect.train) for suspect in suspects}


def test_svformers_list_leaks_and_the_official_one_does_not(data, tmp_path):
    lists = data / "protocols/SVFormer/dataset/list_hmdb_40"
    audit = actbench.audit(train=lists / "train.csv", test=lists / "test.csv", progress=False)
    (split,) = audit.splits
    assert (len(split.same_class), split.test_clips) == (425, 1530)
    assert (audit.passes(), audit.passes(allow=425)) == (False, True)
    assert "another label for the folder of 54 training clips" in audit.notes[0]

    official = find_official("hmdb51", [data / "hmdb51"]).splits[0]
    train, test = (
        "\n".join(f"{name}.avi" for name in ids) for ids in (official.train, official.test)
    )
    audit = audit_lists(tmp_path, train, test)
    assert (audit.splits[0].same_class, audit.splits[0].test_clips) == ((), 1530)
    assert audit.passes()


def test_sources_come_from_a_group_column_and_are_told_apart_by_class(tmp_path):
    train = "video;Subject;label\r\n1.mp4;Ann;run\r\n2.mp4;Bo;sit\r\n6.mp4;Di;sit\r\n"
    test = "label,video,subject\nRun,3.mp4,ann\nrun,4.mp4,Bo\nsit,5.mp4,Cy\nsit,6.mp4,\n"
    (split,) = audit_lists(tmp_path, train, test).splits
    assert pairs(split.same_class) == {("3.mp4", "1.mp4"), ("6.mp4", "6.mp4")}
    assert pairs(split.other_class) == {("4.mp4", "2.mp4")}
    assert (split.duplicates, split.unknown_sources) == (None, 1)


def test_lists_that_give_nothing_to_check_are_not_passed(tmp_path):
    with pytest.raises(ActbenchError, match="nothing to check"):
        audit_lists(tmp_path, "1.mp4 0\n2.mp4 1\n", "3.mp4 0\n4.mp4 1\n")


def test_the_command_gives_json_and_fails_for_a_leak(tmp_path):
    (tmp_path / "a.txt").write_text("Run/v_Run_g01_c01.avi 1\nSit/v_Sit_g01_c01.avi 2\n")
    (tmp_path / "b.txt").write_text("Run/v_Run_g01_c02.avi 1\nSit/v_Sit_g02_c01.avi 2\n")
    arguments = ["audit", "--train", tmp_path / "a.txt", "--test", tmp_path / "b.txt"]
    result = installed_command(*arguments, "--format", "json")
    assert result.returncode == 1, result.stderr
    assert json.loads(result.stdout)["splits"][0]["same_class"][0]["source"] == "Run/g01"
    assert installed_command(*arguments, "--allow", 1).returncode == 0


def test_a_list_of_ucf101_with_no_labels_takes_the_training_lists_numbers(tmp_path):
    train = "Run/v_Run_g01_c01.avi 1\nSit/v_Sit_g01_c01.avi 2\n"
    (split,) = audit_lists(tmp_path, train, "Run/v_Run_g01_c02.avi\nSit/v_Sit_g02_c01.avi\n").splits
    assert (len(split.same_class), split.other_class) == (1, ())


@pytest.mark.slow
def test_edited_copies_of_real_clips_are_found_and_pictured(data, tmp_path):
    classes = sorted((data / "jhmdb/videos").iterdir())[1::2]
    originals = [sorted(folder.iterdir())[0] for folder in classes]
    (tmp_path / "videos").mkdir()
    for number, original in enumerate(originals):
        shutil.copy(original, tmp_path / f"videos/{number}.avi")
    for number, edit in enumerate(EDITS):
        plant(actbench.read_frames(originals[number]), edit, tmp_path / f"videos/c{number}.mp4")
    train = "".join(f"/elsewhere/{number}.avi {number % 2}\n" for number in range(8))
    test = "".join(f"c{number}.mp4 0\n" for number in range(len(EDITS))) + "8.avi 0\n9.avi 1\n"
    audit = audit_lists(tmp_path, train, test, source=tmp_path / "videos")
    wanted = {(f"c{number}.mp4", f"/elsewhere/{number}.avi") for number in range(len(EDITS))}
    assert pairs(audit.splits[0].duplicates) == wanted
    pictures = audit.save_pictures(tmp_path / "pictures")
    assert len(pictures) == len(EDITS)
    above, below = np.split(np.asarray(Image.open(pictures[0]), float), 2)
    assert above[30:].std() > 20
    assert np.abs(above[30:] - below[30:]).mean() < 10
    with pytest.raises(ActbenchError, match=r"lacks 1 video of .*b.txt: gone.avi"):
        audit_lists(tmp_path, train, "gone.avi 0\n", source=tmp_path / "videos")


@pytest.mark.slow
def test_a_dataset_with_a_shortcut_and_a_copy(tmp_path, workspace, command):
    rows = ["video,label,split,group"]
    for number in range(32):
        label = ("short", "long")[number % 2]
        seed = 0 if number == 31 else number  # the last test clip starts as the first training one
        write_video(
            tmp_path / f"videos/{number}.avi", shifting(3 + 4 * (number % 2), (0, 0), seed=seed)
        )
        rows.append(f"{number}.avi,{label},{'train' if number < 12 else 'test'},g{number}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    prepare_from(workspace, tmp_path / "videos", labels=tmp_path / "labels.csv", flow="none")
    actbench.run("majority", progress=False)
    command("report", "--out", tmp_path / "before.html")

    audit = actbench.audit(progress=False)
    (split,) = audit.splits
    assert pairs(split.duplicates) == {("long/31", "short/0")}
    shortcuts = {shortcut.feature: shortcut for shortcut in split.shortcuts}
    assert (shortcuts["length"].accuracy, shortcuts["length"].beats_majority) == (1, True)
    assert (shortcuts["frame size"].accuracy, shortcuts["frame size"].beats_majority) == (
        0.5,
        False,
    )
    (scores,) = audit.to_dict()["runs"]
    assert (scores["suspect"]["clips"], scores["suspect"]["top1"]) == (1, 1)
    assert scores["rest"]["top1"] == pytest.approx(9 / 19)
    assert "long/31,short/0" in audit.to_csv()

    command("report", "--out", tmp_path / "after.html")
    sentence = "1 of 20 test clips (5.0%) leak"
    assert sentence in (tmp_path / "after.html").read_text()
    assert 'id="audit"' not in (tmp_path / "before.html").read_text()
    assert actbench.audit(protocol="validation", progress=False).splits[0].test_clips < 12
    with pytest.raises(ActbenchError, match="no split to audit"):
        actbench.audit(protocol="episodes[ways=2,count=3]", progress=False)

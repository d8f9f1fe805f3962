import shutil

import pytest

from actbench.datasets.official import find_official
from actbench.errors import InputError
from tests.helpers import prepare_from


@pytest.mark.parametrize(
    ("name", "classes", "listed", "found", "splits"),
    [
        ("ucf101", 101, 13_320, 29, [(9537, 3783), (9586, 3734), (9624, 3696)]),
        ("hmdb51", 51, 6766, 11, [(3570, 1530)] * 3),
        ("jhmdb", 21, 928, 928, [(660, 268), (658, 270), (663, 265)]),
    ],
)
def test_official_lists(data, name, classes, listed, found, splits):
    lists = find_official(name, [data / name])
    assert (len(lists.classes), len(lists.groups), len(lists.paths)) == (classes, listed, found)
    assert [(len(split.train), len(split.test)) for split in lists.splits] == splits
    for split in lists.splits:
        train, test = (
            {(each.partition("/")[0], lists.groups[each]) for each in side}
            for side in (split.train, split.test)
        )
        assert not train & test


def test_ucf101_order_spelling_and_groups(data):
    lists = find_official("ucf101", [data / "ucf101"])
    assert lists.classes.index("Hammering") < lists.classes.index("HammerThrow")
    assert lists.groups["HandstandPushups/v_HandStandPushups_g07_c02"] == "HandstandPushups/g07"
    assert len(set(lists.groups.values())) == 101 * 25


def test_hmdb51_groups_are_sources_across_classes(data):
    groups = find_official("hmdb51", [data / "hmdb51"]).groups
    golf = "Golf_Tips_-_Hit_The_Driver_300+_Yards!!!"
    assert groups[f"golf/{golf}_golf_f_nm_np1_fr_med_0"] == golf
    punch, walk = (
        {group for each, group in groups.items() if each.startswith(f"{name}/")}
        for name in ("punch", "walk")
    )
    assert len(punch & walk) == 22


def test_missing_videos_are_refused(data, workspace):
    with pytest.raises(InputError, match=r"6,755 of hmdb51's 6,766 videos .* partial=True"):
        prepare_from(workspace, data / "hmdb51", name="hmdb51")


@pytest.fixture
def lists(data, tmp_path):
    (folder := tmp_path / "lists").mkdir()
    for path in (data / "jhmdb" / "splits").iterdir():
        shutil.copyfile(path, folder / path.name)
    return folder


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n\r\n"),
        lambda text: text.replace(b" ", b"\t").rstrip(),
        lambda text: b"\n".join(reversed(text.splitlines())),
    ],
)
def test_a_list_saved_another_way_is_the_same_list(data, lists, change):
    edit(lists / "wave_test_split2.txt", change)
    assert len(find_official("jhmdb", [lists, data / "jhmdb" / "videos"]).paths) == 928


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(b" 1\n", b" 2\n", 1), "657 training videos in split 2, not 658"),
        (lambda text: text.replace(b"_0.avi", b"_999.avi"), "videos, not 928"),
        (
            lambda text: (
                text.replace(b" 1\n", b" 3\n", 1)
                .replace(b" 2\n", b" 1\n", 1)
                .replace(b" 3\n", b" 2\n")
            ),
            "split 2 holds other videos",
        ),
        (lambda text: b"My list\n" + text, r"wave_test_split2\.txt, line 1"),
        (lambda text: text.decode().encode("utf-16"), "UTF-8"),
    ],
)
def test_an_altered_list_is_refused(data, lists, change, cause):
    edit(lists / "wave_test_split2.txt", change)
    with pytest.raises(InputError, match=cause):
        find_official("jhmdb", [lists, data / "jhmdb" / "videos"])


@pytest.mark.parametrize(
    ("name", "folders", "cause"),
    [
        ("jhmdb", ["jhmdb/videos"], "No list such as"),
        ("jhmdb", ["jhmdb/splits"], "No JHMDB video"),
        ("jhmdb", ["hmdb51"], "51 classes, not 21"),
        ("ucf101", ["ucf101/videos"], "classInd.txt is not in"),
        ("jhmdb", ["nowhere"], "does not exist"),
        ("jhmdb", ["frames.tsv"], "nor a zip, tar or RAR"),
        ("ucf-101", [], "Did you mean 'ucf101'"),
    ],
)
def test_wrong_sources_are_named(data, workspace, name, folders, cause):
    with pytest.raises(InputError, match=cause):
        prepare_from(workspace, *(data / folder for folder in folders), name=name, partial=True)

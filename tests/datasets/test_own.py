import pytest

from actbench.datasets.own import find_own
from actbench.errors import InputError
from tests.helpers import Log


def found(folder, names, labels=None, below=("",), log=None):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if labels:
        (folder / "labels.csv").write_text(labels, encoding="utf-8")
    folders = [folder / name for name in below]
    return find_own(
        "mine", folders, labels and folder / "labels.csv", folder / "home", log or Log()
    )


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        ("a/1.MP4 a/.2.mp4 b/deep/x.y.webm home/c/3.avi", "a/1 b/x.y"),
        ("top/all/a/1.mov top/all/b/1.mkv", "a/1 b/1"),
        (
            "a/1.mp4 a/1.avi a/2.avi a/more/2.avi a/3.avi",
            "a/1.avi a/1.mp4 a/2.avi a/3 a/more/2.avi",
        ),
        ("test/1.avi walk/1.avi", "test/1 walk/1"),
    ],
)
def test_ids_and_classes_come_from_folders(tmp_path, names, ids):
    catalogue = found(tmp_path, names)
    assert list(catalogue.paths) == ids.split()
    assert set(catalogue.lists.classes) == {each.partition("/")[0] for each in ids.split()}
    assert not catalogue.lists.splits


@pytest.mark.parametrize("below", [[""], ["Train", "test"]])
def test_train_and_test_folders_are_a_split_not_classes(tmp_path, below):
    lists = found(tmp_path, "Train/a/1.avi Train/b/2.avi test/a/3.avi", below=below).lists
    assert lists.classes == ("a", "b")
    assert [(split.train, split.test) for split in lists.splits] == [(("a/1", "b/2"), ("a/3",))]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a/1.avi 2.avi", "no class folder"),
        ("a/1.jpg", "No video"),
        ("train/a/1.avi val/a/2.avi", "look like a split"),
        ("train/1.avi test/2.avi", "look like a split"),
        ("train/a/1.avi train/b/2.avi", "both a train and a test"),
        ("walk/1.avi Walk/2.avi", "one class or two"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        found(tmp_path, names)


def test_labels_find_their_files_however_the_path_is_written(tmp_path):
    rows = ["x\\1.avi,push/pull,g", "./X/2.AVI,b,g", f"{tmp_path}/3.avi,b,h", "e\u0301.avi,b,h"]
    text = "\n".join(["video,label,group", *rows, rows[0], "gone.avi,b,h"])
    catalogue = found(tmp_path, "x/1.avi x/2.avi 3.avi é.avi other.avi", text, log=(log := Log()))
    assert catalogue.lists.groups == {
        **{"push/pull/1": "g", "b/2": "g"},
        **dict.fromkeys(["b/3", "b/é", "b/gone"], "h"),
    }
    assert catalogue.lists.class_of("push/pull/1") == "push/pull"
    assert (catalogue.paths["b/2"], len(catalogue.paths)) == (tmp_path / "x" / "2.avi", 4)
    assert "other.avi" in log.text


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("../1.avi,a", "line 2: .* not a path below"),
        ("/etc/1.avi,a", "not a path below"),
        ("1.avi,a\n./1.avi,b", "line 3: .* also on line 2"),
    ],
)
def test_a_wrong_row_is_named(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        found(tmp_path, "1.avi", f"video,label\n{rows}")

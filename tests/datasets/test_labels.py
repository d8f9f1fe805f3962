import pytest

from actbench.datasets.labels import read_labels
from actbench.errors import InputError

CLEAN = 'video,label,group,split\na/1.mp4,NA,007,train\n"b, 2.mp4",café,7,test\n'


def read(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(row.video, row.label, row.group, row.split) for row in read_labels(tmp_path / "a.csv")]


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"{separator} ", ", ")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + separated(";"),
        separated("\t"),
        separated(", "),
        "My clips,,,\n,,,\n" + CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("video,label", " Video ,LABEL").replace("train", "Train"),
        CLEAN.replace("train\n", "train\nvideo,label,group,split\n"),
        'split,notes,label,video,group\ntrain,"x\ny",NA,a/1.mp4,007\ntest,,café,"b, 2.mp4",7',
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path, text):
    wanted = [("a/1.mp4", "NA", "007", "train"), ("b, 2.mp4", "café", "7", "test")]
    assert read(tmp_path, text) == wanted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("file,class\na,b", "no header row"),
        ("video,label\n", "no videos"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("NA", ""), "line 2 has no label"),
        (CLEAN.replace("NA", "NA\0"), "line 2 has a control character"),
        (CLEAN.replace("007", ""), "line 2 has no group"),
        (CLEAN.replace("train", ""), "line 2 has no split"),
        (CLEAN.replace("train", "val"), "line 2 has the split 'val'"),
        (CLEAN.replace("train", "test"), "both sides"),
        (CLEAN.replace("NA", "Café"), "line 3 has the label 'café', and line 2 has 'Café'"),
        (CLEAN.replace("group", "Group ID"), "looks like group"),
        (CLEAN.replace("split", "splits"), "looks like split"),
        (CLEAN.replace("group", "label"), "two columns"),
        ("video,label\na, b.mp4,walk", "line 2 has more cells"),
        ('video,label\na.mp4,"walk\nb.mp4,run\n', "line 3 .* several lines"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)

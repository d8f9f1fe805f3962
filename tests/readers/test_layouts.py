"""Datasets in other tools' layouts. No video is opened, so the files are empty."""

import json
import re
import shlex

import pytest

from actbench.datasets.locate import locate
from actbench.datasets.manifest import Origin
from actbench.errors import InputError
from tests.helpers import Log, groups_by_id, paths_of

CLIPS = "a.mp4 b.mp4 c.mp4 d.mp4"
KINETICS_HEADER = "label,youtube_id,time_start,time_end,split,is_cc\n"


@pytest.fixture
def read(tmp_path, workspace):
    """Makes videos in data/ and texts beside it, and returns what `prepare` would list."""

    def read(videos, texts=None, *, classes=None, below=("",), options="", log=None):
        for name in shlex.split(videos):
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / name).touch()
        for name, text in {**(texts or {}), **(classes or {})}.items():
            (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        sources = tuple(tmp_path / "data" / each for each in below)
        labels = [tmp_path / name for name in texts or () if not name.startswith("data/")]
        given = Origin(sources, mapping=tuple(shlex.split(options)[1::2]))
        given = given.with_labels(labels, classes and tmp_path / min(classes))
        return locate(workspace, "mine", given, None, (), log or Log())

    return read


def sides(catalogue):
    return [
        tuple(" ".join(ids) for ids in (split.train, split.validation, split.test))
        for split in catalogue.splits
    ]


def frames(folder, count=3):
    return " ".join(shlex.quote(f"{folder}/img_{index:05}.jpg") for index in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "x/clip (1).mp4 0\nx/b 2.mp4 1\n",
        "\ufeffx/clip (1).mp4   0 \r\n\r\nx\\b 2.mp4\u00a01",
        "x/clip (1).mp4\t0\nx/b 2.mp4\t1\n",
        '"x/clip (1).mp4",0\nx/b 2.mp4, 1,\n',
        "x/clip (1).mp4\t0\nx/b 2.mp4 1\n",
        "x/clip (1);0\nx/b 2;1\n",
        "x/clip (1) 0\nx/b 2 1\n",
        "clip (1).mp4 0\nb 2.mp4 1\n",
        "data/x/clip (1).avi 0\ndata/x/b 2.avi 1\n",
        "path label\nx/clip (1).mp4 0\nx/b 2.mp4 1\n",
        "{data}/x/clip (1).mp4 0\n{data}/x/b 2.mp4 1\n",
        "# path label\nx/clip (1).mp4 0\n# x/c.mp4 1\nx/b 2.mp4 1\n",
        "id,label\nclip (1),0\nb 2,1\n",
    ],
)
def test_a_list_finds_its_videos_however_it_is_written(read, tmp_path, text):
    text = text.format(data=tmp_path / "data")
    catalogue = read("'x/clip (1).mp4' 'x/b 2.mp4'", {"list.txt": text})
    assert {each: path.name for each, path in paths_of(catalogue).items()} == {
        "0/clip (1)": "clip (1).mp4",
        "1/b 2": "b 2.mp4",
    }


def test_a_listed_video_that_is_not_there_is_missed_not_dropped(read):
    catalogue = read("b.mp4 c.mp4", {"list.txt": "a 0\nb 1\nc 0\nd e 1"})
    assert catalogue.absent == ("0/a", "1/d e")
    assert list(paths_of(catalogue)) == ["0/c", "1/b"]


def test_a_video_named_like_a_heading_leaves_the_header_alone(read):
    catalogue = read("video.mp4 b.mp4", {"l.csv": "video,label\nvideo.mp4,x\nb.mp4,y"})
    assert list(paths_of(catalogue)) == ["x/video", "y/b"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.mp4 0\nb.mp4 1 3", "line 2 has '1 3' after its video"),
        ("a.mp4 0 1 2\nb.mp4 1 3 4", "a video has one class"),
        ("a.mp4 0 1\nb.mp4 1 3", "line 1 has two numbers .* --map frames=ignore"),
        ("a.mp4 0\nb.mp4", "line 2 has no label"),
        ("a 0\nb 1\nc NaN\nd 1\ne 0", "line 3 has the label 'NaN' among numbers"),
        ("a.mp4\nb.mp4 1", "line 1 has no label"),
        ("a.mp4\nb.mp4", "line 1 has no label"),
        ("a.mp4 -1\nb.mp4 -1", "stands for none"),
        ("a 0\ntwin 1", "line 2: twin may be .*twin.avi or .*twin.mp4"),
        ("f 3 0\ng 30 1", "line 2 counts 30 frames, and g has 3"),
    ],
)
def test_a_doubtful_list_is_refused(read, text, cause):
    with pytest.raises(InputError, match=f"list.txt: .*{cause}"):
        read(f"{CLIPS} twin.mp4 twin.avi {frames('f')} {frames('g')}", {"list.txt": text})


def test_lists_of_frames_name_folders(read):
    videos = f"{frames('x/clip 3')} {frames('x/clip')} {frames('x/v1.5')}"
    catalogue = read(videos, {"list.txt": "x/clip 3 3 0\nx/clip 2 1\nx/v1.5 3 1"})
    assert list(paths_of(catalogue)) == ["0/clip 3", "1/clip", "1/v1.5"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"train.csv": "a 0\nb 1", "val.csv": "c 0"}, [("0/a 1/b", "", "0/c")]),
        (
            {"train.csv": "a 0\nb 1", "val.csv": "c 0", "test.csv": "d 1"},
            [("0/a 1/b", "0/c", "1/d")],
        ),
        (
            {"train.csv": "a 0\nb 1", "val.csv": "c 0", "test.csv": "c 0"},
            [("0/a 1/b", "", "0/c")],
        ),
        (
            {
                "test7_val_split_2_videos.txt": "a 0",
                "test7_train_split_2_videos.txt": "c 0\nb 1",
                "test7_train_split_1_videos.txt": "a 0\nb 1",
                "test7_val_split_1_videos.txt": "c 0\nd 1",
            },
            [("0/a 1/b", "", "0/c 1/d"), ("0/c 1/b", "", "0/a")],
        ),
    ],
)
def test_the_names_of_lists_give_their_sides(read, texts, expected):
    assert sides(read(CLIPS, texts)) == expected


def test_lists_that_name_no_side_are_asked_about(read):
    texts = {"one.txt": "a 0\nb 1\nd 1", "two.txt": "c 0"}
    options = "--map one.txt=train --map two.txt=test"
    with pytest.raises(InputError, match=options):
        read(CLIPS, texts)
    assert sides(read(CLIPS, texts, options=options)) == [("0/a 1/b 1/d", "", "0/c")]


def test_a_video_on_two_sides_is_named_with_both_lines(read):
    with pytest.raises(InputError, match=r"on line 2 of train\.txt and on line 1 of test\.txt"):
        read(CLIPS, {"train.txt": "a 0\nb 1", "test.txt": "b 1\nc 0"})


@pytest.mark.parametrize("below", [[""], ["videos_train", "videos_val"]])
def test_each_sides_list_finds_the_namesake_in_its_own_folder(read, below):
    videos = "videos_train/1.mp4 videos_train/2.mp4 videos_val/1.mp4"
    catalogue = read(videos, {"train.txt": "1.mp4 0\n2.mp4 1", "val.txt": "1.mp4 0"}, below=below)
    (tested,) = catalogue.splits[0].test
    assert paths_of(catalogue)[tested].parent.name == "videos_val"
    assert len(paths_of(catalogue)) == 3


@pytest.mark.parametrize(
    ("videos", "labels"),
    [
        ("train/x/a.avi train/y/b.avi valid/x/c.avi test/y/d.avi", None),
        (CLIPS, "video,label,split\na,x,train\nb,y,train\nc,x,dev\nd,y,test"),
    ],
)
def test_a_third_side_is_for_validation_unless_it_is_mapped(read, videos, labels):
    texts = labels and {"l.csv": labels}
    third = "dev" if labels else "valid"
    assert sides(read(videos, texts)) == [("x/a y/b", "x/c", "y/d")]
    assert sides(read(videos, texts, options=f"--map {third}=train")) == [
        ("x/a x/c y/b", "", "y/d")
    ]
    assert sides(read(videos, texts, options="--map test=ignore")) == [("x/a y/b", "", "x/c")]


@pytest.mark.parametrize(
    "classes",
    [
        {"c.txt": "wave\nsit down, fast\n180 turn\n"},
        {"c.txt": '\ufeffwave\r\n\r\n"sit down, fast"\r\n180 turn'},
        {"c.txt": "1 wave\n2 sit down, fast\n3 180 turn\n"},
        {"c.txt": "wave 0\nsit down, fast 1\n180 turn 2\n"},
        {"c.csv": 'id,name\n2,180 turn\n0,wave\n1,"sit down, fast"\n'},
        {"c.csv": "id;name;notes\n2;180 turn;\n0;wave;x\n1;sit down, fast;y\n"},
        {"c.csv": "Classes\nid;name;notes\n2;180 turn;\n0;wave;x\n1;sit down, fast;y\n"},
        {"c.txt": "# one a line\nwave\nsit down, fast\n180 turn\n"},
        {"c.csv": "id;name\n2.0;180 turn\n0.0;wave\n1.0;sit down, fast\n"},
        {"c.json": '["wave", "sit down, fast", "180 turn"]'},
        {"c.json": '{"180 turn": "2", "sit down, fast": "1", "wave": "0"}'},
        {"c.json": '{"id2label": {"0": "wave", "1": "sit down, fast", "2": "180 turn"}, "x": []}'},
    ],
)
@pytest.mark.parametrize("text", ["a 0\nb 1\nc 2", "a 1\nb 2\nc 3"])
def test_a_file_of_classes_gives_the_names_and_their_order(read, classes, text):
    catalogue = read(CLIPS, {"list.txt": text}, classes=classes)
    assert catalogue.classes == ("wave", "sit down, fast", "180 turn")
    assert set(paths_of(catalogue)) == {"wave/a", "sit down, fast/b", "180 turn/c"}


def test_numbers_that_could_start_at_either_line_are_asked_about(read):
    given = CLIPS, {"list.txt": "a 0\nb 1"}
    classes = {"c.txt": "My classes\nwave\nsit"}
    with pytest.raises(InputError, match=re.escape("classes' or --map 0=class:wave")):
        read(*given, classes=classes)
    catalogue = read(*given, classes=classes, options="--map 0=class:wave")
    assert list(paths_of(catalogue)) == ["sit/b", "wave/a"]


def test_numbers_that_start_at_neither_0_nor_1_are_asked_about(read):
    given = CLIPS, {"list.txt": "a 7\nb 8"}
    classes = {"c.txt": "wave\nsit"}
    with pytest.raises(InputError, match="--map 7=class:wave"):
        read(*given, classes=classes)
    read(*given, classes=classes, options="--map 7=class:wave", log=(log := Log()))
    assert "7 is wave, 8 is sit" in log.text


def test_class_folders_settle_the_numbers_or_refute_them(read):
    given = "wave/a.mp4 sit/b.mp4", {"list.txt": "wave/a.mp4 1\nsit/b.mp4 2"}
    assert read(*given, classes={"c.txt": "wave\nsit\nrun"}).classes == ("wave", "sit")
    with pytest.raises(InputError, match="line 1 is in the folder wave"):
        read(*given, classes={"c.txt": "sit\nwave"})


@pytest.mark.parametrize(
    ("text", "classes", "cause"),
    [
        ("a 0\nb 5", "x\ny", "from 0 to 5, which do not fit the 2 classes"),
        ("a x\nb z", "x\ny", "line 2 has the label 'z'"),
        ("a 0\nb 1", "x\nX", "names 'x' twice"),
        ("a 0\nb 1", "id,name\n0,\n1,", "one that is headed name"),
        ("a 0\nb 1", "", "must name 1 to"),
    ],
)
def test_classes_that_do_not_fit_are_refused(read, text, classes, cause):
    with pytest.raises(InputError, match=cause):
        read(CLIPS, {"list.txt": text}, classes={"c.txt": classes})


def test_lists_in_the_style_of_ucf101_need_their_classes(read):
    videos = "Wave/a.avi Sit/b.avi Wave/c.avi"
    texts = {
        "trainlist01.txt": "Wave/a.avi 1\r\nSit/b.avi 2\r\n",
        "testlist01.txt": "Wave/c.avi\r\n",
    }
    with pytest.raises(InputError, match="with --classes"):
        read(videos, texts)
    catalogue = read(videos, texts, classes={"classInd.txt": "1 Wave\r\n2 Sit\r\n"})
    assert sides(catalogue) == [("Sit/b Wave/a", "", "Wave/c")]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_hugging_faces_metadata_is_found_in_each_sides_folder(read, suffix):
    def metadata(*labels):
        rows = [{"file_name": f"{i}.mp4", "label": label} for i, label in enumerate(labels)]
        if suffix == "jsonl":
            return "\n".join(map(json.dumps, rows))
        return "file_name,label\n" + "\n".join(",".join(row.values()) for row in rows)

    texts = {
        f"data/train/metadata.{suffix}": metadata("x", "y"),
        f"data/test/metadata.{suffix}": metadata("y"),
    }
    videos = "train/0.mp4 train/1.mp4 test/0.mp4"
    assert sides(read(videos, texts)) == [("x/0 y/1", "", "y/0")]
    with pytest.raises(InputError, match="no class folder"):
        read(videos, texts, options=f"--map metadata.{suffix}=ignore")


def test_kinetics_clips_are_found_at_any_depth_and_grouped_by_their_source(read):
    texts = {
        "train.csv": KINETICS_HEADER
        + '"air drumming",-a,10,20,train,0\nyoga,b_c,0,10,train,1\nyoga,b_c,30,40,train,0\n',
        "validate.csv": KINETICS_HEADER + "yoga,d,5,15,validate,0\nyoga,gone,5,15,validate,1\n",
    }
    videos = (
        "train/air_drumming/-a_000010_000020.mp4 train/yoga/b_c_000000_000010.mp4"
        " train/yoga/b_c_000030_000040.mkv val/yoga/d_000005_000015.mp4"
    )
    catalogue = read(videos, texts)
    assert catalogue.classes == ("air drumming", "yoga")
    assert len(paths_of(catalogue)) == 4
    assert catalogue.splits[0].test == ("yoga/d_000005_000015", "yoga/gone_000005_000015")
    assert groups_by_id(catalogue)["yoga/b_c_000030_000040"] == "b_c"


def test_something_somethings_classes_are_its_templates(read):
    def records(*templates, start):
        return json.dumps(
            [
                {"id": str(i), "label": f"text {i}", "template": each, "placeholders": ["a", "b"]}
                for i, each in enumerate(templates, start)
            ]
        )

    lift = "Lifting [something], then [something]"
    texts = {
        "train.json": records(lift, "Shaking [it]", start=1),
        "validation.json": records("Shaking [it]", start=3),
        "test-answers.csv": "4;Lifting something, then something\n",
    }
    classes = {"labels.json": '{"Shaking it": "0", "Lifting something, then something": "1"}'}
    catalogue = read("1.webm 2.webm 3.webm 4.webm", texts, classes=classes)
    assert catalogue.classes == ("Shaking it", "Lifting something, then something")
    assert catalogue.splits[0].validation == ("Shaking it/3",)
    assert catalogue.splits[0].test == ("Lifting something, then something/4",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"id": "1"}, {"id": "2"}]', "test-answers.csv"),
        ('[\n{"video": "a.mp4", "label": "x"},\n', "line 3 is not JSON"),
        ('[\n{"video": "a.mp4", "label": "x"},\n{"video": "b.mp4"}]', "line 3 has no label"),
        ('[{"video": "a.mp4", "label": ["x", "y"]}]', "line 1 has several labels"),
        ('{"wave": "0", "sit": "1"}', "--classes"),
        ('["wave", "sit"]', "an object for each row"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_other_json_is_named_for_what_it_lacks(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(CLIPS, {"l.json": text})


@pytest.mark.parametrize(
    ("videos", "ids", "unused"),
    [
        ("x/a.gif x/b.ts y/c.mp4 y/c.gif", "x/a x/b y/c", "1 .gif"),
        (f"{frames('x/a')} {frames('x/a/masks')} {frames('y/b')} y/1.jpg", "x/a y/b", "2 folders"),
        (f"x/a.mp4 y/b.mp4 {frames('y/thumbnails')}", "x/a y/b", "1 folders of frames"),
    ],
)
def test_gifs_and_frames_are_clips_unless_they_were_made_from_one(read, videos, ids, unused):
    log = Log()
    assert list(paths_of(read(videos, log=log))) == ids.split()
    assert unused in log.text

import pytest

from actbench import ActbenchError
from actbench.readers.prompts import as_words, read_class_texts, read_templates


def test_class_names_as_words():
    names = ["ApplyEyeMakeup", "brush_hair", "YoYo", "CPRTraining", "Tai  Chi", "push-up"]
    words = ["apply eye makeup", "brush hair", "yo yo", "cpr training", "tai chi", "push-up"]
    assert list(map(as_words, names)) == words


def test_prompts_from_a_setting_or_a_file(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("\ufeffa video of {}, outdoors\r\n\r\n {} \r\n".encode())
    assert read_templates(str(path)) == read_templates("a video of {}, outdoors | {}")
    assert read_templates(str(path)) == ["a video of {}, outdoors", "{}"]
    for prompts in ("a video", "a video|of {}"):
        with pytest.raises(ActbenchError, match="where the class name goes"):
            read_templates(prompts)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("golf,playing golf\nrun,running\n", "must name the columns class and text"),
        ("class,text\ngolf,a\nrun,\nsit,b\n", "line 3 lacks"),
        ("class,text\ngolf,a\ngolf,b\n", "line 3 gives golf a second text"),
        ("class,text\ngolf,a\nsit,b\nrun,fast, on foot\n", "line 4 has more cells"),
    ],
)
def test_a_table_of_class_names_that_is_wrong(tmp_path, content, cause):
    (tmp_path / "names.csv").write_text(content)
    with pytest.raises(ActbenchError, match=cause):
        read_class_texts(str(tmp_path / "names.csv"))

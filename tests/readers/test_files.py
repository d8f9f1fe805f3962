import pytest

from actbench.errors import InputError
from actbench.readers.files import FileIndex


def put(path, text="video"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_files_are_found_at_any_depth_in_any_case_and_through_links(tmp_path):
    deep = put(tmp_path / "in" / "a" / "b" / "[x] #1.AVI")
    put(tmp_path / "in" / ".AppleDouble" / "[x] #1.AVI", "metadata")
    put(tmp_path / "in" / "._hidden.avi")
    put(tmp_path / "elsewhere" / "linked.avi")
    (tmp_path / "in" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "a" / "loop").symlink_to(tmp_path / "in")
    files = FileIndex([tmp_path / "in"])
    assert files.names() == ["[x] #1.avi", "linked.avi"]
    assert files.find("[X] #1.avi") == deep


def test_copies_are_fine_but_namesakes_are_not(tmp_path):
    first = put(tmp_path / "a" / "clip.avi")
    put(tmp_path / "b" / "clip.avi")
    assert FileIndex([tmp_path]).find("clip.avi") == first
    put(tmp_path / "c" / "clip.avi", "other")
    with pytest.raises(InputError, match="Two different files"):
        FileIndex([tmp_path]).find("clip.avi")

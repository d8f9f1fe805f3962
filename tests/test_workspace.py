import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from actbench import ActbenchError
from actbench._utils.files import Fingerprint, HashCache, atomic_write, hash_file
from actbench._utils.records import is_foreign, read_record
from tests.helpers import Log, contents, wait_until


@dataclass
class Note:
    text: str


def enter_in_thread(context):
    """Return an event that is set once a new thread is inside the context."""
    entered = threading.Event()

    def enter():
        with context:
            entered.set()

    threading.Thread(target=enter, daemon=True).start()
    return entered


@pytest.mark.parametrize("hold", ["using", "changing", "staging"])
def test_exclusive_waits_for_a_command_without_stopping_it(workspace, hold):
    workspace.root.mkdir()
    arguments = {"using": [Log()], "changing": ["mine", Log()], "staging": []}[hold]
    log = Log()
    with getattr(workspace, hold)(*arguments):
        entered = enter_in_thread(workspace.exclusive(log))
        wait_until(lambda: "Waiting for the commands" in log.text, 20)
        with workspace.using(Log()), workspace.changing("other", Log()):
            assert not entered.is_set()
    assert entered.wait(20)


def test_a_new_command_waits_for_exclusive(workspace):
    log = Log()
    with workspace.exclusive(Log()):
        entered = enter_in_thread(workspace.using(log))
        wait_until(lambda: "actbench clean" in log.text, 20)
        assert not entered.is_set()
    assert entered.wait(20)


def test_using_makes_no_workspace_and_hides_no_error(workspace):
    with pytest.raises(FileNotFoundError), workspace.using(Log()):
        workspace.root.stat()


@pytest.mark.parametrize(
    "text", ['{"images": []}', "\ufeff[1]", '{\n "format": "coco"}', '{"a": 1}\n{"a": 2}']
)
def test_another_programs_json_is_neither_replaced_nor_called_damaged(workspace, tmp_path, text):
    path = tmp_path / "theirs.json"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ActbenchError, match="not actbench's file"):
        workspace.save_record(path, Note("mine"), 1)
    with pytest.raises(ActbenchError, match="not actbench's file"):
        read_record(path, Note, 99, "Delete it.")
    assert path.read_text(encoding="utf-8") == text


def test_a_cut_record_is_still_ours(workspace, tmp_path):
    path = tmp_path / "note.json"
    workspace.save_record(path, Note("mine"), 1)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        assert not is_foreign(path)


def test_a_failed_write_keeps_the_earlier_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "note.txt"
    path.write_text("old")

    def write(text, then):
        with atomic_write(path) as unfinished:
            unfinished.write_text(text)
            then()

    with pytest.raises(ZeroDivisionError):
        write("half", then=lambda: 1 / 0)
    assert contents(tmp_path) == {Path("note.txt"): b"old"}
    write("new", then=lambda: None)
    assert contents(tmp_path) == {Path("note.txt"): b"new"}


def test_a_folder_gives_way_to_the_first_writers(tmp_path):
    for name in ("first", "second"):
        with atomic_write(tmp_path / "array") as unfinished:
            unfinished.mkdir()
            (unfinished / name).touch()
    assert contents(tmp_path) == {Path("array/first"): b""}


def test_a_file_is_hashed_again_only_for_a_new_stamp(tmp_path):
    path = tmp_path / "file"
    path.write_text("one")
    read = []
    hashes = HashCache(hash_of=lambda path: read.append(path) or hash_file(path))
    first = hashes.fingerprint(path)
    stored = Fingerprint("from a record", first.stamp)
    assert (hashes.fingerprint(path), hashes.fingerprint(path, stored)) == (first, stored)
    assert len(read) == 1
    path.write_text("longer")
    assert hashes.fingerprint(path, stored).sha256 == hash_file(path) != first.sha256

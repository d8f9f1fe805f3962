"""Whole datasets from mirrors and archives, laid out as HMDB51's are."""

import hashlib
import json
import shutil
import sys

import pytest

import actbench
from actbench import open_dataset
from actbench._utils import files
from actbench._utils.records import digest
from actbench.datasets.official import read_hmdb_lists
from actbench.errors import InputError
from actbench.readers.files import FileIndex
from actbench.workspace import Workspace
from tests.archives import as_rar, as_tar, as_zip, needs_unrar
from tests.helpers import (
    Log,
    class_folders,
    contents,
    prepare_from,
    run_python,
    shifting,
    write_video,
)

CLASSES = ("sit", "wave")
COMMAND = """
import pathlib, sys
from actbench._utils import files
files._PACKAGE = pathlib.Path(sys.argv.pop(1))
from actbench.cli.main import main
main()
"""


@pytest.fixture
def published(tmp_path, serve, monkeypatch):
    """The mirror of a small official dataset, `toy`, whose spec replaces the shipped ones."""
    (lists := tmp_path / "lists").mkdir()
    inner = {}
    for name in CLASSES:
        stems = [f"-#{n} [a]&b_{name}_f_nm_np1_fr_med_{n}.avi" for n in range(3)]
        for k in range(3):
            text = "".join(f"{stem} {1 + (n == k)} \n" for n, stem in enumerate(stems))
            (lists / f"{name}_test_split{k + 1}.txt").write_text(text)
        films = (
            write_video(tmp_path / "a.avi", shifting(3, seed=9 * len(name) + n)) for n in range(3)
        )
        inner[f"{name}.rar"] = as_rar(
            {f"{name}/{stem}": film.read_bytes() for stem, film in zip(stems, films, strict=True)}
        )
    mirror = serve({"lists.zip": as_zip(contents(lists)), "videos.rar": as_rar(inner)})
    read = read_hmdb_lists(FileIndex([lists]))
    spec = 'title = "Toy"\nlayout = "hmdb"\nclasses = 2\nvideos = 6\n'
    spec += f'digest = "{digest([read.classes, sorted(read.groups)])}"\n'
    for split in read.splits:
        spec += f'[[splits]]\ntrain = 4\ntest = 2\ndigest = "{split.digest}"\n'
    for name, data in mirror.files.items():
        spec += (
            f'[[downloads.{name[:-4]}]]\nname = "{name}"\nmirrors = {json.dumps([mirror.url])}\n'
        )
        spec += f'checksum = "sha256:{hashlib.sha256(data).hexdigest()}"\nmax_bytes = {len(data)}\n'
    mirror.spec = tmp_path / "package" / "data" / "splits" / "toy.toml"
    mirror.spec.parent.mkdir(parents=True)
    mirror.spec.write_text(spec)
    monkeypatch.setattr(files, "_PACKAGE", tmp_path / "package")
    return mirror


@pytest.mark.slow
@needs_unrar
def test_the_command_works_from_nothing(tmp_path, published, serve):
    own = serve({"videos.rar": published.files["videos.rar"]}, [404, "drop"])
    result = run_python(COMMAND, tmp_path / "package", "prepare", "toy", ACTBENCH_MIRROR=own.url)
    assert "6 videos, 18 frames" in result.stdout, result.stderr
    assert published.requests == [("lists.zip", 0)]
    assert open_dataset().videos["wave/-#1 [a]&b_wave_f_nm_np1_fr_med_1"].group == "-#1 [a]&b"


@pytest.mark.slow
@needs_unrar
def test_a_moved_download_is_mended_from_its_archive_or_else_the_mirror(
    tmp_path, workspace, published
):
    first = prepare_from(workspace, name="toy")
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    for requests in (2, 3):
        videos = prepare_from(moved, name="toy").videos
        videos[0].path.unlink()
        videos[4].path.write_bytes(b"spoiled")
        untouched = videos[1].path.stat().st_mtime_ns
        mended = prepare_from(moved, name="toy", log=(log := Log()))
        assert (mended.digest, len(published.requests)) == (first.digest, requests)
        assert videos[1].path.stat().st_mtime_ns == untouched
        assert "Computing" not in log.text
        assert actbench.verify(home=moved.root).passed
        shutil.rmtree(moved.downloads)


def test_a_missing_unpacker_is_found_before_any_download(workspace, published, monkeypatch):
    monkeypatch.setitem(sys.modules, "unrar.cffi.unrarlib", None)
    with pytest.raises(InputError, match=r"unpack videos\.rar.*unrar2-cffi"):
        prepare_from(workspace, name="toy")
    assert not published.requests


@needs_unrar
def test_a_lack_of_disk_is_found_before_any_download(workspace, published):
    published.spec.write_text(published.spec.read_text().rstrip() + "0" * 12)
    with pytest.raises(InputError, match=r"needs up to .* free"):
        prepare_from(workspace, name="toy")
    assert not published.requests


def test_a_mirror_must_be_a_web_address(workspace, published):
    with pytest.raises(InputError, match="local files with `source`"):
        prepare_from(workspace, name="toy", mirrors=["/data"])


@pytest.mark.parametrize("given", [["."], ["lists.zip", "videos.rar"]])
@needs_unrar
def test_local_archives_are_only_read_and_may_then_go(tmp_path, workspace, published, given):
    (folder := tmp_path / "mine").mkdir()
    for name, data in published.files.items():
        (folder / name).write_bytes(data)
    before = contents(folder)
    manifest = prepare_from(workspace, *(folder / name for name in given), name="toy")
    assert (len(manifest.videos), contents(folder), published.requests) == (6, before, [])
    for name in published.files:
        (folder / name).unlink()
    assert prepare_from(workspace, name="toy") == manifest
    manifest.videos[0].path.unlink()
    with pytest.raises(InputError, match=r"videos\.rar, which has gone"):
        prepare_from(workspace, name="toy")


@pytest.mark.slow
def test_own_videos_in_an_archive_that_later_grows(tmp_path, workspace):
    for each in (3, 4):
        class_folders(tmp_path / "videos" / "top", each=each)
        (tmp_path / "mine.tgz").write_bytes(as_tar(contents(tmp_path / "videos"), "gz"))
        manifest = prepare_from(workspace, tmp_path / "mine.tgz", log=(log := Log()))
    assert (manifest.classes, len(manifest.videos)) == (("down", "right"), 8)
    assert ("flow, signature", 2) in log.events

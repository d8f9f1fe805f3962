import hashlib
import random
import shutil
import tarfile
from functools import partial

import pytest

from actbench._utils.progress import Reporter
from actbench.datasets.download import archives
from actbench.errors import InputError
from tests.archives import as_rar, as_tar, as_zip, needs_unrar
from tests.helpers import contents, run_python

PACKERS = {
    "zip": as_zip,
    "rar": as_rar,
    "tar": as_tar,
    **{f"tar.{kind}": partial(as_tar, compression=kind) for kind in ("gz", "bz2", "xz")},
}
FILES = {"a/-[x] #1 & (y)!.avi": random.Random(0).randbytes(50_000), "a/b/empty": b"", "c": b"c"}
KINDS = [pytest.param(kind, marks=[needs_unrar] * (kind == "rar")) for kind in PACKERS]


@pytest.fixture(params=KINDS)
def pack(request):
    return PACKERS[request.param]


def unpacked(folder, data, **options):
    (folder / "archive").write_bytes(data)
    hashes = archives.unpack(folder / "archive", folder / "out", Reporter(), **options)
    files = {path.as_posix(): data for path, data in contents(folder / "out").items()}
    assert hashes == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return files


def test_files_come_out_and_hidden_ones_do_not(tmp_path, pack):
    hidden = {"__MACOSX/a/x.avi": b"1", "a/._x.rar": b"2", ".AppleDouble/x.avi": b"3"}
    assert unpacked(tmp_path, pack(hidden | FILES)) == FILES


@needs_unrar
@pytest.mark.parametrize("name", ["rar3-solid", "rar5-solid", "rar3-subdirs", "seektest"])
def test_real_rars_alone_and_inside_another(tmp_path, data, name):
    from unrar.cffi import rarfile

    path = data / "rar" / f"{name}.rar"
    reference = rarfile.RarFile(path)
    wanted = {
        each.filename: reference.read(each) for each in reference.infolist() if not each.is_dir()
    }
    assert len(wanted) > 1
    assert unpacked(tmp_path, path.read_bytes()) == wanted
    shutil.rmtree(tmp_path / "out")
    last = f"inner/{list(wanted)[-1]}"
    found = unpacked(tmp_path, as_rar({"inner.rar": path.read_bytes()}), wanted=last.__eq__)
    assert found == {last: list(wanted.values())[-1]}


@pytest.mark.parametrize("name", ["../up", "a/../../up", "..\\up", "{tmp}/up", "C:/up"])
def test_nothing_lands_outside(tmp_path, pack, name):
    if pack is as_rar and name.startswith("C:"):
        name = "/" + name
    with pytest.raises(InputError, match="outside the target"):
        unpacked(tmp_path, pack({"fine": b"1", name.format(tmp=tmp_path): b"2"}))
    assert [path.name for path in contents(tmp_path)] == ["archive"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_are_refused(tmp_path, kind):
    info = tarfile.TarInfo("link")
    info.type, info.linkname = kind, str(tmp_path)
    with pytest.raises(InputError, match="is a link"):
        unpacked(tmp_path, info.tobuf() + as_tar({"link/up": b"1"}))


def test_a_cut_archive_is_refused(tmp_path, pack):
    with pytest.raises(InputError, match=r"cut short|nor a zip"):
        unpacked(tmp_path, pack(FILES)[:30_000])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.values != ("tar",)])
def test_a_flipped_bit_is_refused(tmp_path, kind):
    data = bytearray(PACKERS[kind](FILES))
    data[30_000] ^= 1
    with pytest.raises(InputError, match=r"damaged|nor a zip"):
        unpacked(tmp_path, bytes(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (as_tar({"a": b"1", "b": b"2"})[:1024], "cut short"),
        pytest.param(
            as_rar({"a": b"1", "second": b"2"}).replace(b"second", b"sec0nd"),
            "damaged",
            marks=needs_unrar,
        ),
        pytest.param(as_rar(FILES, flags=0x04), "password", marks=needs_unrar),
        pytest.param(as_rar(FILES, flags=0x02), "volumes", marks=needs_unrar),
        (as_tar({"a": b"1", "./a": b"2"}), "twice"),
        (as_zip({"1.zip": as_zip({"2.zip": as_zip({"3.zip": as_zip(FILES)})})}), "levels down"),
        pytest.param(
            as_rar({"wave.rar": b"<html>"}),
            "in wave.rar, it is neither a folder nor a zip",
            marks=needs_unrar,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_unpacked_says_why(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        unpacked(tmp_path, data)


@pytest.mark.parametrize(("size", "cause"), [(5 * 10**12, "limit of 4.0 TB"), (10**12, "free")])
def test_size_is_refused_from_the_header(tmp_path, size, cause):
    if size < min(shutil.disk_usage(tmp_path).free, archives.MAX_UNPACKED_BYTES):
        pytest.skip("This disk has the room.")
    info = tarfile.TarInfo("huge")
    info.size = size
    with pytest.raises(InputError, match=cause):
        unpacked(tmp_path, info.tobuf() + bytes(2048))
    assert not contents(tmp_path / "out")


@needs_unrar
def test_a_failed_write_crosses_the_rar_library(tmp_path):
    (tmp_path / "a.rar").write_bytes(as_rar(FILES))
    code = """
import pathlib, resource, sys
from actbench.datasets.download.archives import Reporter, unpack
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
unpack(pathlib.Path(sys.argv[1], "a.rar"), pathlib.Path(sys.argv[1], "out"), Reporter())
"""
    result = run_python(code, tmp_path)
    assert (result.returncode, result.stderr.splitlines()[-1][-14:]) == (1, "File too large")
    assert "Exception ignored" not in result.stderr

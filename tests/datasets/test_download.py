import hashlib
import itertools
import random
import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from actbench.datasets.download import mirrors as module
from actbench.datasets.download.mirrors import download
from actbench.datasets.spec import Archive, load_spec, official_names
from actbench.errors import DownloadError
from tests.helpers import Log

EIGHTH = 1 << 17
DATA = random.Random(0).randbytes(8 * EIGHTH)
FILES = {"a b.zip": DATA}


def archive(*mirrors, name="a b.zip", data=DATA, algorithm="sha256"):
    checksum = f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"
    return Archive(name, checksum, tuple(mirror.url for mirror in mirrors), len(data))


def fetched(folder, *choices, own=()):
    path = download(choices, folder, own, Log())
    assert list(folder.iterdir()) == [path]
    return path.read_bytes()


def starts(mirror):
    return [start / EIGHTH for _, start in mirror.requests]


@pytest.mark.parametrize("fault", [404, 403, 503, "page", "wrong", "endless", "drop, no range"])
def test_the_next_mirror_follows_a_bad_one(tmp_path, serve, fault):
    bad, good, spare = serve(FILES, itertools.repeat(fault)), serve(FILES), serve(FILES)
    assert fetched(tmp_path, archive(bad, good, spare)) == DATA
    assert 1 <= len(bad.requests) <= 5
    assert not spare.requests


@pytest.mark.parametrize(
    ("faults", "wanted"),
    [
        (["drop"] * 7, list(range(8))),
        (["drop", "no range"], [0, 1]),
        (["drop", 503, 429, "redirect"], [0, 1, 1, 1, 1]),
        (["stall"], [0, 1]),
    ],
)
def test_a_broken_transfer_resumes(tmp_path, serve, monkeypatch, faults, wanted):
    monkeypatch.setattr(module, "TIMEOUT_S", 2)
    mirror = serve(FILES, faults)
    assert fetched(tmp_path, archive(mirror, algorithm="md5")) == DATA
    assert starts(mirror) == wanted


def test_a_web_page_does_not_cost_what_was_fetched(tmp_path, serve):
    first, second = serve(FILES, ["drop", "page"]), serve(FILES)
    assert fetched(tmp_path, archive(first, second)) == DATA
    assert starts(second) == [1]


@pytest.mark.parametrize(
    ("there", "wanted"),
    [(DATA[:EIGHTH], [1]), (bytes(EIGHTH), [1, 0]), (DATA + DATA, [16, 0])],
    ids=["cut", "wrong", "long"],
)
def test_a_partial_download_is_never_trusted(tmp_path, serve, there, wanted):
    (tmp_path / "a b.zip.part").write_bytes(there)
    assert fetched(tmp_path, archive(mirror := serve(FILES))) == DATA
    assert starts(mirror) == wanted


def test_another_file_with_the_published_name_is_kept(tmp_path, serve):
    wanted = archive(serve(FILES))
    for own in (b"my repacked copy", b"my second one"):
        (tmp_path / "a b.zip").write_bytes(own)
        assert download([wanted], tmp_path, (), Log()).read_bytes() == DATA
    assert (tmp_path / "other-1-a b.zip").read_bytes() == b"my repacked copy"
    assert (tmp_path / "other-2-a b.zip").read_bytes() == b"my second one"


def test_the_users_mirror_is_asked_first_for_every_archive(tmp_path, serve):
    usual, own = serve(FILES), serve({"other.rar": b"other"})
    choices = archive(usual), archive(usual, name="other.rar", data=b"other")
    assert fetched(tmp_path, *choices, own=[own.url + "/"]) == b"other"
    assert fetched(tmp_path, *choices, own=[own.url]) == b"other"
    assert (len(own.requests), usual.requests) == (2, [])


def test_every_failure_is_named_but_no_password(tmp_path, serve):
    gone, page, dead, log = serve({}), serve(FILES, ["page"]), serve({}), Log()
    dead.close()
    with pytest.raises(
        DownloadError, match=r"(?s)404.*web page.*connection failed.*`source`"
    ) as caught:
        download([archive(page, dead)], tmp_path, [gone.url.replace("//", "//me:secret@")], log)
    assert "secret" not in f"{caught.value}{log.text}"


def test_certificates_are_checked(tmp_path, serve, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    wanted = archive(serve(FILES, tls=context))
    with pytest.raises(DownloadError, match=r"(?s)certificate.*REQUESTS_CA_BUNDLE.*local copy"):
        fetched(tmp_path / "in", wanted)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert fetched(tmp_path / "in", wanted) == DATA


@pytest.mark.parametrize("name", official_names())
def test_shipped_addresses_are_secure_and_lists_come_first(name):
    downloads = load_spec(name).downloads
    assert list(downloads) == ["lists", "videos"]
    for each in itertools.chain(*downloads.values()):
        algorithm, _, value = each.checksum.partition(":")
        assert len(bytes.fromhex(value)) == hashlib.new(algorithm).digest_size
        assert {mirror[:8] for mirror in each.mirrors} == {"https://"}


@pytest.mark.parametrize("name", official_names())
def test_no_download_starts_at_a_host_that_is_known_to_fail(name):
    without_a_certificate_chain = "www.crcv.ucf.edu"
    gone = "serre-lab.clps.brown.edu"
    for choices in load_spec(name).downloads.values():
        hosts = [urlsplit(mirror).hostname for archive in choices for mirror in archive.mirrors]
        assert hosts[0] != without_a_certificate_chain
        assert gone not in hosts


def test_a_mirror_that_cannot_be_verified_is_passed_over(tmp_path, serve):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    unverified = serve(FILES, tls=context)
    assert fetched(tmp_path, archive(unverified, serve(FILES))) == DATA
    assert not unverified.requests

"""ZIP and tar archives: sound ones, damaged ones and ones past the limits."""

import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.errors import InputError
from handful.sources import SourceOptions, find_examples, scratch
from tests.sources.packing import PNG, tarred, write, zipped

FILES = {"cat/1.png": PNG + b"1", "dög/2.png": PNG + b"2"}


def under(start):
    return {start + name: content for name, content in FILES.items()}


def read(folder, name, content, **arguments):
    return find_examples(write(folder, {name: content}) / name, **arguments)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder that archives are unpacked in."""
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


ARCHIVES = {
    "plain.zip": zipped(FILES),
    "mac.ZIP": zipped(under("photos/") | {"__MACOSX/photos/cat/._1.png": b"x", "README.txt": b"Pets"}),
    "windows.zip": zipped({name.replace("/", "\\"): content for name, content in under("a/b/").items()}),
    "unmarked.zip": zipped({"cat/1.png": PNG + b"1", "dOOg/2.png": PNG + b"2"}).replace(b"dOOg", "dög".encode()),
    "old.zip": zipped({"cat/1.png": PNG + b"1", "dOg/2.png": PNG + b"2"}).replace(b"dOg", "dög".encode("cp437")),
    "splits.zip": zipped(under("pets/train/") | {"pets/valid/cat/3.png": PNG}),
    "plain.tar": tarred(under("./"), format=tarfile.GNU_FORMAT),
    "long.tgz": tarred(under("x" * 120 + "/"), "w:gz"),
    "a.tar.bz2": tarred(FILES, "w:bz2"),
    "a.tar.xz": tarred(under("/home/me/"), "w:xz", preset=0),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_gives_its_folders_examples(tmp_path, name):
    found = read(tmp_path, name, ARCHIVES[name], split="train")
    assert (found.names, found.labels) == (list(FILES), ["cat", "dög"])
    assert [path.read_bytes() for path in found.paths] == list(FILES.values())
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_place_inside_an_archive(tmp_path):
    with pytest.raises(InputError, match=r"probably meant .*splits\.zip.pets.train"):
        read(tmp_path, "splits.zip", ARCHIVES["splits.zip"])
    assert find_examples(tmp_path / "splits.zip/pets/valid").names == ["cat/3.png"]


def test_the_encoding_of_names(tmp_path):
    content = zipped({"XXX/1.png": PNG}).replace(b"XXX", "кот".encode("cp866"))
    assert "--encoding" in read(tmp_path, "a.zip", content).notes[0]
    assert read(tmp_path, "a.zip", content, options=SourceOptions(encoding="cp866")).labels == ["кот"]


def test_the_table_at_the_top_names_the_classes(tmp_path):
    table = "path,label,confirmed,labelled_by\ncat/1.png, a/b ,true,model\n"
    found = read(tmp_path, "a.zip", zipped({"cat/1.png": PNG, "metadata.csv": table}))
    assert (found.labels, found.confirmed, found.labelled_by) == ([" a/b "], [True], ["model"])


def test_a_table_in_an_archive_names_no_file_outside_it(tmp_path, temporary):
    write(tmp_path, ["private.png"])
    table = f"path,label\ncat/1.png,a\n{tmp_path / 'private.png'},a\n../../private.png,a\n"
    found = read(tmp_path, "a.zip", zipped(FILES | {"metadata.csv": table}))
    assert [path.exists() for path in found.paths] == [True, False, False]


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "a/.. /out.png"])
def test_nothing_is_written_outside(tmp_path, temporary, pack, name):
    with pytest.raises(InputError, match="outside the archive's folder"):
        read(tmp_path, "a.zip", pack(FILES | {name: PNG}))
    assert list(temporary.iterdir()) == []


def test_links_are_left_out(tmp_path):
    link = tarfile.TarInfo("cat/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    found = read(tmp_path, "a.tar", tarred({link: b""} | FILES | {"cat/link/3.png": PNG}))
    assert "'cat/link'" in found.notes[0]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.tar"]


@pytest.mark.parametrize("pack", [zipped, lambda files: tarred(files, "w:gz")], ids=["zip", "tar"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_FILES", 2, "over 2 files"), ("MAX_BYTES", 10**5, "over 0 GB"), ("FREE_BYTES", 0, "50 times its size")],
)
def test_limits_are_checked_before_anything_is_written(tmp_path, monkeypatch, pack, limit, value, message):
    monkeypatch.setattr(scratch, limit, value)
    monkeypatch.setattr("handful.sources.archives._write", lambda *_: pytest.fail("a file was written"))
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.zip", pack(FILES | {"cat/3.png": bytes(10**6)}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARCHIVES["plain.zip"][:-30], "cut off"),
        (ARCHIVES["plain.tar"][:1024], "cut off"),
        (ARCHIVES["long.tgz"][:-40], "cut off"),
        (b"7z\xbc\xaf\x27\x1c", "neither a ZIP nor a tar"),
        (zipped(FILES, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped(FILES | {"./cat/1.png": PNG}), "twice"),
        (zipped({"a/" * 60 + "1.png": PNG}), "50 deep"),
        (zipped({"1.png": PNG}), r"images in .*a\.zip are in no class folder"),
    ],
    ids=range(8),
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.zip", content)


def test_the_files_go_when_the_process_ends(tmp_path):
    write(tmp_path, {"a.zip": ARCHIVES["plain.zip"]})
    code = "import sys; from handful.sources import find_examples; print(find_examples(sys.argv[1]).root)"
    root = Path(subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.zip"], text=True).strip())
    assert root.name.startswith("handful-")
    assert not root.exists()


@given(st.sampled_from(sorted(ARCHIVES)), st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_damage_gives_files_or_our_error(name, place, junk):
    content = ARCHIVES[name]
    at = int(len(content) * place)
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        found = read(Path(folder), name, content[:at] + junk + content[at + len(junk) :], split="train")
        assert all(path.is_file() and path.is_relative_to(found.root) for path in found.paths)

"""Folders of class folders, and the search for images to classify."""

import io
import os
import sys
from pathlib import Path

import pytest
from PIL import Image

from handful.errors import InputError
from handful.sources import find_examples, find_images, source

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs links, and any bytes in a name")


def make(root, *names):
    stream = io.BytesIO()
    Image.new("L", (1, 1)).save(stream, "PNG")
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"text" if name.endswith(".txt") or "corrupt" in name else stream.getvalue())
    return root


def test_examples_are_sorted_and_relative(tmp_path, monkeypatch):
    names = [
        "Dog/1.png",
        "cat/10.JPG",
        "cat/2.png",
        "cat/corrupt.jpeg",
        "cat/day/a/1.png",
        "cat/no suffix",
        "cat/x.dat",
    ]
    make(tmp_path / "pets", *reversed(names))
    monkeypatch.chdir(tmp_path)
    found = find_examples("pets")
    assert (found.root, found.names, found.notes) == (Path("pets"), names, [])
    assert found.paths == [Path("pets", name) for name in names]
    assert found.labels == ["Dog"] + ["cat"] * 6


def test_hidden_files_are_ignored_silently(tmp_path):
    hidden = [".git/1.png", "__MACOSX/a/1.png", "a/._1.png", "a/Thumbs.db", "a/.cache/1.png", "handful-decisions.json"]
    found = find_examples(make(tmp_path / ".root", "a/1.png", *hidden))
    assert (found.names, found.notes) == (["a/1.png"], [])
    assert list(find_images([found.root])) == found.paths


def test_what_is_left_out_is_named(tmp_path):
    (make(tmp_path, "a/1.png", "a/notes.txt", "loose.png") / "b").mkdir()
    assert find_examples(tmp_path).notes == [
        "Left out files that are not images in a supported format: 'a/notes.txt'.",
        "Left out class folders that hold no images: 'b'.",
        "Left out files that are in no class folder: 'loose.png'.",
    ]


@needs_linux
def test_any_name_survives(tmp_path):
    labels = sorted(["NA", "007", "=x", '"it\'s"', " a ", "a\\b", "a\nb", "猫", os.fsdecode(b"caf\xe9"), "x.png"])
    found = find_examples(make(tmp_path, *(f"{label}/{label}.png" for label in labels)))
    assert found.labels == labels
    assert all(path.is_file() for path in found.paths)


@needs_linux
def test_links_are_followed_but_never_back_up(tmp_path):
    root = make(tmp_path, "root/a/1.png", "root/c/4.png", "other/2.png", "private/3.png") / "root"
    links = {"b": "../other", "a/self": ".", "a/up": "..", "a/top": "../..", "a/gone.png": "nowhere"}
    for link, target in (links | {"b/back": "../root", "loop": "."}).items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "a" / "pipe")
    assert find_examples(root).names == ["a/1.png", "a/gone.png", "b/2.png", "c/4.png"]
    assert list(find_images([root])) == find_examples(root).paths


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    make(tmp_path, "a/1.png", "b/2.png")
    iterdir = Path.iterdir

    def guarded(folder):
        if folder.name == "b":
            raise PermissionError
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", guarded)
    assert find_examples(tmp_path).notes == ["Left out folders that cannot be opened: 'b'."]
    assert list(find_images([tmp_path])) == [tmp_path / "a/1.png", tmp_path / "b"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["test/a/1.png", "Train/a/1.png"], "probably meant .*Train"),
        (["train/a/1.png", "test/1.png", "extra/1.png"], "probably meant .*train"),
        (["train/1.png", "val/1.png"], "probably meant .*train"),
        (["train/a/1.png", "annotations/notes.txt"], "probably meant .*train"),
        (["train/a/1.png"], "probably meant .*train"),
        (["1.png", "2.png"], "one folder for each class"),
        (["1.png", "labels.csv"], "labels.csv lists the examples"),
        (["a/notes.txt"], "has no images.*a/notes.txt"),
        ([], "has no images"),
    ],
)
def test_other_layouts_get_advice(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        find_examples(make(tmp_path, *names))


def test_trains_can_be_a_class(tmp_path):
    assert find_examples(make(tmp_path, "bus/1.png", "train/steam/1.png")).labels == ["bus", "train"]


def test_one_folder_too_high(tmp_path):
    found = find_examples(make(tmp_path, "pets/cat/1.png", "pets/dog/1.png"))
    assert found.labels == ["cat", "dog"]
    assert str(tmp_path / "pets") in found.notes[0]


@pytest.mark.parametrize(("name", "message"), [("nothing", "no such folder or table"), ("1.png", "one image")])
def test_wrong_source(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        find_examples(make(tmp_path, "1.png") / name)


def test_limits_hold_for_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_EXAMPLES", 2)
    assert len(find_examples(make(tmp_path, "a/1.png", "a/2.png")).paths) == 2
    with pytest.raises(InputError, match="over 2 examples"):
        find_examples(make(tmp_path, "a/3.png"))
    assert len(find_examples(tmp_path, limited=False).paths) == 3


def test_find_images_is_lazy_and_keeps_the_order_given(tmp_path):
    make(tmp_path, "a/2.png", "a/1/1.png", "a/notes.txt")
    given = iter([str(tmp_path / "missing"), tmp_path / "a", tmp_path / ".notes.txt", "unread"])
    found = find_images(given)
    names = ["missing", "a/1/1.png", "a/2.png", ".notes.txt"]
    assert [next(found) for _ in names] == [tmp_path / name for name in names]
    assert list(given) == ["unread"]
    assert list(find_images("missing.png")) == [Path("missing.png")]

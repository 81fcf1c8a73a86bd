"""Folders within class folders, and images that only accompany others."""

import shutil

import numpy as np
import pytest
from PIL import Image

from handful.errors import InputError
from handful.sources import SourceOptions, find_examples
from tests.sources.packing import write


def classes_of(root, folders, known=(), purpose="train", **options):
    write(root, [f"{folder}/{number}.png" for folder in folders.split() for number in (1, 2)])
    found = find_examples(root, options=SourceOptions(**options), split=purpose, known_classes=known)
    return " ".join(sorted(set(found.labels)))


HEADINGS = "garments/dress garments/pants accessories/shoes accessories/hat"


@pytest.mark.parametrize(
    "folders",
    [
        HEADINGS,
        "amazon/bike amazon/mug webcam/bike webcam/mug",
        "birds/001.Albatross birds/002.Auklet fish/001.Carp misc",
        "fruit/apple/golden fruit/melon/galia packages/milk/oat",
        "digits/0 digits/1",
        "electronics/camera electronics/phone kitchen/plate",
        "left/hand left/foot right/hand right/foot",
    ],
)
def test_a_true_doubt_about_the_level_is_an_error(tmp_path, folders):
    with pytest.raises(InputError, match=r"--class-level 1 for .* --class-level 2 for"):
        classes_of(tmp_path, folders)


@pytest.mark.parametrize(
    ("level", "classes"),
    [
        ("1", "accessories garments"),
        ("2", "dress hat pants shoes"),
        ("last", "dress hat pants shoes"),
        ("all", "accessories/hat accessories/shoes garments/dress garments/pants"),
    ],
)
def test_the_option_settles_the_level(tmp_path, level, classes):
    assert classes_of(tmp_path, HEADINGS, class_level=level) == classes


def test_known_classes_settle_the_level(tmp_path):
    assert classes_of(tmp_path, HEADINGS, known=["hat"]) == "dress hat pants shoes"
    assert classes_of(tmp_path, HEADINGS, known=["garments"]) == "accessories garments"
    assert classes_of(tmp_path / "one", "good/alpha good/beta", known=["good"]) == "good"


@pytest.mark.parametrize(
    "folders",
    [
        "cat/monday cat/tuesday dog/monday dog/friday",
        "cat/2024-05-01 cat/2024-05-02 dog/2023-01-01_park dog/2023-01-02_home",
        "cat/animal_1 cat/animal_2 dog/animal_3 dog/animal_4",
        "cat/front cat/back dog/front dog/back",
        "cat/images dog/images",
        "cat/DCIM/100CANON cat/DCIM/101CANON dog/100MEDIA dog/101EK113",
        "cat/part_1 cat/part_2 dog/New_folder dog/New_folder_2",
        "cat dog/beagle dog/collie",
        "site1/cat site1/dog site2/cat site2/dog",
        "cam_a/cat cam_a/dog cam_b/cat",
        "data/pets/cat data/pets/dog",
        "pets/train/cat pets/train/dog pets/test/fox",
    ],
)
def test_the_names_show_the_level(tmp_path, folders):
    assert classes_of(tmp_path, folders) == "cat dog"


def test_numbers_are_classes_only_below_folders_that_cannot_be(tmp_path):
    assert classes_of(tmp_path / "a", "patient7/0 patient7/1 patient8/0") == "0 1"
    assert classes_of(tmp_path / "b", "A/0 A/1 B/0 B/1") == "A B"


def test_splits_inside_the_class_folders(tmp_path):
    write(tmp_path, ["cat/train/1.png", "cat/test/2.png", "dog/train/3.png", "dog/test/4.png"])
    assert find_examples(tmp_path, split="train").names == ["cat/train/1.png", "dog/train/3.png"]
    assert find_examples(tmp_path, split="test").names == ["cat/test/2.png", "dog/test/4.png"]


def test_the_option_chooses_among_split_folders(tmp_path):
    folders = "train/cat val/dog test/fox"
    assert [classes_of(tmp_path, folders, split=split) for split in ("val", "all")] == ["dog", "cat dog fox"]


@pytest.mark.parametrize("names", [["images/1.png"], ["trip/1.png", "2.png", "3.png", "4.png"]])
def test_one_folder_among_loose_images_is_no_class(tmp_path, names):
    found = find_examples(write(tmp_path, names), allow_unlabelled=True)
    assert (found.paths, len(found.unlabelled)) == ([], len(names))
    with pytest.raises(InputError, match="--class-level 1"):
        find_examples(tmp_path)
    assert find_examples(tmp_path, options=SourceOptions(class_level="1")).names == names[:1]


def save(file, pixels):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)


def photo(side=32):
    return np.random.default_rng(side).integers(0, 256, (side, side, 3), np.uint8)


def mask(value=255, dtype=np.uint8):
    return np.pad(np.full((8, 8), value, dtype), (8, 16))


def with_photos(root, beside=None, pixels=None, name="{label}/p{n}.jpg"):
    """Two classes of three photos, each with another image whose name follows the pattern `beside`."""
    for label in ("crack", "good"):
        for n in range(3):
            save(root / name.format(label=label, n=n), photo())
            if beside:
                save(root / beside.format(label=label, n=n), pixels)
    return find_examples(root)


@pytest.mark.parametrize(
    ("beside", "pixels"),
    [
        ("{label}/p{n}_label.bmp", mask()),
        ("{label}/p{n}_mask.jpg", mask()),
        ("{label}/p{n}-GT.png", mask(0)),
        ("{label}/mask_p{n}.png", mask(1)),
        ("{label}/p{n}_mask_2.png", mask(3, np.uint16)),
        ("{label}/p{n}.png", mask()),
        ("{label}/p{n}.jpg.png", mask()),
        ("{label}/p{n}_lesion.png", mask()),
        ("{label}/masks/p{n}.png", mask()),
        ("masks/{label}/p{n}.png", mask()),
        ("ground_truth/{label}/{n}/000.png", mask()),
        ("{label}/p{n}_thumb.jpg", photo(8)),
        ("{label}/thumbnails/p{n}.jpg", photo(8)),
        ("{label}/p{n}_depth.png", photo()[..., 0].astype(np.uint16) * 9),
        ("{label}/p{n}_overlay.jpg", photo()),
    ],
)
def test_companions_are_named_and_left_out(tmp_path, beside, pixels):
    found = with_photos(tmp_path, beside, pixels)
    assert found.names == [f"{label}/p{n}.jpg" for label in ("crack", "good") for n in range(3)]
    assert {name for name, _ in found.left_out} == {beside.format(label=c, n=n) for c in found.labels for n in range(3)}
    assert "of other images" in found.notes[0]


@pytest.mark.parametrize(
    "beside", ["{label}/p{n}_label.jpg", "{label}/p{n}.png", "mask/{label}{n}.png", "mask/p{n}.png"]
)
def test_photos_that_are_only_named_like_masks_are_examples(tmp_path, beside):
    assert not with_photos(tmp_path, beside, photo(40)).left_out


def test_drawings_are_no_masks_of_each_other(tmp_path):
    for name in ("a/1.png", "a/1.bmp", "a/1_again.png", "label/1.png"):
        save(tmp_path / name, mask())
    assert len(find_examples(tmp_path).paths) == 4


def test_real_masks_beside_real_photos(tmp_path, image_set):
    photos = [file for kind in ("blowhole", "crack") for file in sorted((image_set("tiles") / kind).iterdir())[:4]]
    for file in photos:
        (tmp_path / file.parent.name / "Imgs").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / file.parent.name / "Imgs")
        shutil.copy(
            image_set("tile_masks") / file.parent.name / f"{file.stem}.png", tmp_path / file.parent.name / "Imgs"
        )
    assert [path.name for path in find_examples(tmp_path).paths] == [file.name for file in photos]


def test_the_layout_of_mvtec(image_set):
    assert set(find_examples(image_set("bottle"), split="train").labels) == {"good"}
    found = find_examples(image_set("bottle"), split="test")
    assert (len(found.paths), len(set(found.labels)), len(found.left_out)) == (83, 4, 0)

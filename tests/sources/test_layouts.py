"""Folders that hold splits, a table of labels or loose images."""

import pytest

from handful.errors import InputError
from handful.sources import find_examples, find_images
from tests.sources.packing import write


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set", "test_set"),
        ("Training Data", "Validation Data"),
        ("trainset", "valset"),
        ("cars_train", "cars_test"),
        ("train2017", "val2017"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_splits(tmp_path, train, test):
    write(tmp_path, [f"{train}/a/1.png", f"{train}/b/2.png", f"{test}/a/3.png", f"{test}/b/4.png"])
    found = find_examples(tmp_path, split="train")
    assert (found.names, found.root) == (["a/1.png", "b/2.png"], tmp_path / train)
    assert f"and not {test.split('/')[0]!r}" in found.notes[0]
    assert find_examples(tmp_path, split="test").names == ["a/3.png", "b/4.png"]
    with pytest.raises(InputError, match=f"probably meant .*{train.split('/')[0]}"):
        find_examples(tmp_path)


@pytest.mark.parametrize("classes", [["test_tube", "train_station"], ["test1", "test2"], ["invalid", "valid"]])
def test_classes_that_sound_like_splits(tmp_path, classes):
    assert find_examples(write(tmp_path, [f"{name}/1.png" for name in classes]), split="train").labels == classes


def test_an_unlabelled_test_split_is_passed_over(tmp_path):
    write(tmp_path, ["train/a/1.png", "val/a/2.png", "test/3.png"])
    assert find_examples(tmp_path, split="test").names == ["a/2.png"]


TABLE = "file_name,label\n1.png,a\n2.png,b\n"


@pytest.mark.parametrize(
    ("folder", "others"),
    [
        ("train", {"train/metadata.csv": TABLE, "README.md": "A data set"}),
        ("data/train", {"data/train/metadata.csv": TABLE, "data/test/metadata.csv": TABLE, "data/test/1.png": "x"}),
        ("train", {"train/_classes.csv": "filename,a,b\n1.png,1,0\n2.png,0,1\n", "valid/3.png": "x"}),
        (".", {"metadata.jsonl": '{"file_name": "1.png", "label": "a"}\n{"file_name": "2.png", "label": "b"}'}),
        ("train", {"train.csv": TABLE, "test.csv": "id\n1\n", "sample_submission.csv": TABLE, "test/1.png": "x"}),
        ("images", {"annotations/export.csv": TABLE, "classes.txt": "a\nb\n"}),
        ("img", {"train_list.txt": "img/1.png a\nimg/2.png b\n", "val_list.txt": "img/1.png b\n"}),
        ("survey", {"my labels.csv": TABLE}),
    ],
)
def test_a_folder_with_its_table(tmp_path, folder, others):
    write(write(tmp_path, [f"{folder}/1.png", f"{folder}/2.png"]), others)
    found = find_examples(tmp_path, split="train")
    assert found.labels == ["a", "b"]
    assert [path.resolve() for path in found.paths] == [tmp_path / folder / name for name in ("1.png", "2.png")]
    assert any("from the table" in note for note in found.notes)


def test_two_tables_are_a_doubt(tmp_path):
    write(write(tmp_path, ["1.png", "2.png"]), {"monday.csv": TABLE, "friday.csv": TABLE})
    with pytest.raises(InputError, match=r"holds the tables 'friday.csv', 'monday.csv'. Give one"):
        find_examples(tmp_path)


def test_a_faulty_training_table_is_not_replaced_by_another(tmp_path):
    write(write(tmp_path, ["1.png", "2.png"]), {"train.csv": TABLE + "3.png\n", "val.csv": TABLE})
    with pytest.raises(InputError, match="row 4 has no label"):
        find_examples(tmp_path, split="train")


def test_metadata_gives_class_folders_their_exact_names(tmp_path):
    write(tmp_path, ["a_b/1.png", "c/2.png", "c/new.png"])
    write(tmp_path, {"metadata.csv": "path,label\na_b/1.png,a/b\nc/2.png,c\n"})
    found = find_examples(tmp_path)
    assert found.labels == ["a/b", "c"]
    assert found.notes[-1] == "Left out images that the table does not list: 'c/new.png'."


@pytest.mark.parametrize(
    "table",
    [
        {"labels.csv": "path,label\na/1.png,x\nb/2.png,y\n"},
        {"metadata.csv": "file_name,label\na/1.png,0\nb/2.png,1\n"},
        {"metadata.csv": "file_name,text\na/1.png,A photo\nb/2.png,A photo\n"},
        {"metadata.csv": "file_name,site\na/1.png,north\nb/2.png,north\n"},
        {"metadata.csv": "file_name,label\nb/2.png,b\na/1.png,a\n"},
    ],
)
def test_class_folders_hold_against_a_table_that_adds_nothing(tmp_path, table):
    found = find_examples(write(write(tmp_path, ["a/1.png", "b/2.png"]), table))
    assert (found.names, found.labels) == (["a/1.png", "b/2.png"], ["a", "b"])
    assert next(iter(table)) in " ".join(found.notes)


def test_loose_images(tmp_path):
    write(write(tmp_path, ["1.png", "2.png"]), {"notes.txt": "Monday"})
    loose = find_examples(tmp_path, allow_unlabelled=True)
    assert (loose.paths, loose.unlabelled) == ([], [tmp_path / "1.png", tmp_path / "2.png"])
    assert loose.origin == tmp_path
    found = find_examples(write(tmp_path, ["a/3.png"]))
    assert (found.names, found.unlabelled) == (["a/3.png"], loose.unlabelled)


def test_two_spellings_of_a_folder_are_one_class(tmp_path):
    found = find_examples(write(tmp_path, ["cafe\u0301/1.png", "caf\u00e9/2.png"]))
    assert (found.labels, found.notes) == (["caf\u00e9"] * 2, [])
    assert all(path.exists() for path in found.paths)


@pytest.mark.parametrize("name", ["b", "b.2024"])
def test_a_folder_that_is_renamed_during_the_search_is_reported(tmp_path, name):
    images = find_images([write(tmp_path, ["a/1.png", f"{name}/2.png", "c/3.png"])])
    next(images)
    (tmp_path / name).rename(tmp_path / "renamed")
    assert list(images) == [tmp_path / name, tmp_path / "c/3.png"]


def test_the_files_of_a_folder_that_is_renamed_while_it_is_read_are_reported(tmp_path):
    images = find_images([write(tmp_path, ["a/1.png", "a/2.png", "a/3"])])
    next(images)
    (tmp_path / "a").rename(tmp_path / "renamed")
    assert list(images) == [tmp_path / "a/2.png", tmp_path / "a/3"]

"""Small files in the real layouts."""

import hashlib
import json
import os
import pickle
import shutil
import tarfile
import tempfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from tfrecord import TFRecordWriter

from handful.errors import InputError, ModelFileError
from handful.research.data import DATASETS, Dataset, catalogue, open_dataset, prepare_dataset
from handful.research.data.catalogue import Download
from handful.research.data.pickles import load_arrays

SPLITS = ("train", "val", "test")
CIFAR_IDS = {"apple": 0, "aquarium_fish": 1, "baby": 2, "beaver": 4, "bed": 5, "beetle": 7}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "cache"))


def sample(name):
    """(split, class, pixels) for three images of the first two classes of each split."""
    random, classes = np.random.default_rng(0), DATASETS.get(name).classes
    chosen = [(split, label) for split in SPLITS for label in classes[split][:2] for _ in range(3)]
    return [(split, label, random.integers(0, 256, (32, 32, 3), np.uint8)) for split, label in chosen]


def of_split(items, wanted):
    labels, images = zip(*[(label, pixels) for split, label, pixels in items if split == wanted], strict=True)
    return list(labels), np.stack(images)


def png(pixels):
    Image.fromarray(pixels).save(stream := BytesIO(), "PNG")
    return stream.getvalue()


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())


def put_pickle(file, content):
    put(file, pickle.dumps(content, 2).replace(b"numpy._core", b"numpy.core"))  # as NumPy 1 named it


def class_folders(root, items):
    for number, (_, label, pixels) in enumerate(items):
        put(root / label / f"{number}.png", png(pixels))


def split_folders(root, items):
    for number, (split, label, pixels) in enumerate(items):
        put(root / split / label / f"{number}.png", png(pixels))


def text_lists(root, items):
    class_folders(root / "data", items)
    for split in SPLITS:
        put(root / "splits" / "bertinetto" / f"{split}.txt", "\r\n".join(dict.fromkeys(of_split(items, split)[0])))


def csv_lists(root, items):
    for split in SPLITS:
        rows = ["\ufefffilename,label"]
        for number, (label, pixels) in enumerate(zip(*of_split(items, split), strict=True)):
            put(root / "images" / f"{split}{number}.png", png(pixels))
            rows.append(f"{split}{number}.png,{label},extra")
        put(root / "split" / f"{split}.csv", "\r\n".join(rows) + "\r\n\r\n")


def json_lists(root, items, all_names):
    class_folders(root / "pictures", items)
    names = sorted({label for _, label, _ in items})
    for split, file in zip(SPLITS, ("base", "val", "novel"), strict=True):
        chosen = [(number, label) for number, (part, label, _) in enumerate(items) if part == split]
        own = names if all_names else sorted({label for _, label in chosen})
        listed = {
            "label_names": own,
            "image_names": [str(root / "pictures" / label / f"{number}.png") for number, label in chosen],
            "image_labels": [own.index(label) + 64 * (not all_names) for _, label in chosen],
        }
        put(root / f"{file}.json", json.dumps(listed))


def cifar_python(root, items):
    for name, part in (("train", items[::2]), ("test", items[1::2])):
        planes = np.stack([np.r_[p[..., 0].ravel(), p[..., 1].ravel(), p[..., 2].ravel()] for *_, p in part])
        labels = [CIFAR_IDS[label] for _, label, _ in part]
        put_pickle(root / "cifar-100-python" / name, {b"data": planes, b"fine_labels": labels})
    put_pickle(root / "cifar-100-python" / "meta", {})


def cifar_binary(root, items):
    for name, part in (("train.bin", items[::2]), ("test.bin", items[1::2])):
        rows = [bytes([19, CIFAR_IDS[label]]) + pixels.transpose(2, 0, 1).tobytes() for _, label, pixels in part]
        put(root / name, b"".join(rows))


def mini_caches(root, items):
    for split in SPLITS:
        labels, images = of_split(items, split)
        rows = {label: [row for row, each in enumerate(labels) if each == label] for label in labels}
        put_pickle(root / f"mini-imagenet-cache-{split}.pkl", {"image_data": images, "class_dict": rows})


def mini_phases(root, items):
    for split, phase in zip(SPLITS, ("train_phase_train", "val", "test"), strict=True):
        labels, images = of_split(items, split)
        numbers = {label: 64 + number for number, label in enumerate(labels)}
        content = {"data": images, "labels": [numbers[label] for label in labels], "catname2label": numbers}
        put_pickle(root / f"miniImageNet_category_split_{phase}.pickle", content)


def numbered(root, items, form):
    for split in SPLITS:
        labels, images = of_split(items, split)
        numbers = np.unique(labels, return_inverse=True)[1]
        if form == "npz":
            put_pickle(root / f"{split}_labels.pkl", {"labels": numbers.tolist()})
            np.savez(root / f"{split}_images.npz", images=images)
        elif form == "png":
            put_pickle(root / f"{split}_labels.pkl", {"label_specific": numbers})
            put_pickle(root / f"{split}_images_png.pkl", [np.frombuffer(png(p), np.uint8)[:, None] for p in images])
        elif form == "folders":
            class_folders(root / f"{split}_images", [(0, f"C{n:04d}", p) for n, p in zip(numbers, images, strict=True)])
        else:
            put_pickle(root / f"{form}_{split}.pickle", {"data": images, "labels": numbers.tolist()})


def cub_archive(root, items, margin=0):
    root = root / "CUB_200_2011"
    class_folders(root / "images", [(*i[:2], np.pad(i[2], [(margin, 0), (2 * margin, 0), (0, 0)])) for i in items])
    put(root / "images.txt", "".join(f"{n + 1} {label}/{n}.png\n" for n, (_, label, _) in enumerate(items)))
    put(
        root / "bounding_boxes.txt",
        "".join(f"{n + 1} {2 * margin}.0 {margin}.0 32.0 32.0\n" for n in range(len(items))),
    )


def meta_dataset(root, items, graphs):
    names = list(dict.fromkeys(label for _, label, _ in items))
    graph = [{"wn_id": "root", "children_ids": ["a", "b"]}, {"children_ids": []}, {"children_ids": []}]
    key, value = ("split_subgraphs", graph) if graphs else ("classes_per_split", 2)
    spec = {key: dict.fromkeys(["TRAIN", "VALID", "TEST"], value), "class_names": dict(enumerate(names))}
    put(root / "dataset_spec.json", json.dumps(spec))
    for number, name in enumerate(names):
        writer = TFRecordWriter(str(root / f"{number}.tfrecords"))
        for pixels in [pixels for _, label, pixels in items if label == name]:
            writer.write({"image": (png(pixels), "byte"), "label": (number, "int")})
        writer.close()


def split_by_image(root, items):
    """Every class in both `train` and `val`, as for ordinary classification."""
    split_folders(root, [("train" if number % 3 else "val", *item[1:]) for number, item in enumerate(items)])


def contents(dataset):
    """(split, class) to its images' bytes."""
    found = {}
    for name in dataset.counts:
        split = dataset.split(name)
        for label, pixels in zip(split.labels, split.pixels(slice(None)), strict=True):
            found.setdefault((name, split.classes[label]), set()).add(pixels.tobytes())
    return found


def expected(items):
    return {key[:2]: {p.tobytes() for split, label, p in items if (split, label) == key[:2]} for key in items}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(("cifar_fs", write) for write in (class_folders, split_folders, text_lists, cifar_python, cifar_binary)),
        ("fc100", text_lists),
        *(("mini_imagenet", write) for write in (csv_lists, mini_caches, mini_phases)),
        ("mini_imagenet", partial(json_lists, all_names=False)),
        ("mini_imagenet", split_by_image),
        ("tiered_imagenet", split_folders),
        ("cub", cub_archive),
        ("cub", partial(json_lists, all_names=True)),
        ("cub_feat", csv_lists),
        ("cub_feat", partial(cub_archive, margin=5)),
        ("md_cub", partial(meta_dataset, graphs=False)),
    ],
)
def test_every_layout_gives_the_same_images_and_fingerprint(tmp_path, name, write):
    items = sample(name)
    write(tmp_path / "copy", items)
    dataset = prepare_dataset(name, tmp_path / "copy", size=32, partial=True)
    assert contents(dataset) == expected(items)
    assert dataset.title.endswith("(partial)")
    split_folders(tmp_path / "plain", items[::-1])
    assert prepare_dataset("plain", tmp_path / "plain", size=32).fingerprint == dataset.fingerprint


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(("tiered_imagenet", partial(numbered, form=form)) for form in ("npz", "png", "folders")),
        ("cifar_fs", partial(numbered, form="CIFAR_FS")),
        ("fc100", partial(numbered, form="FC100")),
        ("md_imagenet", partial(meta_dataset, graphs=True)),
    ],
)
def test_layouts_without_official_names_keep_their_splits_and_classes_apart(tmp_path, name, write):
    items = sample("tiered_imagenet")
    write(tmp_path / "copy", items)
    found = contents(prepare_dataset(name, tmp_path / "copy", size=32, partial=True))
    assert [(key[0], images) for key, images in found.items()] == [(k[0], v) for k, v in expected(items).items()]


def test_held_out_base_images_replace_the_training_ones(tmp_path):
    items = sample("mini_imagenet")
    mini_phases(tmp_path / "copy", items)
    stem = tmp_path / "copy" / "miniImageNet_category_split_train_phase_"
    content = load_arrays(stem.with_name(f"{stem.name}train.pickle"))
    put_pickle(stem.with_name(f"{stem.name}test.pickle"), content | {"data": content["data"] * 0})
    dataset = prepare_dataset("mini_imagenet", tmp_path / "copy", size=32, partial=True)
    held_out = dataset.split("held_out_base+novel")
    assert set(held_out.classes) == set(dataset.split("base+novel").classes)
    assert (held_out.pixels(slice(None)).max((1, 2, 3)) == 0).sum() == 6


def test_a_wrong_copy_is_refused_and_the_prepared_one_is_kept(tmp_path):
    split_folders(tmp_path / "copy", sample("cub"))
    fingerprint = prepare_dataset("cub", tmp_path / "copy", partial=True).fingerprint
    with pytest.raises(InputError, match=r"2 train classes, not 100 \(005"):
        prepare_dataset("cub", tmp_path / "copy")
    with pytest.raises(InputError, match="follows another split"):
        prepare_dataset("cub_feat", tmp_path / "copy", partial=True)
    assert open_dataset("cub").fingerprint == fingerprint
    whole = {split: dict.fromkeys(names, 600) for split, names in catalogue.FC100.classes.items()}
    assert catalogue.FC100.shortfall(whole) is None
    whole["test"]["fox"] = 500
    assert catalogue.FC100.shortfall(whole) == "500 images of fox, not 600"


def test_a_folder_is_prepared_again_when_it_changes_and_bad_files_are_named(tmp_path):
    class_folders(tmp_path / "mine", sample("cifar_fs"))
    first, notes = open_dataset(tmp_path / "mine", 32), []
    put(tmp_path / "mine" / "apple" / "0.png", b"no image")
    second = open_dataset(tmp_path / "mine", 32, note=notes.append)
    assert (len(first.split("train")), len(second.split("train"))) == (18, 17)
    assert first.fingerprint != second.fingerprint
    assert len(notes) == 1 and "0.png" in notes[0]


def test_splits_that_share_a_class_are_refused(tmp_path):
    split_folders(tmp_path / "mine", [(split, "cat", pixels) for split, _, pixels in sample("cub")])
    with pytest.raises(InputError, match="'cat' in both train and val"):
        open_dataset(tmp_path / "mine")


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    put(tmp_path / "copy" / "FC100_train.pickle", pickle.dumps({"data": Trap()}))
    with pytest.raises(InputError, match="only arrays are allowed"):
        prepare_dataset("fc100", tmp_path / "copy")
    assert not (tmp_path / "sprung").exists()


def test_cifar_is_downloaded_once_and_only_with_the_right_checksum(tmp_path, monkeypatch):
    cifar_python(tmp_path / "copy", items := sample("cifar_fs"))
    shutil.make_archive(tmp_path / "served" / "cifar", "gztar", tmp_path / "copy")
    checksum = hashlib.sha256((tmp_path / "served" / "cifar.tar.gz").read_bytes()).hexdigest()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(InputError, match="wrong checksum"):
            Download(f"{address}/cifar.tar.gz", "0" * 64).fetch()
        with pytest.raises(InputError, match="404"):
            Download(f"{address}/other.tar.gz", checksum).fetch()
        assert not list((tmp_path / "cache" / "downloads").iterdir())
        local = replace(catalogue.CIFAR_FS, download=Download(f"{address}/cifar.tar.gz", checksum))
        monkeypatch.setattr(catalogue, "CIFAR_FS", local)
        assert contents(prepare_dataset("cifar_fs", partial=True)) == expected(items)
        (tmp_path / "served" / "cifar.tar.gz").unlink()
        assert local.download.fetch().is_file()
        server.shutdown()


def test_the_first_stored_format_stays_readable_and_a_newer_one_is_refused(tmp_path):
    np.save(tmp_path / "abc.npy", np.arange(3, dtype=np.uint8).repeat(12).reshape(3, 2, 2, 3))
    counts = {"train": {"a": 2}, "test": {"b": 1}}
    description = {"format": 1, "name": "old", "title": "Old", "fingerprint": "abc", "counts": counts}
    put(tmp_path / "dataset.json", json.dumps(description))
    assert (Dataset(tmp_path).split("test").pixels(slice(None)) == 2).all()
    put(tmp_path / "dataset.json", json.dumps(description | {"format": 2}))
    with pytest.raises(ModelFileError, match="newer"):
        Dataset(tmp_path)


def test_the_command_prepares_previews_and_lists(tmp_path, command):
    split_folders(tmp_path / "mine", items := sample("cub"))
    preview = tmp_path / "sheet.png"
    status, out, _ = command("data", "birds", tmp_path / "mine", "--size", 32, "--swap-channels", "--preview", preview)
    assert status == 0 and open_dataset("birds").fingerprint in out and "2 train, 2 val, 2 test" in out
    assert contents(open_dataset("birds")) == expected([(*item[:2], item[2][..., ::-1]) for item in items])
    assert Image.open(preview).size == (256, 256)
    listed = {row["name"]: row["images"] for row in json.loads(command("data", "--format", "json")[1])}
    assert listed == {"birds": 18} | dict.fromkeys(DATASETS.names())
    assert "give the folder" in command("data", "cub")[2]


def test_a_tar_archive_needs_no_extraction_filter_and_stays_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # whose filter Python 3.11.2 lacks
    split_folders(tmp_path / "copy", items := sample("cifar_fs"))
    archive = tmp_path / "copy.tar"
    with tarfile.open(archive, "w") as tarred:
        tarred.add(tmp_path / "copy", "copy")
    assert contents(prepare_dataset("mine", archive, size=32)) == expected(items)
    with tarfile.open(archive, "a") as tarred:
        tarred.addfile(tarfile.TarInfo("../" + os.path.relpath(tmp_path / "out", tempfile.gettempdir())))
    with pytest.raises(InputError, match="outside its folder"):
        prepare_dataset("mine", archive, size=32)
    assert not (tmp_path / "out").exists()

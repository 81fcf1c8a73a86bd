"""Tables that a general guess would misread: known tools' exports, splits, shards and boxes."""

import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.errors import InputError
from handful.sources import SourceOptions, find_examples
from tests.sources.packing import PNG, parquet, studio_task, write, xlsx, zipped

NAMES = [f"{number}.png" for number in range(1, 7)]


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "set", NAMES)


def read(root, content, name="table.csv", purpose="train", **options):
    return find_examples(write(root, {name: content}) / name, options=SourceOptions(**options), split=purpose)


def table(header, *rows):
    return "\n".join([header, *(f"{name},{row}" for name, row in zip(NAMES, rows, strict=False))]) + "\n"


def one_hot(classes):
    marks = [",".join(str(int(name == own)) for name in classes) for own in classes * 2]
    return table(",".join(["filename", *classes]), *marks)


LIKE_HEADERS = ["label", "Y", "fold", "date", "class", "set", "group", "folder", "image", "text", "width", "id", "type"]


@pytest.mark.parametrize("name", ["_classes.csv", "table.csv"])
@pytest.mark.parametrize("odd", LIKE_HEADERS)
def test_a_class_may_be_named_like_a_header(root, name, odd):
    for classes in (["cap", odd, "seal"], [odd, "seal"]):
        found = read(root, one_hot(classes), name)
        assert (found.labels, found.groups) == (classes * 2, None)


@given(
    st.lists(
        st.sampled_from([*LIKE_HEADERS, "path", "x", "left", "train", "test"]), min_size=2, max_size=3, unique=True
    )
)
def test_roboflow_takes_any_names_for_classes(tmp_path_factory, classes):
    root = write(tmp_path_factory.getbasetemp() / "roboflow", NAMES)
    assert read(root, one_hot(classes), "_classes.csv").labels == classes * 2


@pytest.mark.parametrize(
    "content",
    [
        table("path,label,blurry", "0,0", "1,1", "1,0", "0,0"),
        table("path,label,is_good", "0,1", "1,0", "1,0", "0,1"),
        table("path,label,fold", "0,0", "1,1", "1,0", "0,1"),
    ],
)
def test_labels_of_0_and_1_beside_flags_stay_labels(root, content):
    assert read(root, content).labels == ["0", "1", "1", "0"]


@pytest.mark.parametrize("slip", ["n/a", "", "#REF!"])
def test_a_slip_among_the_marks_is_an_error_and_a_total_is_not(root, slip):
    content = one_hot(["cap", "label", "seal"])
    assert read(root, content + "Total,2,2,2\n").labels == ["cap", "label", "seal"] * 2
    more = content + content.partition("\n")[2]
    with pytest.raises(InputError, match="row 2 has"):
        read(root, more.replace("1.png,1", f"1.png,{slip}", 1))


@pytest.mark.parametrize("slip", ["Cat", "cat.", "\uff43\uff41\uff54", "cat\0"])
def test_a_stray_spelling_makes_no_class(root, slip):
    assert read(root, table("path,label", slip, "cat", "cat", "A", "a", "a")).labels == [*["cat"] * 3, "A", "a", "a"]


def test_folds_of_0_and_1_are_no_class(root):
    assert read(root, table("file,a,b,fold", "1,0,0", "0,1,1", "1,0,1")).labels == ["a", "b", "a"]


def imported(task, **data):
    return task | {"data": task["data"] | data}


CORRECTED = {
    "JSON": json.dumps([imported(studio_task(n, [c]), label="cat") for n, c in zip(NAMES, "aba", strict=False)]),
    "JSON, class": json.dumps([imported(studio_task(n, [c]), category=n) for n, c in zip(NAMES, "aba", strict=False)]),
    "CSV": table("image,annotation_id,choice,label", "1,a,old", "2,b,old", "3,a,old"),
    "CSV, few corrected": table("image,annotation_id,choice,label", "1,a,a", "2,b,b", "3,a,b"),
    "CSV, old label": table("image,annotation_id,old_label,label", "1,a,a", "2,b,b", "3,b,a"),
    "CSV, other data": table("image,annotation_id,site,label", "1,north,a", "2,south,b", "3,north,a"),
    "short JSON": json.dumps(
        [{"image": n, "label": "b", "choice": c, "annotation_id": 1} for n, c in zip(NAMES, "aba", strict=False)]
    ),
}


@pytest.mark.parametrize("kind", CORRECTED)
def test_label_studio_gives_the_corrections(root, kind):
    assert read(root, CORRECTED[kind]).labels == ["a", "b", "a"]


def test_label_studio_stops_where_either_column_could_be_the_correction(root):
    content = table("image,annotation_id,kind,label", "1,a,a", "2,b,b", "3,a,b")
    with pytest.raises(InputError, match=r"'label', 'kind'.*--label-column"):
        read(root, content)
    assert read(root, content, label_column="kind").labels == ["a", "b", "a"]


def test_label_studio_prefers_the_ground_truth(root):
    task = studio_task("1.png", ["a"], ["b"])
    task["annotations"][1]["ground_truth"] = True
    assert read(root, json.dumps([task])).labels == ["b"]


SPLITS = {
    "split": ("train", "val", "test"),
    "set": ("Training", "Validation", "Testing"),
    "subset": ("train_set", "dev", "holdout"),
    "Usage": ("Training", "valid", "PrivateTest"),
    "purpose": ("TRAIN", "VALIDATION", "TEST"),
    "partition": ("", "val", "test"),
}


def with_splits(header):
    return table(f"path,label,{header}", *(f"{label},{split}" for split in SPLITS[header] for label in "ab"))


@pytest.mark.parametrize("header", SPLITS)
def test_a_column_of_splits_means_what_folders_do(root, header):
    content = with_splits(header)
    found = read(root, content)
    assert found.names == NAMES[:2]
    assert [name for name, _ in found.left_out] == NAMES[2:]
    assert read(root, content, purpose="test").names == NAMES[4:]
    assert read(root, content, split="val").names == NAMES[2:4]
    assert read(root, content, split="all").names == NAMES


@pytest.mark.parametrize(("header", "train", "test"), [("is_valid", "False", "True"), ("is_training_image", "1", "0")])
def test_a_flag_may_give_the_split(root, header, train, test):
    content = table(f"path,label,{header}", f"a,{train}", f"b,{test}", f"b,{train}")
    assert read(root, content).names == ["1.png", "3.png"]
    assert read(root, content, purpose="test").names == ["2.png"]


def test_test_rows_without_labels_are_passed_over(root):
    content = table("path,label,split", "a,train", "b,val", ",test")
    assert (read(root, content).names, read(root, content, purpose="test").names) == (["1.png"], ["2.png"])
    with pytest.raises(InputError, match="--split"):
        read(root, table("path,label,split", "a,train", ",test"), purpose="test")
    with pytest.raises(InputError, match="--split"):
        read(root, table("path,label,split", "a,val", "b,test"))


def test_a_column_that_only_sounds_like_splits_changes_nothing(root):
    assert len(read(root, table("path,label,set", "a,train", "b,castle", "a,farm")).paths) == 3
    assert read(root, table("path,label,site", "train,x", "test,y")).labels == ["train", "test"]


def test_a_rows_split_says_which_of_two_files_it_means(tmp_path):
    root = write(tmp_path, ["train/1.png", "test/1.png"])
    content = "file,label,split\n1.png,a,train\n1.png,b,test\n"
    assert (read(root, content).names, read(root, content, purpose="test").names) == (["train/1.png"], ["test/1.png"])


def test_one_metadata_file_for_split_folders(tmp_path):
    write(tmp_path, ["train/1.png", "test/2.png"])
    write(tmp_path, {"metadata.csv": "file_name,label\ntrain/1.png,a\ntest/2.png,b\n"})
    assert [find_examples(tmp_path, split=split).labels for split in ("train", "test")] == [["a"], ["b"]]


def shard(*labels):
    images = [{"bytes": PNG + bytes([label]), "path": "a.png"} for label in labels]
    return parquet({"image": images, "label": list(labels)}, ["cat", "dog", "fox"])


@pytest.mark.parametrize(
    "names",
    [
        ["data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet", "data/test-00000-of-00001.parquet"],
        ["train-00000-of-00002-9f2c.parquet", "train-00001-of-00002-77ab.parquet", "test-00000-of-00001-0c.parquet"],
        ["default/train/0000.parquet", "default/train/0001.parquet", "default/test/0000.parquet"],
        ["pets/train-00000-of-00002.parquet", "pets/train-00001-of-00002.parquet", "pets/validation.parquet"],
    ],
)
def test_all_shards_are_read(tmp_path, names):
    pytest.importorskip("pyarrow")
    write(tmp_path, dict(zip(names, [shard(0, 0), shard(1), shard(2)], strict=True)) | {"README.md": "Pets"})
    found = find_examples(tmp_path, split="train")
    assert found.labels == ["cat", "cat", "dog"]
    assert [path.read_bytes()[-1] for path in found.paths] == [0, 0, 1]
    assert find_examples(tmp_path, split="test").labels == ["fox"]


def test_many_shards_are_read_and_a_missing_one_is_an_error(tmp_path):
    pytest.importorskip("pyarrow")
    write(tmp_path, {f"data/train-{n:05}-of-00025.parquet": shard(n % 3) for n in range(25)})
    assert len(find_examples(tmp_path, split="train").paths) == 25
    (tmp_path / "data/train-00007-of-00025.parquet").unlink()
    with pytest.raises(InputError, match="25 files, and only 24"):
        find_examples(tmp_path, split="train")


@pytest.mark.parametrize("name", ["tile_x0100_y0200.png", "tile_x0000_y0009.png", "a_x0041_b.png"])
def test_a_name_like_an_escape_is_read_as_written_from_xlsx(tmp_path, name):
    plain = xlsx([["path", "label"], [name, "cat_x0041_"]])
    with zipfile.ZipFile(io.BytesIO(plain)) as book:
        as_excel_writes = zipped({part: book.read(part).replace(b"_x0", b"_x005F_x0") for part in book.namelist()})
    for content in (plain, as_excel_writes):
        found = read(write(tmp_path, [name]), content)
        assert (found.names, found.labels) == ([name], ["cat_x0041_"])


TIMELAPSE = """RootFolder,File,RelativePath,DateTime,DeleteFlag,Episode,Dark,Empty,Species
set,1.png,north,2024-05-01,false,1:1|2,false,false,deer
set,2.png,north,2024-05-01,false,1:2|2,true,false,deer
set,gone.png,north,2024-05-02,True,2:1|1,false,true,blur
set,1.png,south,2024-05-03,false,1:1|1,false,false,fox
set,2.png,south,2024-05-04,false,,false,false,fox
"""


def test_timelapse_flags_and_episodes(tmp_path):
    write(tmp_path, ["north/1.png", "north/2.png", "south/1.png", "south/2.png"])
    found = read(tmp_path, TIMELAPSE)
    assert found.labels == ["deer", "deer", "fox", "fox"]
    assert found.groups == ["north episode 1", "north episode 1", "south episode 1", ""]
    assert list(found.left_out) == [("north/gone.png", "the rows that are flagged for deletion")]
    assert read(tmp_path, TIMELAPSE.replace("Species", "Animal").replace("Empty", "Count")).labels == found.labels


YOLO = "0 0.5 0.5 0.9 0.9\n"
VOC = "<annotation><object><name>a</name><bndbox><xmin>1</xmin></bndbox></object></annotation>"
COCO = json.dumps({"images": [{"id": 1, "file_name": "1.png"}], "annotations": [{"image_id": 1, "bbox": [0, 0, 1, 1]}]})
RECTANGLE = {"from_name": "label", "value": {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": ["a"]}}
BOXES = {
    "YOLO": {"train/images/1.png": PNG, "train/labels/1.txt": YOLO, "valid/images/2.png": PNG, "data.yaml": "nc: 1"},
    "YOLO, splits inside": {"images/train/1.png": PNG, "images/val/2.png": PNG, "labels/train/1.txt": YOLO},
    "YOLO, by camera": {"cam1/1.png": PNG, "cam1/1.txt": YOLO, "cam2/1.png": PNG},
    "YOLO, beside": {"1.png": PNG, "1.txt": YOLO, "classes.txt": "a\n"},
    "Pascal VOC": {"JPEGImages/1.png": PNG, "Annotations/1.xml": VOC},
    "Pascal VOC, beside": {"raccoon/1.png": PNG, "raccoon/1.xml": VOC},
    "COCO": {"train/1.png": PNG, "train/_annotations.coco.json": COCO, "valid/1.png": PNG},
    "LabelMe": {"1.png": PNG, "1.json": '{"shapes": [{"label": "a", "shape_type": "polygon"}], "imagePath": "1.png"}'},
    "table": {"images/1.png": PNG, "boxes.csv": "path,label,x0,y0,x1,y1\nimages/1.png,a,2,3,4,5\n"},
    "table, Roboflow": {
        "train/1.png": PNG,
        "train/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n1.png,9,9,a,2,3,4,5\n",
    },
    "table, one cell": {"1.png": PNG, "train.csv": 'image_id,bbox,label\n1,"[2.0, 3.0, 4.0, 5.0]",a\n'},
    "table, no header": {"1.png": PNG, "labels.csv": "1.png,2,3,4,5,a\n"},
    "Label Studio": {
        "1.png": PNG,
        "export.json": json.dumps([{"data": {"image": "1.png"}, "annotations": [{"result": [RECTANGLE]}]}]),
    },
}


@pytest.mark.parametrize("kind", BOXES)
def test_boxes_are_never_read_as_whole_images(tmp_path, kind):
    write(tmp_path, BOXES[kind])
    with pytest.raises(InputError, match=rf"holds boxes \({kind.split(',')[0]}\)"):
        find_examples(tmp_path, split="train", allow_unlabelled=True)


def test_class_folders_with_boxes_beside_them_stay_class_folders(tmp_path):
    write(tmp_path, {"cat/1.png": PNG, "cat/1.xml": VOC, "dog/2.png": PNG, "dog/2.txt": YOLO})
    assert find_examples(tmp_path).labels == ["cat", "dog"]


def test_classes_may_be_named_like_coordinates(root):
    assert read(root, one_hot(["left", "top", "right", "bottom"])).labels[:4] == ["left", "top", "right", "bottom"]

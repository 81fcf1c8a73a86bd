"""Other tools' exports and other ways to save a table. Each must give the same four examples."""

import json
import sys
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.errors import InputError
from handful.sources import SourceOptions, column_for, find_examples, read_descriptions
from tests.sources.packing import PNG, json_lines, ods, parquet, studio_task, write, xlsx

LABELS = ["cat", "cat", "dög", "7"]
NAMES = [f"images/{number}.png" for number in (1, 2, 3, 4)]
PAIRS = list(zip(NAMES, LABELS, strict=True))
ROWS = [["path", "label"], *map(list, PAIRS)]


def lines(header, row):
    """A text with `row` filled in for each example: its number `n`, its class `c`, and a mark under each class."""
    marks = [[int(label == name) for name in ("cat", "dög", "7")] for label in LABELS]
    rows = [row.format(*marks[index], n=index + 1, c=label) for index, label in enumerate(LABELS)]
    return "\n".join([header, *rows] if header else rows) + "\n"


CLEAN = lines("path,label", "images/{n}.png,{c}")
EXPORTS = {
    "hub, JSON Lines": json_lines({"file_name": name, "label": label, "text": "a, b"} for name, label in PAIRS),
    "hub, image records": json_lines({"image": {"path": name}, "labels": [label]} for name, label in PAIRS),
    "JSON list": json.dumps([{"filename": name, "class": label} for name, label in PAIRS], indent=1),
    "JSON mapping": json.dumps(dict(PAIRS)),
    "JSON by class": json.dumps({"cat": NAMES[:2], "dög": NAMES[2:3], "7": NAMES[3:]}),
    "JSON wrapped": json.dumps({"version": 1, "labels": PAIRS}),
    "one-hot": lines("filename, cat, dög, 7", "images/{n}.png, {0}, {1}, {2}"),
    "one-hot, ids and floats": lines("image_id,cat,dög,7", "{n},{0}.0,{1}.0,{2}.0"),
    "one-hot, crosses": lines("Photo;cat;dög;7;Notes", "{n}.png;{0};{1};{2};ok").replace(";1", ";x").replace(";0", ";"),
    "ids": lines("id,label", "{n},{c}"),
    "ids with other headers": lines("id_code,diagnosis", "{n},{c}"),
    "ids beside an unknown header": lines("id,animal", "{n},{c}"),
    "ids with zeros": lines("id,label", "00{n},{c}"),
    "names without their folder": lines("image,label", "{n}.png,{c}"),
    "another ending": lines("image,label", "{n}.jpg,{c}"),
    "another case": lines("path,label", "Images/{n}.PNG,{c}"),
    "another machine": lines("path,label", "C:\\Users\\me\\images\\{n}.png,{c}"),
    "a bucket": lines("url,label", "https://example.org/x/{n}.png?size=2,{c}"),
    "a name and its path": lines("filename,filepath,label", "{n}.png,images/{n}.png,{c}"),
    "studio": lines("annotation_id,annotator,choice,id,image", "{n},1,{c},{n},/data/upload/3/5f1c000{n}-{n}.png"),
    "studio, own name": lines(
        "annotation_id,image,lead_time,kind", "{n},/data/local-files/?d=x/images%2F{n}.png,3,{c}"
    ),
    "studio, JSON": json.dumps([studio_task(f"/data/upload/1/0a1b2c3d-{n[7:]}", [c], [c]) for n, c in PAIRS]),
    "studio, short JSON": json.dumps([{"image": f"s3://b/{n}", "choice": {"choices": [c]}} for n, c in PAIRS]),
    "timelapse": lines("RootFolder,File,RelativePath,DeleteFlag,Species", "survey,{n}.png,images,false,{c}"),
    "folder and file": lines("folder,filename,label", "images,{n}.png,{c}"),
    "path as the folder": lines("path,file,label", "images\\,{n}.png,{c}"),
    "list": lines("", "images/{n}.png {c}"),
    "list with a header": lines("path label", "{n}.png   {c}"),
    "German": lines("Datei;Klasse", "images/{n}.png;{c}"),
    "unknown headers": lines("写真,種類", "images/{n}.png,{c}"),
    "title and no header": lines("My pets\n", "images/{n}.png,{c}"),
    "a title like a header": lines("Image labels\nDatei,Klasse", "images/{n}.png,{c}"),
    "ids and a total": lines("id,label", "{n},{c}") + "Total,4\n# checked\n",
    "blank columns": CLEAN.replace("\n", "," * 6000 + "\n"),
    "pipes": CLEAN.replace(",", "|"),
    "Markdown": lines("| path | label |\n|---|:---:|", "| `images/{n}.png` | {c} |"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "total and footnote": CLEAN + "Total,4\n\nExported on Monday\n# checked, twice, by us\n",
    "two spellings": CLEAN.replace("dög", unicodedata.normalize("NFD", "dög")),
    "merged cells": xlsx(ROWS, merged=["B2:B3"]),
    "workbook with a total": xlsx([*ROWS, ["Total", 4]]),
}


def read(root, content, name="table", **options):
    return find_examples(write(root, {name: content}) / name, options=SourceOptions(**options))


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "set", NAMES)


def assert_is_clean(found, root):
    assert (found.names, found.labels) == (NAMES, LABELS)
    assert [path.resolve() for path in found.paths] == [root / name for name in NAMES]


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_examples(root, export):
    if export == "another case" and (root / NAMES[0].upper()).exists():
        pytest.skip("this file system ignores case, so the names stay as the table has them")
    assert_is_clean(read(root, EXPORTS[export]), root)


def test_other_workbooks(root):
    pytest.importorskip("python_calamine")
    assert_is_clean(read(root, ods(ROWS)), root)
    assert_is_clean(read(root, (Path(__file__).parent / "stored" / "labels.xls").read_bytes()), root)


@pytest.mark.parametrize(
    ("place", "damage"),
    [(1520, bytes(12)), (2052, b" " * 12)],
    ids=["in the table of shared texts", "a cell in row and column 8,225"],
)
def test_a_damaged_xls_workbook_is_called_so(root, place, damage):
    pytest.importorskip("xlrd")
    content = (Path(__file__).parent / "stored" / "labels.xls").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        read(root, content[:place] + damage + content[place + len(damage) :])


def test_a_far_cell_in_an_ods_workbook_counts_only_if_it_is_filled(root):
    pytest.importorskip("python_calamine")
    gap = '<table:table-row table:number-rows-repeated="8000"><table:table-cell/></table:table-row>'
    row = '<table:table-row><table:table-cell table:number-columns-repeated="4000"/>{}</table:table-row>'
    assert_is_clean(read(root, ods(ROWS, below=gap + row.format("<table:table-cell/>"))), root)
    stray = '<table:table-cell office:value-type="float" office:value="1"/>'
    with pytest.raises(InputError, match=f"row {len(ROWS) + 8001:,} and column 4,001"):
        read(root, ods(ROWS, below=gap + row.format(stray)))


def test_a_row_that_is_repeated_by_a_count_is_refused(root):
    pytest.importorskip("python_calamine")
    with pytest.raises(InputError, match="equal rows"):
        read(root, ods(ROWS, repeated=9000))


@pytest.mark.parametrize(
    ("content", "message"),
    [("path,label" + ",x" * 5000, "over 5,000 columns"), ('{"path": "1.png", "label": "\\ud800"}', "broken Unicode")],
    ids=["wide", "escape"],
)
def test_odd_tables_are_refused(root, content, message):
    with pytest.raises(InputError, match=message):
        read(root, content)


def test_parquet(root):
    pytest.importorskip("pyarrow")
    assert_is_clean(read(root, parquet({"file_name": NAMES, "label": LABELS})), root)
    images = [{"bytes": PNG + bytes([number]), "path": "../a.png"} for number in range(3)]
    found = read(root, parquet({"image": images, "label": [1, 0, -1]}, ["cat", "dog"]), unclear_rows="skip")
    assert (found.labels, found.origin) == (["dog", "cat"], root / "table")
    assert [path.read_bytes() for path in found.paths] == [image["bytes"] for image in images[:2]]


@pytest.mark.parametrize(
    ("module", "content", "extra"),
    [("python_calamine", ods(ROWS), "spreadsheets"), ("pyarrow", b"PAR1", "parquet")],
    ids=["ods", "parquet"],
)
def test_a_missing_extra_is_named(root, monkeypatch, module, content, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"extra '{extra}'"):
        read(root, content)


@pytest.mark.parametrize(
    ("content", "names", "labels"),
    [
        ("my cat.png 0\nb, c.png 1\n", ["my cat.png", "b, c.png"], ["0", "1"]),
        ("a.png tabby cat\r\nb.png dog\r\n", ["a.png", "b.png"], ["tabby cat", "dog"]),
        ("3 my cat.png\n4 a.png\n", ["my cat.png", "a.png"], ["3", "4"]),
        ("a 0\nb 1\n", ["a.png", "b.png"], ["0", "1"]),
    ],
)
def test_lists(tmp_path, content, names, labels):
    found = read(write(tmp_path, names), content)
    assert (found.names, found.labels) == (names, labels)


def test_the_notes_say_how_it_was_read(root):
    assert read(root, EXPORTS["ids"]).notes == [
        "Took the paths from the column 'id'.",
        f"Found the table's files by their names: '1' is {root / NAMES[0]}.",
    ]
    assert "'cat', 'dög', '7' as classes" in read(root, EXPORTS["one-hot"]).notes[0]
    assert "'Total', 'Exported on Monday'" in read(root, EXPORTS["total and footnote"]).notes[0]


SEVERAL = {
    "one-hot": "file,a,b\n1.png,1,0\n2.png,1,1\n3.png,0,0\n",
    "studio": json.dumps([studio_task("1.png", ["a"]), studio_task("2.png", ["b", "a"]), studio_task("3.png")]),
    "python lists": "file,labels\n1.png,['a']\n2.png,\"['a', 'b']\"\n3.png,[]\n",
}


@pytest.mark.parametrize("kind", SEVERAL)
def test_several_classes_in_a_row(root, kind):
    with pytest.raises(InputError, match=r"row \d has several classes.*--unclear-rows skip.*--unclear-rows join"):
        read(root, SEVERAL[kind])
    skipped = read(root, SEVERAL[kind], unclear_rows="skip")
    assert (skipped.labels, skipped.unlabelled) == (["a"], [root / NAMES[2]])
    assert read(root, SEVERAL[kind], unclear_rows="join").labels == ["a", "a + b"]


def test_a_label_that_may_be_two_is_noted(root):
    content = "path,label\nimages/1.png,a\nimages/2.png,b\nimages/3.png,a; b\n"
    assert "'a; b' seem to name several" in read(root, content).notes[0]
    assert read(root, content, unclear_rows="skip").labels == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines("file,kind,site", "{n}.png,{c},north"), {"label_column": "Kind"}),
        (lines("", "{n}.png,9,{c}"), {"label_column": "3"}),
        (lines("image,photo,label", "{n}.png,x{n}.png,{c}"), {"path_column": "image"}),
        (lines("key,answer", "{n},{c}"), {"path_column": "key", "label_column": "answer"}),
        (lines("", "{c},{n}x").replace("x", ""), {"path_column": "2", "label_column": "1"}),
    ],
)
def test_an_option_settles_the_columns(root, content, options):
    with pytest.raises(InputError, match=r"--(label|path)-column|--images"):
        read(root, content)
    assert_is_clean(read(root, content, **options), root)


@pytest.mark.parametrize(("twin", "images"), [("masks/1.png", "images"), ("images/1.tif", "images/*.png")])
def test_two_files_for_one_id(root, twin, images):
    with pytest.raises(InputError, match=r"'1' could be any of .*--images, such as"):
        read(write(root, [twin]), EXPORTS["ids"])
    assert_is_clean(read(root, EXPORTS["ids"], images=images), root)


def test_two_rows_for_one_file(root):
    with pytest.raises(InputError, match="both 'north/1', 'south/1' could be the file"):
        read(root, "path,label\nnorth/1.png,a\nsouth/1.png,b\n")


def test_a_table_named_after_a_split_means_its_folder(tmp_path):
    write(tmp_path, ["train_images/1.png", "test_images/1.png"])
    assert read(tmp_path, "id,label\n1,a\n", "train.csv").names == ["train_images/1.png"]


@pytest.mark.parametrize("start", ["", "/elsewhere/"])
def test_a_missing_file_is_not_taken_from_another_class(tmp_path, start):
    write(tmp_path, ["cat/1.png", "cat/2.png", "dog/3.png"])
    found = read(tmp_path, "path,label\n" + "".join(f"{start}cat/{n}.png,cat\n" for n in (1, 2, 3)))
    assert [path.exists() for path in found.paths] == [True, True, False]


def test_a_training_file_is_not_taken_from_the_test_set(tmp_path):
    with pytest.raises(InputError, match="none of its files exists"):
        read(write(tmp_path, ["test/1.png"]), "path,label\ntrain/1.png,a\n")


def test_paths_from_the_folder_above(root):
    found = read(root, CLEAN, "annotations/table.csv")
    assert found.names == [f"../{name}" for name in NAMES]
    assert all(path.exists() for path in found.paths)


def test_each_part_of_a_path_may_be_spelled_either_way(tmp_path):
    write(tmp_path, ["cafe\u0301/th\u00e9.png"])
    found = read(tmp_path, "path,label\ncaf\u00e9/the\u0301.png,the\u0301\n")
    assert (found.names, found.labels, found.paths[0].exists()) == (["caf\u00e9/th\u00e9.png"], ["th\u00e9"], True)


def test_other_columns(root):
    header = "path,label,Group,confirmed,labelled_by,Site Name\n"
    found = read(root, header + "images/1.png,a,g,TRUE,user,x\nimages/2.png,b,,,,'=y\n")
    assert (found.groups, found.confirmed, found.labelled_by) == (["g", ""], [True, False], ["user", "source"])
    assert found.column("site_name") == ["x", "=y"]
    with pytest.raises(InputError, match=r"no column 'part'.*'Site Name'"):
        found.column("part")
    plain = read(root, "path,label,confirmed\nimages/1.png,a,on Monday\n")
    assert (plain.groups, plain.confirmed, plain.labelled_by) == (None, None, None)
    assert plain.notes == ["Ignored the column 'confirmed', since it holds 'on monday'."]


@pytest.mark.parametrize("start", ["set/", "absolute"])
def test_suggestions_that_are_partly_labelled(root, monkeypatch, start):
    monkeypatch.chdir(root.parent)
    start = f"{root}/" if start == "absolute" else start
    rows = f"{start}{NAMES[0]},typical,,a\n{start}{NAMES[1]},rare,,\n{start}{NAMES[2]},rare,cat\n"
    found = read(root.parent, "path,reason,closest,label\n" + rows, "some/where/next.csv")
    assert ([path.resolve() for path in found.paths], found.labels) == ([root / NAMES[0]], ["a"])
    assert list(found.left_out) == [(start + name, "the rows that have no label") for name in NAMES[1:3]]


@pytest.mark.parametrize(
    "content",
    [
        'Class;Description\ncat;"small; furry"\ndo\u0308g;barks\nfox;\n',
        "cat,small; furry\ndög,barks\n",
        json.dumps({"cat": "small; furry", "dög": "barks"}),
        xlsx([["words", "label"], ["small; furry", "cat"], ["barks", "dög"]]),
    ],
    ids=range(4),
)
def test_descriptions(tmp_path, content):
    assert read_descriptions(write(tmp_path, {"t": content}) / "t") == {"cat": "small; furry", "dög": "barks"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat,a\ncat,b\n", "a second time"),
        ("label,words\ncat,a,b\n", "quotation marks"),
        ("cat\n", "needs the headers"),
    ],
)
def test_faulty_descriptions(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_descriptions(write(tmp_path, {"t": content}) / "t")


def test_columns_of_a_data_frame():
    headers = [0, "id", "File Name", "class", "Label", "image"]
    assert [column_for(headers, role) for role in ("path", "label", "group")] == [None, 4, None]
    assert column_for(headers[:-1], "path") == 2


@given(st.sampled_from(sorted(EXPORTS)), st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4))
def test_damage_gives_examples_or_our_error(export, place, junk, dropped):
    content = EXPORTS[export] if isinstance(EXPORTS[export], bytes) else EXPORTS[export].encode()
    at = int(len(content) * place)
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        found = read(write(Path(folder), NAMES), content[:at] + junk + content[at + dropped :])
        assert len(found.paths) == len(found.names) == len(found.labels) > 0
        assert all(found.labels)


@given(st.lists(st.text("abc -_é猫.0", min_size=1, max_size=6), min_size=1, max_size=5, unique=True))
def test_any_id_finds_its_own_file(ids):
    ids = [f"x{name}x" for name in ids]
    with tempfile.TemporaryDirectory() as folder:
        root = write(Path(folder), [f"deep/down/{name}.png" for name in ids])
        found = read(root, json_lines({"id": name, "label": "a"} for name in ids))
    assert found.names == [f"deep/down/{name}.png" for name in ids]


def test_an_xls_stream_that_claims_more_than_its_file_holds_is_refused(root):
    pytest.importorskip("xlrd")
    content = bytearray((Path(__file__).parent / "stored" / "labels.xls").read_bytes())
    content[4612] = content[4616] = content[4620] = 0  # Its sectors now form a ring.
    content[5371] = 14  # And it claims 235 MB.
    with pytest.raises(InputError, match="damaged"):
        read(root, bytes(content))

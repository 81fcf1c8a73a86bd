"""Every file of a source is used, or named with the reason."""

import json
import shutil
from contextlib import closing

import pytest

from handful import ImageClassifier
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from tests.making import pattern, write_patterns
from tests.sources.packing import write

OTHERS = {
    **{f"ant/sound{n}.WAV": "not images" for n in range(7)},
    "bee/.IMG_1.jpg.icloud": "iCloud placeholders",
    "bee/notes.txt": "not images",
}


@pytest.fixture
def card(patterns):
    for folder in ("#recycle", "@Recycle", "ant/#snapshot"):
        shutil.copytree(patterns / "cat", patterns / folder)
    return write(patterns, dict.fromkeys(OTHERS, "x"))


@pytest.fixture
def model(card, tmp_path, tiny_encoder, run):
    printed = run("fit", card, "-o", tmp_path / "model", "--encoder", tiny_encoder, "--head", "prototype")
    assert "25 examples in 3 classes" in printed.out
    assert_all_are_counted(printed.err)
    return tmp_path / "model"


def assert_all_are_counted(notes):
    assert "sound4.WAV' and 3 more" in notes
    assert "handful files" in notes
    assert "IMG_1.jpg.icloud" in notes


def rows_of(printed):
    return json.loads(printed.out)


def test_each_command_counts_the_files_that_it_leaves_out(card, model, run):
    for command in (["predict", model, card], ["evaluate", model, card], ["add", model, card, "--label", "x"]):
        assert_all_are_counted(run(*command).err)
    assert_all_are_counted(run("suggest", card, "--model", model, "-n", "2").err)


@pytest.mark.parametrize("reader", ["fit", "evaluate", "predict"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_whole_list_can_be_had(card, tmp_path, run, reader, is_packed):
    source = shutil.make_archive(str(tmp_path / "card"), "zip", card) if is_packed else card
    rows = rows_of(run("files", source, "--for", reader, "--format", "json"))
    reasons = {row["path"].replace("\\", "/")[len(str(source)) + 1 :]: row["reason"] for row in rows}
    assert len(reasons) == len(rows) == 25 + len(OTHERS)
    assert all(OTHERS[name] in reason for name, reason in reasons.items() if reason)


def test_the_list_has_the_other_splits_too(tmp_path, run):
    write(tmp_path, ["train/a/1.png", "test/a/2.png", "ground_truth/2.png"])
    uses = [(row["use"], row["label"]) for row in rows_of(run("files", tmp_path, "--format", "json"))]
    assert uses == [("example", "a"), ("left out", None), ("left out", None)]


@pytest.mark.parametrize(
    "table",
    [
        "path,label\nbee/1.png,x\nant/2.png,\n",
        "file;site;split\nbee/1.png;a;train\nant/2.png;b;test\n",
        "path\nbee/1.png\nant/2.png\n",
        "bee/1.png\nant/2.png\n",
        '[{"image": "bee/1.png"}, {"image": "ant/2.png"}]',
    ],
)
def test_a_table_stands_for_its_files(card, model, run, table):
    file = write(card, {"new.csv": table}) / "new.csv"
    rows = rows_of(run("predict", model, file, "--format", "json"))
    assert [(row["path"], row["closest"]) for row in rows] == [
        (str(card / "bee" / "1.png"), "bee"),
        (str(card / "ant" / "2.png"), "ant"),
    ]


def test_an_archive_stands_for_its_images(card, model, tmp_path, run):
    archive = shutil.make_archive(str(tmp_path / "card"), "zip", card)
    packed, plain = (rows_of(run("predict", model, source, "--format", "json")) for source in (archive, card))
    assert packed == [row | {"path": row["path"].replace(str(card), archive)} for row in plain]


def test_a_table_among_images_lists_none_of_them_twice(card, model, run):
    write(card, {"ant/labels.csv": "path\n1.png\n"})
    rows = rows_of(run("predict", model, card / "ant/1.png", card / "ant/labels.csv", "--format", "json"))
    assert [bool(row["error"]) for row in rows] == [False, True]


def test_classify_takes_a_folder_and_a_table(card, tiny_encoder):
    with pytest.warns(UserWarning, match="Left out"):
        model = ImageClassifier(encoder=tiny_encoder, head="prototype").fit(card)
    with pytest.warns(UserWarning, match="not images"):
        assert len(model.classify(str(card / "ant"))) == 9
    table = write(card, {"new.csv": "path\nbee/1.png\ncat/2.png\n"}) / "new.csv"
    assert [answer.closest for answer in model.classify(table)] == ["bee", "cat"]


def test_what_a_command_knows_settles_nested_folders(patterns, model, tmp_path, tiny_encoder, run):
    for heading, classes in {"insects": ["ant", "bee"], "pets": ["cat"]}.items():
        for label in classes:
            shutil.copytree(patterns / label, tmp_path / "nested" / heading / label)
    audit = ["audit", tmp_path / "nested", "--encoder", tiny_encoder, "--head", "prototype"]
    assert "--class-level" in run(*audit, status=1).err
    assert "in 3 classes" in run(*audit, "--class-level", "2").err
    assert "in 2 classes" in run(*audit, "--groups", "folder").err
    assert "insects" not in run("evaluate", model, tmp_path / "nested").out


def test_the_page_lists_the_other_files_among_new_images(card, tmp_path, tiny_encoder):
    pytest.importorskip("fastapi")
    from handful.review.inbox import files_in
    from handful.review.session import Session
    from tests.web.serving import whole_source

    examples = write_patterns(tmp_path / "examples", {"ant": 0, "bee": 1}, range(20, 23))
    pipeline = Pipeline.of(FitOptions(encoder=tiny_encoder, head="prototype"))
    with closing(Session(whole_source(examples, pipeline), new=files_in(card))) as session:
        causes = dict(session.inbox.left_out)
    assert causes.keys() == OTHERS.keys()
    assert all(OTHERS[name] in cause for name, cause in causes.items())


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_source_of_boxes_is_listed_with_a_row_for_each(tmp_path, run, is_packed):
    folder = write(tmp_path / "set", {"1.txt": "0 .5 .5 .5 .5\n1 .4 .4 .5 .5\n", "classes.txt": "a\nb\n"})
    pattern(0, 0).save(folder / "1.png")
    source = shutil.make_archive(str(folder), "zip", folder) if is_packed else folder
    rows = rows_of(run("files", source, "--format", "json"))
    assert sorted(row["label"] for row in rows if row["use"] == "example") == ["a", "b"]

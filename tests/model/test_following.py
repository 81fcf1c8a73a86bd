"""Decisions belong to one source, and follow its content when files, folders and archives are renamed."""

import json
import os
import shutil
from pathlib import Path

import pytest

from handful.errors import InputError
from handful.model.decisions import FILE_NAME, Decisions
from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.model.options import FitOptions
from tests.making import pattern, write_patterns

pytest.importorskip("fastapi")

from handful.model.pipeline import Pipeline
from handful.review import edits
from handful.review.inbox import Inbox
from handful.review.refitting import Refitter
from tests.web.serving import ledger_of

RELEASED = Path(__file__).parents[1] / "release" / "stored" / "reviewed"
VERSION_3 = Path(__file__).parents[1] / "fixtures" / "decisions-v3.json"


@pytest.fixture(scope="module")
def options(tiny_encoder):
    return FitOptions(encoder=tiny_encoder, head="prototype", false_reject_rate=None, groups="none")


@pytest.fixture
def review(options):
    """A function that makes decisions about a source: a label or None by name, or by row where names repeat."""

    def decide(source, decisions, added=None):
        ledger = ledger_of(source, Pipeline.of(options))
        if added:
            refitter = Refitter(ledger, None)
            inbox = Inbox(refitter)
            pattern(9, 0).save(file := source.parent / "dropped.png")
            inbox.take(["dropped.png"], [inbox.embed("dropped.png", file.read_bytes())])
            refitter.close()
            decisions = decisions | {"dropped.png": added}
            ledger.set_rate(0.2)
        for name, label in decisions.items():
            snapshot = ledger.snapshot
            row = name if isinstance(name, int) else snapshot.source.names.tolist().index(name)
            ledger.decide(edits.label(snapshot, {row: label}) if label else edits.exclude(snapshot, [row]))
        if added:
            inbox.close()
            file.unlink()
        return ledger

    return decide


@pytest.fixture
def fitted(options):
    """A function from a source to its model's label for each name, or None where it is excluded; and the notes."""

    def labels_of(source):
        model, notes = fit(StoredExamples(source), options)
        table = model.table
        labels = [None if out else label for label, out in zip(table.labels.tolist(), table.excluded, strict=True)]
        return dict(zip(table.names, labels, strict=True)), " ".join(notes)

    return labels_of


def packed(folder, archive, kind="zip"):
    return Path(shutil.make_archive(str(archive), kind, folder))


def listed(root, name="labels.csv", extra=""):
    rows = [f"{file.relative_to(root).as_posix()},{file.parent.name}\n" for file in sorted(root.glob("[a-z]*/*.png"))]
    (root / name).write_text("path,label\n" + "".join(rows) + extra)
    return root / name


def as_version_2(file):
    record = json.loads(file.read_text())
    file.write_text(json.dumps({key: record[key] for key in ("false_reject_rate", "images")} | {"version": 2}))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("kind", ["archives", "tables"])
def test_another_source_in_the_folder_gains_nothing(patterns, tmp_path, review, fitted, options, kind, is_old):
    other = write_patterns(tmp_path / "other", {"ant": 5, "bee": 6}, range(4))
    if kind == "archives":
        first, second = packed(patterns, tmp_path / "a"), packed(other, tmp_path / "b")
    else:
        first, second = tmp_path / "a.csv", tmp_path / "b.csv"
        for table, folder in ((first, patterns), (second, other)):
            table.write_text(
                listed(folder).read_text().replace("\n", f"\n{folder.name}/").removesuffix(f"{folder.name}/")
            )
    prefix = "patterns/" * (kind == "tables")
    review(first, {f"{prefix}ant/wrong.png": "bee"}, added="fox")
    if is_old:
        as_version_2(tmp_path / FILE_NAME)
    model, _ = fit(StoredExamples(second), options)
    assert (model.classes.tolist(), model.decisions["false_reject_rate"]) == (["ant", "bee"], None)
    review(second, {0: None})
    labels, _ = fitted(first)
    assert (labels[f"{prefix}ant/wrong.png"], "fox" in labels.values(), None in labels.values()) == ("bee", True, False)
    assert list(fitted(second)[0].values()) == [None, *["ant"] * 3, *["bee"] * 4]


def test_two_reviews_that_begin_together_do_not_share_a_file(patterns, tmp_path, review, fitted):
    first = packed(patterns, tmp_path / "a")
    second = packed(write_patterns(tmp_path / "other", {"ant": 5}, range(4)), tmp_path / "b")
    waiting = review(second, {})
    review(first, {"ant/0.png": None})
    with pytest.raises(InputError, match="start this review again"), waiting.writing():
        waiting.set_rate(0.3)
    assert fitted(first)[0]["ant/0.png"] is None


def test_an_old_file_that_could_be_of_either_archive_is_a_doubt(patterns, tmp_path, review, fitted):
    first = packed(patterns, tmp_path / "a")
    review(first, {}, added="fox")
    as_version_2(tmp_path / FILE_NAME)
    second = packed(patterns, tmp_path / "b")
    os.utime(second, (2**31, 2**31))
    assert "fox" in fitted(first)[0].values()
    with pytest.raises(InputError, match=r"'a\.zip'.*rename it to b\.zip\.decisions\.json"):
        fitted(second)


def test_a_renamed_archive_keeps_its_decisions_and_a_replaced_one_does_not(patterns, tmp_path, review, fitted):
    review(packed(patterns, tmp_path / "a"), {"ant/wrong.png": None}, added="fox")
    assert fitted((tmp_path / "a.zip").rename(tmp_path / "c.zip"))[0]["ant/wrong.png"] is None
    labels, notes = fitted(packed(write_patterns(tmp_path / "other", {"ant": 5}, range(4)), tmp_path / "a"))
    assert (set(labels.values()), "were not used" in notes) == ({"ant"}, True)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_decisions_inside_an_archive_hold_and_a_review_goes_on_from_them(patterns, tmp_path, review, fitted, kind):
    review(patterns, {"ant/wrong.png": "bee", "cat/0.png": None}, added="fox")
    archive = Path(shutil.make_archive(str(tmp_path / "sent" / "photos"), kind, tmp_path, "patterns"))
    expected = fitted(patterns)[0]
    assert fitted(archive)[0] == expected
    assert os.listdir(archive.parent) == [archive.name]  # noqa: PTH208
    review(archive, {"cat/1.png": None})
    assert fitted(archive)[0] == expected | {"cat/1.png": None}


@pytest.mark.parametrize("is_old", [False, True])
def test_decisions_follow_a_renamed_class_folder(patterns, review, fitted, is_old):
    shutil.copy(patterns / "ant/1.png", patterns / "ant/twin.png")
    review(patterns, {"ant/wrong.png": "bee", "ant/0.png": None, "ant/twin.png": None, "cat/0.png": "ant"}, added="ant")
    if is_old:
        as_version_2(patterns / FILE_NAME)
    (patterns / "ant").rename(patterns / "emmet")
    for _ in range(2):  # also after a review has written the file anew
        labels, notes = fitted(patterns)
        names = ["emmet/wrong.png", "emmet/0.png", "emmet/1.png", "emmet/twin.png", "cat/0.png"]
        assert [labels[name] for name in names] == ["bee", None, "emmet", None, "emmet"]
        assert ("ant" in labels.values(), notes) == (False, "")
        review(patterns, {"bee/0.png": "bee"})


def test_a_label_follows_the_class_that_it_was_moved_to(patterns, review, fitted):
    review(patterns, {"ant/wrong.png": "bee"})
    (patterns / "bee").rename(patterns / "wasp")
    assert fitted(patterns)[0]["ant/wrong.png"] == "wasp"


def test_two_classes_may_swap_their_names(patterns, review, fitted):
    review(patterns, {"ant/wrong.png": "bee"})
    for old, new in (("ant", "x"), ("bee", "ant"), ("x", "bee")):
        (patterns / old).rename(patterns / new)
    assert fitted(patterns)[0]["bee/wrong.png"] == "ant"


def test_a_label_follows_a_renamed_loose_photo(tmp_path, review, fitted):
    loose = write_patterns(tmp_path, {"loose": 0}, range(4)) / "loose"
    review(loose, {"0.png": "ant", "1.png": "bee"})
    (loose / "0.png").rename(loose / "holiday.png")
    (loose / "2.png").rename(loose / "0.png")
    labels, notes = fitted(loose)
    assert (labels, notes) == ({"1.png": "bee", "holiday.png": "ant"}, "")
    review(loose, {"holiday.png": "cat"})
    assert fitted(loose)[0] == {"1.png": "bee", "holiday.png": "cat"}


def test_decisions_that_lapse_are_named(patterns, review, fitted):
    review(patterns, {"ant/0.png": None, "ant/1.png": "bee", "ant/2.png": None})
    pattern(0, 77).save(patterns / "ant/0.png")
    (patterns / "ant/1.png").rename(patterns / "cat/moved.png")
    labels, notes = fitted(patterns)
    assert [labels[name] for name in ("ant/0.png", "cat/moved.png", "ant/2.png")] == ["ant", "cat", None]
    assert "are gone or have changed: 'ant/0.png'" in notes
    assert "the source has moved since: 'ant/1.png'" in notes


@pytest.mark.parametrize("label", ["ant", "bee"])
def test_a_decision_concerns_one_of_two_rows_for_a_file(patterns, review, options, label):
    table = listed(patterns, extra=f"ant/0.png,{label}\n")
    review(table, {25: None, 0: "ant"})
    rows = fit(StoredExamples(table), options)[0].table[[0, 25]]
    assert (rows.labels.tolist(), rows.excluded.tolist()) == (["ant", label], [False, True])
    assert not fit(StoredExamples(listed(patterns)), options)[0].table.excluded.any()


def test_a_folder_and_its_own_table_are_one_source(patterns, review, fitted):
    review(listed(patterns, "metadata.csv"), {"ant/0.png": None})
    assert fitted(patterns)[0]["ant/0.png"] is None


def test_a_released_file_holds_beside_its_archive(tmp_path, fitted):
    source = shutil.copytree(RELEASED, tmp_path / "source")
    expected = fitted(source)[0]
    for name in (FILE_NAME, ".handful-decisions-images"):
        (source / name).rename(tmp_path / name)
    packed(write_patterns(tmp_path / "other", {"ant": 5}, range(2)), tmp_path / "b")
    assert fitted(packed(source, tmp_path / "a"))[0] == expected


def test_a_version_3_file_keeps_its_meaning(tmp_path, options):
    source = shutil.copytree(RELEASED, tmp_path / "source")
    shutil.copy(VERSION_3, source / FILE_NAME)
    (source / "bee").rename(source / "wasp")
    table = fit(StoredExamples(listed(source, extra="ant/0.png,cat\n")), options)[0].table
    assert (Decisions.read(VERSION_3).source, table.excluded.nonzero()[0].tolist()) == ("labels.csv", [len(table) - 1])
    assert table.labels[table.names == "ant/wrong.png"].tolist() == ["wasp"]

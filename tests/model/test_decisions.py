import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.errors import ModelFileError
from handful.model.decisions import Decision, Decisions
from handful.model.table import ExampleTable, objects

FIXTURE = Path(__file__).parents[1] / "fixtures" / "decisions-v1.json"


def examples(*rows):
    """From (name, label, letter of the hash)."""
    names, labels, letters = zip(*rows, strict=True)
    hashes, errors = [letter * 64 for letter in letters], ["" if letter else "the file is empty" for letter in letters]
    vectors = np.eye(len(rows), dtype=np.float32)
    return ExampleTable(vectors, np.array(labels), objects(names), objects(hashes), objects(errors))


def test_a_version_1_file_keeps_its_meaning():
    decisions = Decisions.read(FIXTURE)
    given = examples(
        ("gear/1.png", "gear", "a"),
        ("gear/renamed.png", "gear", "b"),
        ("gear/3.png", "gear", "c"),
        ("gear/empty.png", "gear", ""),
        ("gear/also-empty.png", "gear", ""),
        ("gear/4.png", "gear", "e"),
        (".handful-decisions-images/d.jpg", "key", "d"),
    )
    kept = np.flatnonzero(~decisions.apply(given).excluded)
    applied = decisions.apply(given)[kept]
    assert kept.tolist() == [0, 1, 4, 5, 6]
    assert applied.labels.tolist() == ["gear", "écrou", "gear", "gear", "key"]
    assert applied.confirmed.tolist() == [True, True, False, False, True]
    assert decisions.false_reject_rate == 0.1
    assert decisions.images["d" * 64].file == f".handful-decisions-images/{'d' * 24}.jpg"


def test_the_source_wins_once_it_has_moved_an_image():
    moved = examples(("nut/2.png", "nut", "b"), ("nut/3.png", "nut", "c"), ("écrou/2.png", "écrou", "b"))
    applied = Decisions.read(FIXTURE).apply(moved)
    assert applied.labels.tolist() == ["nut", "nut", "écrou"]
    assert applied.confirmed.tolist() == [False, False, True]


def test_excluding_an_empty_file_lapses_once_it_is_mended():
    assert Decisions.read(FIXTURE).apply(examples(("gear/empty.png", "gear", "f"))).excluded.tolist() == [False]


@given(label=st.text(min_size=1), name=st.text())
def test_any_text_survives_the_file(tmp_path_factory, label, name):
    file = tmp_path_factory.getbasetemp() / "any-text.json"
    decisions = Decisions({"a": Decision(label, (name,), name + "\udce9")}, 0.0)
    decisions.write(file)
    assert Decisions.read(file) == decisions


def test_a_file_as_an_editor_saves_it_is_read(tmp_path):
    file = tmp_path / "edited.json"
    file.write_text('{"version": 1,\r\n"images": {"a": {"label": "é", "was": ["b"]}}}', "utf-8-sig")
    assert Decisions.read(file) == Decisions({"a": Decision("é", ("b",))})


@pytest.mark.parametrize(
    "change",
    [
        {"label": ""},
        {"label": 3},
        {"was": "gear"},
        {"name": 3},
        {"file": 3},
        {"file": "../secret.png"},
        {"file": "/secret.png"},
        {"file": "C:\\secret.png"},
        {"file": "a\\..\\..\\secret.png"},
    ],
)
def test_a_decision_that_makes_no_sense_is_refused(tmp_path, change):
    file = tmp_path / "decisions.json"
    file.write_text(json.dumps({"version": 1, "images": {"a": {"label": "x", "was": []} | change}}))
    with pytest.raises(ModelFileError, match="damaged"):
        Decisions.read(file)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b"[]", "damaged"),
        (FIXTURE.read_bytes()[:200], "damaged"),
        (b'{"version": 1, "false_reject_rate": 5, "images": {}}', "damaged"),
        (b'{"version": 4}', "newer Handful"),
    ],
    ids=["empty", "list", "cut off", "rate", "newer"],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, content, cause):
    (tmp_path / "decisions.json").write_bytes(content)
    with pytest.raises(ModelFileError, match=cause):
        Decisions.read(tmp_path / "decisions.json")

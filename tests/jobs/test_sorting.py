import json
import sys
from pathlib import Path

import pytest

from handful.jobs import rows
from handful.jobs.sorting import NumberedFiles
from tests.making import pattern

MODEL = Path(__file__).parents[1] / "fixtures" / "model-v1-ideal.handful"


def test_nothing_is_overwritten_or_doubled(tmp_path):
    for files in (NumberedFiles(), NumberedFiles()):
        for content in (b"one", b"two", b"three", b"one", b"two"):
            assert files.write(tmp_path / "x.jpg", content).read_bytes() == content
    found = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert found == {"x.jpg": b"one", "x (2).jpg": b"two", "x (3).jpg": b"three"}
    (tmp_path / "x (2).jpg").unlink()
    assert files.write(tmp_path / "x.jpg", b"two").read_bytes() == b"two"


@pytest.mark.skipif(sys.platform == "win32", reason="the whole path would be too long")
def test_the_longest_name_still_gets_a_number(tmp_path):
    files, wanted = NumberedFiles(), tmp_path / ("é" * 125 + ".jpg")
    assert [files.write(wanted, content).read_bytes() for content in (b"one", b"two")] == [b"one", b"two"]


@pytest.mark.parametrize("becomes", ["nothing", "a folder"])
def test_a_file_that_goes_after_its_answer_is_an_error_row(run, patterns, tmp_path, monkeypatch, becomes):
    answer_rows, gone = rows.answer_rows, patterns / "cat" / "3.png"

    def vanishing(*arguments):
        for row in answer_rows(*arguments):
            if row["path"] == str(gone):
                gone.unlink()
                if becomes == "a folder":
                    gone.mkdir()
            yield row

    monkeypatch.setattr(rows, "answer_rows", vanishing)
    call = ["predict", MODEL, patterns / "cat", "--sort-into", tmp_path / "out", "--show", "probabilities"]
    found = json.loads(run(*call, "--format", "json").out)
    assert [row["status"] == "error" for row in found] == [number == 3 for number in range(8)]
    assert {name for name, value in found[3].items() if value is not None} == {"path", "status", "error"}
    assert len(list((tmp_path / "out").rglob("*.png"))) == 7


def test_files_of_one_name_and_size_are_not_all_compared_with_each_other(run, tmp_path, monkeypatch):
    count, out, opened, open_path = 40, tmp_path / "out", [], Path.open
    for number in range(count):
        (folder := tmp_path / "new" / str(number)).mkdir(parents=True)
        pattern(0, number).save(folder / "frame.bmp")

    def recording(opener):
        return lambda file, *given, **named: opened.append(str(file)) or opener(file, *given, **named)

    monkeypatch.setattr(Path, "open", recording(open_path))
    monkeypatch.setattr("builtins.open", recording(open))
    for _ in range(2):
        opened.clear()
        run("predict", MODEL, tmp_path / "new", "--sort-into", out)
        assert count <= sum(name.startswith(str(out)) for name in opened) <= 5 * count
        assert len(list(out.rglob("*.bmp"))) == count

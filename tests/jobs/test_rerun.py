"""An interrupted `predict` loses nothing, whatever the next command is."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from handful.cli import predict
from handful.jobs import journal, rows
from handful.jobs.journal import journal_path

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL, OTHER_MODEL = FIXTURES / "model-v1-ideal.handful", FIXTURES / "model-v1-calibrated.handful"


def ten_rows(columns, rows, *_):
    for _ in range(10):
        next(rows)
    raise KeyboardInterrupt


@pytest.fixture
def batches(monkeypatch):
    """The names of the files that are answered: a list for each time that the encoder's pool is started."""
    seen, answer_rows = [], rows.answer_rows

    def recording(model, paths, *options):
        seen.append([])
        for row in answer_rows(model, paths, *options):
            seen[-1].append(row["path"])
            yield row

    monkeypatch.setattr(rows, "answer_rows", recording)
    return seen


@pytest.fixture
def interrupted(run, patterns, tmp_path, monkeypatch):
    """The output of a job over the patterns that Ctrl+C stopped after ten rows."""
    with monkeypatch.context() as patch:
        patch.setattr(predict, "write_rows", ten_rows)
        told = run("predict", MODEL, patterns, "-o", tmp_path / "a.json", status=130).err
    assert "a.json.unfinished" in told and "--resume" in told
    return tmp_path / "a.json"


def test_the_same_command_goes_on(run, patterns, interrupted, batches):
    assert "Resuming" in run("predict", MODEL, patterns, "-o", interrupted).err
    assert list(map(len, batches)) == [15]
    assert interrupted.read_text() == run("predict", MODEL, patterns, "--format", "json").out
    assert not journal_path(interrupted).exists()


@pytest.mark.parametrize("change", ["model", "files"])
def test_another_job_sets_the_rows_aside(run, patterns, interrupted, change):
    before = journal_path(interrupted).read_bytes()
    other = (OTHER_MODEL, patterns) if change == "model" else (MODEL, patterns / "ant" / "0.png", patterns / "cat")
    assert "a.json.unfinished.1" in run("predict", *other, "-o", interrupted).err
    assert interrupted.read_text() == run("predict", *other, "--format", "json").out
    assert Path(f"{interrupted}.unfinished.1").read_bytes() == before


def test_earlier_rows_are_sorted_too(run, patterns, interrupted, tmp_path):
    run("predict", MODEL, patterns, "-o", interrupted, "--resume", "--sort-into", tmp_path / "sorted")
    assert len(list((tmp_path / "sorted").rglob("*.png"))) == len(json.loads(interrupted.read_text())) == 25


def test_files_whose_times_changed_are_answered_in_batches(run, patterns, interrupted, batches, monkeypatch):
    monkeypatch.setattr(journal, "ROWS_AT_ONCE", 5)
    for file in patterns.glob("*/[!0]*.png"):
        os.utime(file, (1, 1))
    run("predict", MODEL, patterns, "-o", interrupted, "--resume")
    assert list(map(len, batches)) == [4, 4, 15]
    assert interrupted.read_text() == run("predict", MODEL, patterns, "--format", "json").out


def test_a_job_on_an_archive_is_resumed(run, patterns, tmp_path, monkeypatch):
    archive, output = shutil.make_archive(tmp_path / "photos", "zip", patterns), tmp_path / "a.json"
    with monkeypatch.context() as patch:
        patch.setattr(predict, "write_rows", ten_rows)
        run("predict", MODEL, archive, "-o", output, status=130)
    again = subprocess.run([sys.executable, "-m", "handful", "predict", MODEL, archive, "-o", output, "--resume"])
    assert again.returncode == 0
    assert output.read_text() == run("predict", MODEL, archive, "--format", "json").out

import hashlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from handful.encoders import Encoder
from handful.files import locked
from handful.jobs.journal import journal_path
from handful.model.model import Model
from handful.report import parquet

MODEL = Path(__file__).parents[1] / "fixtures" / "model-v1-ideal.handful"
KILLED_AT_THE_TENTH = """
import itertools, os, handful.cli
from handful.files import locked
from handful.model.model import Model
answer, count = Model.predict, itertools.count(1)
Model.predict = lambda *given: os.kill(os.getpid(), 9) if next(count) == 10 else answer(*given)
handful.cli.main()
"""


def unfinished(output, *rows, model=None, version=1):
    """A journal of format 1."""
    header = {"version": version, "model": model or hashlib.sha256(MODEL.read_bytes()).hexdigest()}
    journal_path(output).write_text("".join(json.dumps(row) + "\n" for row in (header, *rows)))


def failed(path):
    blank = dict.fromkeys(["label", "closest", "confidence", "unknown_score"])
    return {"path": str(path), "status": "error", "error": "from before"} | blank


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_killed_job_resumes_to_the_same_file(run, patterns, tmp_path, monkeypatch, ending):
    if ending == "parquet":
        pytest.importorskip("pyarrow")
    (patterns / "ant" / "3.png").write_bytes(b"broken")
    whole, output = tmp_path / f"whole.{ending}", tmp_path / "out" / f"answers.{ending}"
    summary = run("predict", MODEL, patterns, "-o", whole).err
    command = [sys.executable, "-c", KILLED_AT_THE_TENTH, "predict", MODEL, patterns, "-o", output]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert not output.exists()
    with journal_path(output).open("ab") as journal:
        journal.write(b'{"path": "half a li')
    answered, answer = [], Model.predict
    monkeypatch.setattr(Model, "predict", lambda *given: answered.append(given) or answer(*given))
    assert run("predict", MODEL, patterns, "-o", output, "--resume").err.endswith(summary)
    assert len(answered) == 25 - 9
    assert output.read_bytes() == whole.read_bytes()
    assert list(output.parent.iterdir()) == [output]


def test_earlier_rows_are_used_only_with_resume(run, patterns, tmp_path):
    output, image = tmp_path / "a.jsonl", patterns / "ant" / "0.png"
    for options, error in ((["--resume"], "from before"), ([], None)):
        unfinished(output, failed(image))
        run("predict", MODEL, image, "-o", output, *options)
        assert json.loads(output.read_text())["error"] == error


@pytest.mark.parametrize(
    ("header", "message"), [({}, "files differ"), ({"model": "other"}, "another model"), ({"version": 2}, "newer")]
)
def test_another_job_is_not_resumed_and_loses_nothing(run, patterns, tmp_path, monkeypatch, header, message):
    unfinished(output := tmp_path / "a.csv", failed("elsewhere.png"), **header)
    before = journal_path(output).read_bytes()
    monkeypatch.setattr(Encoder, "embed", lambda *_: pytest.fail("embedded"))
    assert message in run("predict", MODEL, patterns, "-o", output, "--resume", status=1).err
    assert journal_path(output).read_bytes() == before


def test_two_jobs_do_not_share_an_output(patterns, tmp_path):
    command = [sys.executable, "-m", "handful", "predict", MODEL, patterns, "-o", tmp_path / "a.csv"]
    with locked(tmp_path / "a.csv"):
        second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (second.returncode, "Another job" in second.stderr) == (1, True)


def test_a_file_that_was_replaced_is_answered_again(run, patterns, tmp_path, monkeypatch):
    output, answer, answered = tmp_path / "a.json", Model.predict, []

    def ten_answers(*given):
        answered.append(given)
        return answer(*given) if len(answered) != 10 else 1 / 0

    monkeypatch.setattr(Model, "predict", ten_answers)
    run("predict", MODEL, patterns, "-o", output, status=1)
    (patterns / "ant" / "1.png").write_bytes((patterns / "cat" / "1.png").read_bytes())
    run("predict", MODEL, patterns, "-o", output, "--resume")
    rows = json.loads(output.read_text())
    assert [row["closest"] for row in rows[:3]] == ["ant", "cat", "ant"]
    assert len(answered) == 10 + 1 + (25 - 9)


def test_parquet_keeps_its_types_when_the_first_rows_are_errors(run, patterns, tmp_path, monkeypatch):
    reader = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(parquet, "GROUP_ROWS", 2)
    paths = [tmp_path / "absent.png", tmp_path / "also.png", patterns / "cat"]
    run("predict", MODEL, *paths, "-o", tmp_path / "a.parquet")
    expected = json.loads(run("predict", MODEL, *paths, "--format", "json").out)
    assert reader.read_table(tmp_path / "a.parquet").to_pylist() == expected
    run("predict", MODEL, *paths, "--format", "parquet", status=2)

import csv
import io
import json
import re
import subprocess
import sys

import openpyxl
import pytest

from handful import load
from tests.making import pattern, write_patterns


@pytest.fixture
def fit(run, tiny_encoder, tmp_path):
    def call(source, *options):
        model = tmp_path / "m.handful"
        return model, run("fit", source, "-o", model, "--encoder", tiny_encoder, "--head", "ideal", *options).out

    return call


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_fit_says_what_it_found(fit, patterns):
    _, said = fit(patterns)
    assert re.search(r"ant/wrong.png +ant +mislabelled +[\d.]+ +looks like bee", said)
    assert re.search(r"Expect about 96% right .* from 8\d% to 100%, going by tests on 25 examples.* expect 100%", said)
    assert "Next, check the suspect with --report or handful review" in said


@pytest.mark.parametrize("style", ["semicolon", "title", "xlsx"])
def test_a_table_gives_the_folders_model(fit, patterns, style):
    expected = load(fit(patterns)[0])
    rows = [["Path", "Label"], *([p.replace("/", "\\"), p.split("/")[0]] for p in expected.audit_.path)]
    table = patterns / ("t.xlsx" if style == "xlsx" else "t.csv")
    if style == "xlsx":
        book = openpyxl.Workbook()
        for row in [["My insects"], [], *rows]:
            book.active.append(row)
        book.save(table)
    elif style == "title":
        table.write_text("My insects,\n,\n" + "".join(f"{path},{label}\n" for path, label in rows))
    else:
        table.write_bytes("".join(f"{path};{label}\r\n" for path, label in rows).encode("utf-8-sig"))
    found = load(fit(table)[0])
    assert (found.audit_.rows(), found.threshold_) == (expected.audit_.rows(), expected.threshold_)


def test_audit_formats(run, patterns, tiny_encoder, tmp_path):
    rows = rows_of(run("audit", patterns, "--encoder", tiny_encoder, "--format", "csv").out)
    assert list(rows[8].values())[:4] == ["ant/wrong.png", "ant", "mislabelled", "bee"]
    assert list(rows[0]) == ["path", "label", "verdict", "suggested_label", "suspicion"]
    assert run("audit", patterns, "--encoder", tiny_encoder, "-o", tmp_path / "a.json").out == ""
    assert [row["verdict"] for row in json.loads((tmp_path / "a.json").read_text())] == [row["verdict"] for row in rows]


def test_predict_keeps_order_and_goes_on_after_a_broken_file(run, fit, patterns, tmp_path, monkeypatch):
    model, _ = fit(patterns)
    pattern(9, 0).save(stranger := tmp_path / "a stranger.png")
    (empty := tmp_path / "empty.jpg").touch()
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{empty}\r\n\n{stranger}\n"))
    printed = run("predict", model, "-", patterns / "cat", "--format", "csv")
    rows = rows_of(printed.out)
    assert list(rows[0]) == ["path", "status", "label", "closest", "confidence", "unknown_score", "error"]
    assert [(row["status"], row["label"]) for row in rows] == [("error", ""), ("unknown", "")] + [("known", "cat")] * 8
    assert printed.err == "8 known, 1 unknown, 1 unreadable.\n"


def test_sorting_and_grouping(run, fit, patterns, tmp_path):
    model, _ = fit(patterns)
    new = write_patterns(tmp_path / "new", {"x": 8, "y": 9}, range(3))
    run("predict", model, new, patterns / "cat" / "0.png", "--sort-into", tmp_path / "out", "--group-unknown")
    copied = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")}
    assert copied == {"cat/0.png", *(f"_unknown/group-{group}/{n}.png" for group in (1, 2) for n in range(3))}
    assert (tmp_path / "out/_unknown/group-2/1.png").read_bytes() == (new / "y/1.png").read_bytes()
    assert "lies inside" in run("predict", model, new, "--sort-into", new / "out", status=1).err


def test_evaluate_counts_a_missing_class_as_unknown(run, fit, patterns, tmp_path):
    model, _ = fit(patterns)
    test = write_patterns(tmp_path / "test", {"ant": 0, "bee": 1, "dog": 9}, range(20, 24))
    pattern(0, 30).save(test / "bee" / "ant.png")
    rows = json.loads(run("evaluate", model, test, "--format", "json", "--report", tmp_path / "r.html").out)
    counts = {(row["measure"], row["label"], row["answer"]): (row["count"], row["total"]) for row in rows}
    assert counts["accuracy", None, None] == (8, 9)
    assert counts["unknown_rejected", None, None] == (4, 4)
    assert counts["confusion", "bee", "ant"] == (1, 5)
    assert "<h3>bee/ant.png</h3>" in (tmp_path / "r.html").read_text()
    assert "flatters" in run("evaluate", model, patterns).err


def test_add_remove_info(run, fit, patterns, tmp_path):
    model, _ = fit(patterns)
    new = write_patterns(tmp_path / "new", {"dog": 3}, range(4))
    run("add", model, new / "dog", status=2)
    assert "New class: dog." in run("add", model, new).out
    assert "Already in the model: 4 examples." in run("add", model, new / "dog", "--label", "dog").out
    assert "Removed 9 examples." in run("remove", model, patterns / "ant" / "wrong.png", "--class", "cat").out
    described = json.loads(run("info", model, "--format", "json").out)
    assert {row["label"]: row["examples"] for row in described["class_details"]} == {"ant": 8, "bee": 8, "dog": 4}
    assert "tiny.onnx" in run("info", model).out


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such names")
def test_names_stay_text_everywhere(run, fit, tmp_path):
    names = ["=1+1", "<img src=x onerror=a()>", '[red]"猫", \x1b[2J']
    source = write_patterns(tmp_path / "odd", dict(zip(names, range(3), strict=True)), range(5))
    pattern(2, 50).save(source / names[1] / "<b>.png")
    model, said = fit(source, "--report", tmp_path / "r.html")
    assert '[red]"猫", \\x1b[2J' in said
    page = (tmp_path / "r.html").read_text()
    assert "&lt;img src=x" in page
    assert "<b>" not in page
    assert all(address.startswith("data:") for address in re.findall(r'src="([^"]*)"', page))
    assert {row["closest"] for row in json.loads(run("predict", model, source, "--format", "json").out)} == set(names)
    closest = {row["closest"] for row in rows_of(run("predict", model, source, "--format", "csv").out)}
    assert closest == {"'=1+1", *names[1:]}


def test_exit_statuses_and_one_line_errors(run, fit, patterns, tmp_path):
    model, _ = fit(patterns)
    before = model.read_bytes()
    for call in (
        ["predict", tmp_path / "absent", patterns],
        ["info", patterns / "ant" / "0.png"],
        ["fit", tmp_path / "absent", "-o", model],
        ["fit", patterns, "-o", patterns],
        ["predict", model, patterns, "-o", model],
        ["predict", model, patterns, "-o", model / "below-a-file.csv"],
        ["remove", model, "--class", "dog"],
    ):
        assert re.fullmatch(r"Error: (?!.*fault in Handful).+\n", run(*call, status=1).err)
    assert model.read_bytes() == before
    run("fit", patterns, status=2)
    run("fit", patterns, "-o", model, "--false-reject-rate", "5", status=2)
    with pytest.raises(Exception, match="no model file"):
        run("info", tmp_path / "absent", "--debug")


def test_help_imports_nothing_heavy():
    script = "import sys, handful.cli; print({'numpy', 'sklearn', 'onnxruntime', 'PIL', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_predict_imports_no_library_that_only_a_fit_needs(fit, patterns, tmp_path):
    command = "predict", fit(patterns)[0], patterns / "cat", "-o", tmp_path / "answers.csv"
    said = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "handful", *command], capture_output=True, check=True
    )
    imported = {line.split()[-1] for line in said.stderr.splitlines() if line.startswith(b"import time")}
    assert b"numpy" in imported and not {b"scipy", b"sklearn", b"torch"} & imported


def test_demo_with_the_real_encoder(run, tmp_path):
    said = run("demo", "-o", tmp_path).out
    assert "Found 5 of 5" in said
    assert re.search(r"spring +unknown, unknown, unknown", said)
    assert load(tmp_path / "demo.handful").classes_.tolist() == ["gear", "nut", "screw", "washer"]
    assert "give a new folder" in run("demo", "-o", tmp_path, status=1).err

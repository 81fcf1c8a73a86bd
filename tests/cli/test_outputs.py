"""Outputs are checked before the work, have the format that their name says, and keep their permissions."""

import csv
import errno
import json
import os
import signal
import stat
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest

from handful import HandfulError, ImageClassifier
from handful.encoders import Encoder
from handful.files import locked, replacing, write_whole
from tests.making import pattern, write_patterns

on_posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and signals")
PAUSING_BEFORE_A_FILE_IS_WHOLE = """
import pathlib, time, handful.cli
def pause(*_):
    print("paused", flush=True)
    time.sleep(60)
pathlib.Path.replace = pause
handful.cli.main()
"""


@pytest.fixture
def model(patterns, tiny_encoder, tmp_path):
    ImageClassifier(encoder=tiny_encoder, head="prototype").fit(patterns).save(tmp_path / "m.handful")
    return tmp_path / "m.handful"


@pytest.fixture
def no_work(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "empty-cache"))
    monkeypatch.setattr(Encoder, "embed", lambda *_: pytest.fail("the work began"))


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


@on_posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_every_replaced_file_keeps_its_mode(run, model, patterns, tiny_encoder, tmp_path, mode):
    table, page = tmp_path / "a.csv", tmp_path / "a.html"
    for file in (model, table, page):
        file.touch()
        file.chmod(mode)
    run("fit", patterns, "--encoder", tiny_encoder, "--head", "prototype", "-o", model, "--report", page)
    run("add", model, write_patterns(tmp_path / "new", {"dog": 3}, range(3)))
    run("predict", model, patterns / "cat", "-o", table)
    assert [(mode_of(file), file.stat().st_size > 0) for file in (model, table, page)] == [(mode, True)] * 3


@on_posix
def test_new_content_is_private_until_it_replaces_the_old_and_then_has_its_own_time(tmp_path):
    (file := tmp_path / "secret").touch(0o640)
    os.utime(file, (1, 1))
    if os.getuid() == 0:
        os.chown(file, 1234, 5678)
    before = file.stat()
    with replacing(file) as partial:
        partial.write_text("new")
        assert mode_of(partial) == 0o600
    after = file.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > 1


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EROFS])
def test_a_disk_that_takes_nothing_is_named_before_the_work(
    run, model, patterns, tiny_encoder, tmp_path, monkeypatch, no_work, number
):
    monkeypatch.setattr(os, "fsync", failing_with(number))
    target = tmp_path / "new" / "result"
    for call, named in (
        (["fit", patterns, "--encoder", tiny_encoder, "-o", target], target),
        (["add", model, patterns], model),
        (["predict", model, patterns, "-o", target], target),
        (["predict", model, patterns, "--sort-into", target], target),
        (["evaluate", model, patterns, "--report", target], target),
    ):
        assert f"{named} cannot be written ({os.strerror(number)})" in run(*call, status=1).err
    assert not target.parent.exists()


def test_a_read_only_file_and_a_place_below_a_file_are_refused_first(run, model, patterns, monkeypatch, no_work):
    assert "cannot be written" in run("predict", model, patterns, "--sort-into", model / "out", status=1).err
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write to any file
    assert f"{model} is read-only" in run("add", model, patterns, status=1).err


def test_a_disk_that_fills_later_is_named_by_the_users_file(tmp_path, monkeypatch):
    (file := tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", failing_with(errno.ENOSPC))
    with pytest.raises(OSError) as raised:
        write_whole(file, "new")
    assert (raised.value.filename, file.read_text(), list(tmp_path.iterdir())) == (str(file), "old", [file])


@on_posix
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_share_without_locks_still_admits_one_writer_at_a_time(tmp_path, monkeypatch, number):
    monkeypatch.setattr("fcntl.flock", failing_with(number))
    (counter := tmp_path / "counter").write_text("0")

    def count(_):
        with locked(counter), locked(counter):
            value = int(counter.read_text())
            time.sleep(0.001)
            write_whole(counter, str(value + 1))

    def try_once():
        with locked(counter, wait=False):
            pass

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(15)))
        with locked(counter), pytest.raises(HandfulError, match="Another job"):
            pool.submit(try_once).result()
    assert (counter.read_text(), list(tmp_path.iterdir())) == ("15", [counter])


@on_posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_cleans_up_as_ctrl_c_does(model, patterns, tiny_encoder, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in patterns.rglob("*.png"):
            archive.write(file, file.relative_to(patterns))
    for folder in ("temporary", "out"):
        (tmp_path / folder).mkdir()
    call = ["evaluate", model, tmp_path / "a.zip", "-o", tmp_path / "out" / "a.csv"]
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING_BEFORE_A_FILE_IS_WHOLE, *call],
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as command:
        assert command.stdout.readline() == b"paused\n"
        assert any((tmp_path / "temporary").iterdir()) and any((tmp_path / "out").iterdir())
        command.send_signal(signal.Signals[name])
        assert b"Traceback" not in command.communicate()[1]
    assert (command.returncode, [*(tmp_path / "temporary").iterdir(), *(tmp_path / "out").iterdir()]) == (130, [])


def test_tsv_and_xlsx_hold_the_rows_with_text_as_text(run, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "tile_x0100_y0200.png", "a, 猫.png", "absent.png"]
    for name in names[:-1]:
        pattern(0, 40).save(name)
    expected = json.loads(run("predict", model, *names, "--format", "json").out)
    run("predict", model, *names, "-o", "a.XLSX")
    sheet = openpyxl.load_workbook("a.XLSX").active
    header, *rows = sheet.values
    assert [dict(zip(header, row, strict=True)) for row in rows] == expected
    assert sheet["A2"].data_type == "s"
    run("predict", model, *names, "-o", "a.tsv")
    with (tmp_path / "a.tsv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["path"] for row in csv.DictReader(file, delimiter="\t")] == ["'=1+1.png", *names[1:]]


@pytest.mark.parametrize("name", ["a.xls", "a.ods", "a.csv.gz", "photo.JPG", "other.handful"])
def test_an_ending_of_another_format_is_refused_first(run, model, patterns, tmp_path, no_work, name):
    (file := tmp_path / name).write_text("precious")
    for command in ("predict", "evaluate"):
        assert "cannot be written as" in run(command, model, patterns, "-o", file, status=1).err
    assert file.read_text() == "precious"


def test_a_format_that_is_asked_for_counts_whatever_the_ending(run, model, patterns, tmp_path):
    run("predict", model, patterns, "-o", tmp_path / "a.xls", "--format", "tsv")
    assert "path\tstatus\t" in (tmp_path / "a.xls").read_text()
    run("predict", model, patterns, "--format", "xlsx", status=2)

"""`predict --watch`: every whole file gets exactly one row."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from handful.jobs import ledger, watching
from handful.jobs.ledger import GrowingList, ledger_path, opened_ledger
from handful.jobs.rows import answer_rows
from handful.jobs.watching import Watcher
from handful.model.model_file import load_model
from tests.making import pattern

MODEL = Path(__file__).parents[1] / "fixtures" / "model-v1-ideal.handful"


def image(variant, format="PNG"):
    content = io.BytesIO()
    pattern(variant % 3, variant).save(content, format)
    return content.getvalue()


class Camera:
    """A folder, and a watch over it whose clock moves only in `wait`."""

    def __init__(self, root):
        self.folder, self.output, self.now, self.told = root / "camera", root / "a.csv", 0.0, []
        self.folder.mkdir()
        self.answer = partial(answer_rows, load_model(MODEL))

    def drop(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    @contextmanager
    def watched(self):
        def render(rows):
            return "".join(f"{Path(row['path']).name},{row['status'] == 'error'}\n" for row in rows).encode()

        with opened_ledger(
            ledger_path(self.output), GrowingList(self.output, ["path", "error"], b"path,error\n", render)
        ) as opened:
            self.watcher = Watcher([self.folder], opened, self.answer, iter, self.told.append, lambda: self.now)
            yield

    def wait(self, seconds):
        list(self.watcher.poll())
        self.now += seconds
        list(self.watcher.poll())

    def rows(self):
        header, *lines = self.output.read_text().splitlines()
        assert header == "path,error"
        return [line.removesuffix(",False") for line in lines]


@pytest.fixture
def camera(tmp_path):
    return Camera(tmp_path)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "WEBP"])
@pytest.mark.parametrize("full_size_first", [False, True])
def test_a_file_that_comes_slowly_gets_its_row_when_it_is_whole(camera, format, full_size_first):
    content, name = image(1, format), f"a.{format}"
    ends = [0, len(content) // 2] + [len(content) - 1] * (format in ("PNG", "JPEG") or not full_size_first)
    with camera.watched():
        for end in ends:
            file = camera.drop(name, content[:end].ljust(len(content) * full_size_first, b"\0"))
            os.utime(file, (1e9 + end, 1e9 + end)) if end else None  # the camera's clock is years behind
            camera.wait(20)
            assert camera.rows() == []
        camera.drop(name, content)
        camera.wait(2)
        camera.wait(100)
    assert camera.rows() == [name]


def test_a_broken_file_gets_one_error_row_in_the_end(camera):
    with camera.watched():
        camera.drop("broken.png", image(1)[:80])
        camera.wait(2)
        camera.drop("fine.png", image(2))
        for _ in range(3):
            camera.wait(20)
    assert camera.rows() == ["fine.png", "broken.png,True"]


def test_renaming_and_touching_add_no_row_but_a_copy_and_new_content_do(camera):
    with camera.watched():
        first, temporary = camera.drop("a.png", image(1)), camera.drop("b.png.part", image(2))
        deleted = camera.drop("deleted.png", image(3))
        camera.wait(0.5)
        deleted.unlink()
        camera.wait(5)
        temporary.rename(camera.folder / "b.png")
        (camera.folder / "done").mkdir()
        first = first.rename(camera.folder / "done" / "renamed.png")
        camera.wait(5)
    first = first.rename(camera.folder / "again.png")
    os.utime(camera.folder / "b.png", (5, 5))
    with camera.watched():
        camera.wait(5)
        assert camera.rows() == ["a.png", "b.png"]
        shutil.copy2(first, camera.folder / "copy.png")
        camera.drop("b.png", image(4))
        camera.wait(5)
    assert camera.rows() == ["a.png", "b.png", "b.png", "copy.png"]


def test_a_file_that_changes_while_it_is_answered_is_answered_once(camera):
    answer = camera.answer

    def answer_and_replace(paths):
        rows, camera.watcher._answer = list(answer(paths)), answer
        camera.drop("a.png", image(2, "BMP"))
        return rows

    camera.answer = answer_and_replace
    with camera.watched():
        camera.drop("a.png", image(1))
        camera.wait(2)
        assert camera.rows() == []
        camera.wait(2)
    assert camera.rows() == ["a.png"]


@pytest.mark.parametrize("share_written", [0, 0.5, 1])
def test_a_kill_during_any_write_loses_and_repeats_no_row(tmp_path, monkeypatch, share_written):
    append = ledger._append
    for fatal in range(4):  # the header, the announcement, the rows, and the mark that they are written
        (root := tmp_path / str(fatal)).mkdir()
        camera, writes = Camera(root), count()
        for number in range(3):
            camera.drop(f"{number}.png", image(number))

        def killed(path, content, writes=writes, fatal=fatal):
            is_fatal = next(writes) == fatal
            append(path, content[: int(len(content) * share_written)] if is_fatal else content)
            if is_fatal:
                raise SystemExit

        monkeypatch.setattr(ledger, "_append", killed)
        with pytest.raises(SystemExit), camera.watched():
            camera.wait(2)
        with camera.watched():
            camera.wait(2)
        assert camera.rows() == ["0.png", "1.png", "2.png"]


def test_the_list_can_be_rotated_and_the_folder_can_go_for_days(camera, tmp_path):
    with camera.watched():
        camera.drop("a.png", image(1))
        camera.wait(2)
        camera.output.rename(tmp_path / "yesterday.csv")
        camera.folder.rename(tmp_path / "unmounted")
        for _ in range(3):
            camera.wait(watching.FORGET_SECONDS + 1)
        (tmp_path / "unmounted").rename(camera.folder)
        camera.drop("b.png", image(2))
        camera.wait(2)
    assert camera.rows() == ["b.png"]
    assert len(camera.told) == 1 and "cannot be read now" in camera.told[0]


def test_files_that_are_long_gone_are_forgotten(camera):
    with camera.watched():
        files = [camera.drop(f"{name}.png", image(1)) for name in ("gone", "kept")]
        camera.wait(2)
        files[0].unlink()
        for _ in range(2):
            camera.wait(watching.FORGET_SECONDS + 1)
    remembered = ledger_path(camera.output).read_text()
    assert ("gone.png" in remembered, "kept.png" in remembered) == (False, True)


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl"])
def test_a_watch_goes_on_from_an_ordinary_job_and_is_not_overwritten_by_one(run, camera, monkeypatch, ending):
    def stop_after_one_pause(_, pauses=count()):  # noqa: B008
        if next(pauses):
            raise KeyboardInterrupt

    monkeypatch.setattr(watching, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(time, "sleep", stop_after_one_pause)
    call = ["predict", MODEL, camera.folder, "-o", output := camera.output.with_suffix(f".{ending}")]
    camera.drop("=a.png", image(1))
    run(*call)
    camera.drop("b.png", image(2))
    assert "other columns" in run(*call, "--watch", "--show", "probabilities", status=1).err
    run(*call, "--watch")
    assert "--watch" in run(*call, status=1).err
    assert output.read_bytes().decode("utf-8-sig") == run(*call[:3], "--format", ending).out


@pytest.mark.parametrize("options", [["--counts"], ["--group-unknown"], ["--ray"], ["--format", "json"], ["-"]])
def test_what_needs_an_end_is_refused(run, camera, options):
    assert "--watch" in run("predict", MODEL, camera.folder, "--watch", *options, status=2).err


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_command_sorts_and_lists_across_a_kill(camera, tmp_path):
    call = ["predict", MODEL, camera.folder, "--watch", "-o", camera.output, "--sort-into", tmp_path / "sorted"]
    for number, stop in enumerate([signal.SIGKILL, signal.SIGTERM]):
        with subprocess.Popen([sys.executable, "-m", "handful", *call], stderr=subprocess.PIPE, text=True) as watch:
            try:
                assert "Watching" in watch.stderr.readline()
                camera.drop(f"{number}.png", image(number))
                deadline = time.monotonic() + 60
                while f"{number}.png" not in camera.output.read_text() and time.monotonic() < deadline:
                    time.sleep(0.05)
            finally:
                watch.send_signal(stop)
                watch.communicate()
    assert watch.returncode == 0
    with camera.output.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [Path(row["path"]).name for row in rows] == ["0.png", "1.png"]
    copies = {copy.name: copy.parent.name for copy in (tmp_path / "sorted").glob("*/*")}
    assert copies == {Path(row["path"]).name: row["label"] or "_unknown" for row in rows}
    assert json.loads(ledger_path(camera.output).read_text().splitlines()[0]) == {"version": 1}


def test_a_file_that_is_no_image_is_named_once(camera):
    with camera.watched():
        camera.drop("sound.wav", b"RIFF")
        camera.wait(1)
        camera.wait(1)
    (told,) = camera.told
    assert told.startswith("Left out files that are not images")
    assert "sound.wav" in told

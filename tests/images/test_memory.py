"""The memory budget, made small enough that small images fill it."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from handful.errors import UnreadableImageError
from handful.files import cache_folder
from handful.images import decode, holding_memory, memory, read_bytes
from handful.images.loading import BYTES_A_PIXEL
from tests.images.test_instruments import saved, tiff

NOISE = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
ONE_PICTURE = 100 * 100 * BYTES_A_PIXEL


class Crowd:
    """Counts how many threads are inside `stay` at once."""

    def __init__(self):
        self.inside, self.most = set(), 0

    def stay(self):
        self.inside.add(threading.get_ident())
        time.sleep(0.02)
        self.most = max(self.most, len(self.inside))
        self.inside.discard(threading.get_ident())


def most_at_once(work):
    crowd = Crowd()

    @holding_memory()
    def hold(_):
        work()
        crowd.stay()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, range(8), timeout=60))
    assert memory.PIXELS.used == memory.FILES.used == 0
    return crowd.most


@pytest.mark.parametrize(
    "image",
    [saved(NOISE), saved(NOISE, "WEBP"), tiff(NOISE / 255, photometric="rgb"), NOISE, Image.fromarray(NOISE)],
    ids=["PNG", "WebP", "float TIFF", "array", "PIL"],
)
def test_an_image_over_the_budget_is_held_alone(image, monkeypatch):
    monkeypatch.setattr(memory.PIXELS, "limit", ONE_PICTURE // 2)
    assert most_at_once(lambda: decode(image)) == 1


def test_as_many_as_fit_are_held_together(monkeypatch):
    monkeypatch.setattr(memory.PIXELS, "limit", 4 * ONE_PICTURE)
    together = threading.Barrier(4, timeout=30)
    assert most_at_once(lambda: (decode(saved(NOISE)), together.wait())) <= 4


def test_files_count_too_and_a_thread_never_waits_for_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(memory.PIXELS, "limit", 1)
    monkeypatch.setattr(memory.FILES, "limit", 1)
    (file := tmp_path / "a.png").write_bytes(saved(NOISE))
    assert most_at_once(lambda: read_bytes(file)) == 1
    assert most_at_once(lambda: (decode(NOISE[:9]), decode(read_bytes(file)), read_bytes(file))) == 1


def test_a_damaged_image_gives_its_memory_back():
    with pytest.raises(UnreadableImageError):
        decode(saved(NOISE)[:9000])
    assert memory.PIXELS.used == 0


def test_a_large_image_waits_for_another_process(monkeypatch):
    monkeypatch.setattr(memory.PIXELS, "limit", ONE_PICTURE)
    with ThreadPoolExecutor(1) as pool:
        with FileLock(cache_folder() / memory.LOCK_NAME):  # the system treats a second lock as another process's
            decoded = pool.submit(decode, saved(NOISE))
            time.sleep(0.2)
            assert not decoded.done()
        assert decoded.result(timeout=30).size == (100, 100)


FREED = """
import sys, threading, psutil
from handful.images import decode
bytearray(30_000_000)  # from now on, glibc keeps freed blocks of up to this size for the thread that had them
kept, before = [], psutil.Process().memory_info().rss
def work():
    picture = decode(sys.argv[1])
    kept.append(picture.resize((224, 224), 0))
thread = threading.Thread(target=work)
thread.start(), thread.join()
print(psutil.Process().memory_info().rss - before)
"""


def test_a_thread_gives_a_large_pictures_memory_back_to_the_system(tmp_path):
    pytest.importorskip("psutil")
    Image.new("RGB", (6000, 5000), "red").save(tmp_path / "a.jpg")  # 120 MB of pixels
    assert int(subprocess.check_output([sys.executable, "-c", FREED, tmp_path / "a.jpg"])) < 60_000_000

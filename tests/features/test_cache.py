import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from handful.encoders import Encoder, EncoderSpec
from handful.features import cache
from handful.features.featurizer import Featurizer

SPEC = EncoderSpec("test", "0", 8, (2,))


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path))
    return tmp_path / "embeddings.sqlite"


def opened(spec):
    return closing(Featurizer.of(Encoder(spec, bytes)).open_caches())


def put(key="a"):
    with opened(SPEC) as caches:
        caches.features.write(key, np.array([1.5, 2.5], "<f4").tobytes())


def get(key="a", spec=SPEC):
    with opened(spec) as caches:
        found = caches.features.read(key)
    return None if found is None else np.frombuffer(found, "<f4").tolist()


def test_an_entry_belongs_to_one_way_of_embedding():
    put()
    assert get() == [1.5, 2.5]
    for change in ({"revision": "1"}, {"size": 9}, {"crop": True}, {"precision": "other"}):
        assert get(spec=replace(SPEC, **change)) is None


def test_a_damaged_cache_is_replaced(database):
    database.write_bytes(b"not a database" * 100)
    assert get() is None
    put()
    assert get() == [1.5, 2.5]


def test_a_damaged_entry_is_a_miss(database):
    put()
    database.write_bytes(database.read_bytes().replace(np.float32(2.5).tobytes(), np.float32(9).tobytes()))
    assert get() is None


def test_a_locked_cache_is_passed_by_and_kept(database):
    put()
    with closing(sqlite3.connect(database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        put("b")
    assert (get(), get("b")) == ([1.5, 2.5], None)


def test_a_cache_that_cannot_be_made(database, monkeypatch):
    database.touch()
    monkeypatch.setenv("HANDFUL_CACHE", str(database / "below-a-file"))
    put()
    assert get() is None


def test_a_file_stays_within_its_size(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250_000)
    with closing(cache.Cache("large", "")) as store:
        for key in "abcd":
            store.write(key, bytes(100_000))
    with closing(cache.Cache("large", "")) as store:
        assert [store.read(key) is None for key in "abcd"] == [True, True, False, False]


def test_the_oldest_entries_go(monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    for key in "abc":
        put(key)
    assert [get(key) is None for key in "abc"] == [True, False, False]

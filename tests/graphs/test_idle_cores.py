"""A lone image borrows idle cores. The clocks are simulated, so nothing here depends on the machine's load."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from handful.encoders import open_encoder
from handful.graphs import idle_cores
from handful.graphs.idle_cores import ElasticSession, perhaps_alone


@pytest.fixture
def machine(monkeypatch):
    """Two cores, of which `free` are ours. A run takes a second, and returns its number of threads."""
    machine = SimpleNamespace(free=2, wall=0.0, used=0.0)

    def session(threads):
        def run(outputs, inputs):
            machine.wall, machine.used = machine.wall + 1, machine.used + min(threads, machine.free)
            return threads

        return SimpleNamespace(run=run)

    clocks = SimpleNamespace(perf_counter=lambda: machine.wall, process_time=lambda: machine.used)
    monkeypatch.setattr(idle_cores, "time", clocks)
    monkeypatch.setattr(idle_cores, "available_cores", lambda: 2)
    elastic = ElasticSession(session(1), session)
    machine.runs = lambda count: [elastic.run(None, {}) for _ in range(count)]
    return machine


def test_lone_runs_become_wide_and_those_of_a_batch_never_do(machine):
    assert machine.runs(5) == [1] * 5
    with perhaps_alone():
        assert machine.runs(5) == [1, 1, 2, 2, 2]


def test_a_run_beside_another_request_is_narrow(machine):
    beside = []

    def request():
        with perhaps_alone():
            beside.extend(machine.runs(5))

    with perhaps_alone():
        other = threading.Thread(target=request)
        other.start()
        other.join()
    assert beside == [1] * 5


def test_a_busy_machine_is_seldom_tried_and_is_used_again_once_it_is_idle(machine):
    with perhaps_alone():
        machine.free = 1
        assert machine.runs(300).count(2) <= 9
        machine.free = 2
        assert machine.runs(100)[idle_cores.LONGEST_REST :] == [2] * (100 - idle_cores.LONGEST_REST)


def test_more_threads_change_no_bit_of_the_real_encoders_output():
    """Rounding to 8 bits hides most small differences, so the looks are tried in float32 too."""
    staged = open_encoder(speed="adaptive")
    for encoder in (staged, *staged.coarse, staged.with_patches([6, 11]), open_encoder(speed="exact", size=84)):
        pixels = np.random.default_rng(0).integers(0, 256, (1, encoder.spec.size, encoder.spec.size, 3), np.uint8)
        narrow, *wide = (encoder._open(threads).run(None, {"pixels": pixels}) for threads in (1, 2, 4))
        for outputs in wide:
            np.testing.assert_equal(outputs, narrow)

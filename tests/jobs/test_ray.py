"""Real Ray nodes, on loopback only."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from handful.cli.predict import with_ray_address
from handful.jobs.cluster import private_environment
from handful.jobs.journal import journal_path
from tests.clips.filming import film, visit
from tests.making import pattern

MODEL = Path(__file__).parents[1] / "fixtures" / "model-v1-calibrated.handful"
FILES = 3000
TWO_NODES = """
from ray.cluster_utils import Cluster
cluster = Cluster(enable_token_auth=False)
for _ in range(2):
    cluster.add_node(num_cpus=1, include_dashboard=False, dashboard_agent_listen_port=0)
print(cluster.address, flush=True)
input()
"""
CRASHING = """
import os, sys
def arm():
    sys.addaudithook(lambda event, details: event == "open" and str(details[0]).endswith("wrong.png") and os._exit(1))
"""


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def predict(*arguments, **options):
    command = [sys.executable, "-m", "handful", "predict", MODEL, *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def cluster():
    """The address, the environment and the main processes of two nodes with one core each."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | private_environment(Path(home)) | {"RAY_TMPDIR": home, "RAY_AUTH_MODE": "disabled"}
        command = [sys.executable, "-c", TWO_NODES]
        owner = psutil.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        try:
            address = owner.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            nodes = [process for process in owner.children() if process.name() == "raylet"]
            assert len(nodes) == 2
            yield address, environment, nodes
        finally:
            for process in (*owner.children(recursive=True), owner):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            owner.communicate()


def workers(node):
    found = []
    for process in node.children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith("ray::_answer_block"):
                found.append(process)
    return found


@pytest.mark.slow
def test_two_nodes_give_the_local_rows_though_a_worker_is_killed(cluster, tmp_path):
    address, environment, nodes = cluster
    (tmp_path / "photos").mkdir()
    for number in range(30):
        pattern(number % 5, number, (640, 480)).save(tmp_path / f"{number}.jpg")
    (tmp_path / "7.jpg").write_bytes(b"broken")
    for number in range(FILES):
        (tmp_path / "photos" / f"{number}.jpg").symlink_to(tmp_path / f"{number % 30}.jpg")
    (tmp_path / "photos" / os.fsdecode(b"\xff=\xe7\x8c\xab.jpg")).symlink_to(tmp_path / "1.jpg")
    given = ["photos", "absent.png"]
    assert predict(*given, "-o", "local.jsonl", cwd=tmp_path).wait() == 0

    job = predict(*given, "-o", "ray.jsonl", "--ray", address, cwd=tmp_path, env=environment)
    journal = journal_path(tmp_path / "ray.jsonl")

    def rows():
        assert job.poll() is None, job.stderr.read()
        return journal.read_bytes().count(b"\n") - 1 if journal.exists() else 0

    wait_for(lambda: rows() > 0 and all(map(workers, nodes)))
    workers(nodes[1])[0].kill()
    assert rows() < FILES / 2
    assert "101 unreadable.\n" in job.communicate(timeout=300)[1]
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()


def test_a_local_ray_resumes_a_job_and_outlives_an_image_that_ends_its_worker(run, patterns, tmp_path):
    paths = [patterns / "ant" / "0.png", patterns / "cat", patterns / "ant" / "wrong.png", patterns / "ant" / "1.png"]
    expected = run("predict", MODEL, *paths, "--format", "jsonl").out.splitlines()
    header = {"version": 1, "model": hashlib.sha256(MODEL.read_bytes()).hexdigest()}
    earlier = json.loads(expected[0]) | {"label": "from before"}
    journal_path(output := tmp_path / "a.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(earlier)}\n")
    (tmp_path / "crashing.py").write_text(CRASHING)
    workers_crash = {
        "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"worker_process_setup_hook": "crashing.arm"}})
    }
    environment = os.environ | workers_crash | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    job = predict("--ray", *paths, "-o", output, "--resume", env=environment, stdout=subprocess.PIPE)
    printed, told = job.communicate(timeout=300)
    assert printed == ""
    assert told.endswith("1 unreadable.\n")
    first, *others = output.read_text().splitlines()
    assert "crashed the worker" in json.loads(others[8])["error"]
    assert (json.loads(first)["label"], others[:8], others[9:]) == ("from before", expected[1:9], expected[10:])


@pytest.mark.slow
def test_ray_gives_the_local_rows_of_clips(run, tmp_path):
    pytest.importorskip("av")
    for number, name in enumerate(["ant", "bee"]):
        film(tmp_path / f"{number}.mp4", visit(name))
    job = predict("--ray", tmp_path, "--per", "frame", "--format", "jsonl", stdout=subprocess.PIPE)
    printed, _ = job.communicate(timeout=300)
    assert printed == run("predict", MODEL, tmp_path, "--per", "frame", "--format", "jsonl").out


@pytest.mark.parametrize(
    ("after", "is_address"),
    [
        ("auto", True),
        ("head:6379", True),
        ("ray://head:10001", True),
        ("photos", False),
        ("-o", False),
        ("a/b:1", False),
    ],
)
def test_the_address_may_be_left_out(after, is_address):
    assert with_ray_address(["m", "--ray", after]) == ["m", "--ray" if is_address else "--ray=local", after]
    assert with_ray_address(["m", "--ray"]) == ["m", "--ray=local"]

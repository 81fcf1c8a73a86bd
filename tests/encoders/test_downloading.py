import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download, scan_cache_dir, try_to_load_from_cache

from handful import HandfulError
from handful.encoders.weights import downloaded

CONTENT = np.random.default_rng(0).bytes(3_000_000)
COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self, start=0):
        self.send_response(403 if "private" in self.path else 206 if start else 200)
        if "sizeless" not in self.path:
            self.send_header("Content-Length", str(len(CONTENT) - start))
        self.send_header("ETag", '"tag"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.starts.append(start)
        self.do_HEAD(start)
        self.wfile.write(bytes(len(CONTENT)) if "wrong" in self.path else CONTENT[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def starts(tmp_path, monkeypatch):
    """A stand-in for the Hub, and the first byte of each download from it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.starts = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server.starts
        server.shutdown()


def download(repository="maker/network"):
    return downloaded(repository, COMMIT, "weights", hashlib.sha256(CONTENT).hexdigest(), 3)


def test_a_download_states_its_size_happens_once_and_is_found_by_the_hubs_client(starts, capsys, tmp_path):
    path = download()
    assert "Downloading weights of maker/network, once: 3 MB." in capsys.readouterr().err
    assert download().read_bytes() == CONTENT
    assert hf_hub_download("maker/network", "weights", revision=COMMIT, local_files_only=True) == str(path)
    assert (starts, capsys.readouterr().err) == ([0], "")
    assert scan_cache_dir(tmp_path).size_on_disk == len(CONTENT)


@pytest.mark.parametrize("repository", ["maker/sizeless", "maker/wrong"])
def test_a_faulty_mirror_leaves_no_wrong_file_for_other_programs(starts, repository):
    try:
        assert download(repository).read_bytes() == CONTENT  # newer clients need no size
    except HandfulError:
        assert try_to_load_from_cache(repository, "weights", revision=COMMIT) is None


def test_an_empty_file_in_the_hubs_cache_is_replaced(starts, tmp_path):
    (folder := tmp_path / "models--maker--network" / "snapshots" / COMMIT).mkdir(parents=True)
    (folder / "weights").touch()
    assert download().read_bytes() == (folder / "weights").read_bytes() == CONTENT


def test_an_interrupted_download_leaves_nothing_that_passes_for_the_file(starts, monkeypatch):
    def interrupted(_, file, **__):
        file.write(CONTENT[:1_000_000])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("huggingface_hub.file_download.http_get", interrupted)
        download()
    assert try_to_load_from_cache("maker/network", "weights", revision=COMMIT) is None
    assert download().read_bytes() == CONTENT


def test_a_failed_download_names_its_cause(starts):
    with pytest.raises(HandfulError, match=r"403 Forbidden.*--encoder FOLDER"):
        download("maker/private")

"""Other people's servers, such as nginx, started on loopback for one test."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.web.firefox import eventually


def required(name):
    """The program's path. Without it the test is skipped, or in CI fails."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {name} on PATH")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(command, port):
    """Runs the command, and enters once it listens."""

    def listens():
        assert process.poll() is None, f"{command[0]} has stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(list(map(str, command))) as process:
        try:
            eventually(listens)
            yield process
        finally:
            process.terminate()

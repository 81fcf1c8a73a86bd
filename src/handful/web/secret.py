"""The secret in a review's address, which keeps the machine's other accounts out.

It is the first part of every path. A cookie would not do: browsers send it to every port of a host, and so to a
server that another account runs.
"""

import hmac
import html
import os
import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from handful.files import locked

KEY_BYTES = 32
OPENING_SECONDS = 60  # for a browser to start and read the page that forwards it


def secret_of(source: Path) -> str:
    """The same for one user and one source, so that bookmarks and open pages outlast a restart."""
    return hmac.new(_users_key(), os.fsencode(source.resolve()), "sha256").hexdigest()[:32]


def _users_key() -> bytes:
    """It is not kept in the cache, which accounts may share. If it cannot be kept at all, it lasts for this run."""
    file, key = user_state_path("handful") / "review.key", secrets.token_bytes(KEY_BYTES)
    with suppress(OSError), locked(file):
        if file.is_file() and _is_private(file) and file.stat().st_size == KEY_BYTES:
            return file.read_bytes()
        file.unlink(missing_ok=True)
        file.touch(0o600, exist_ok=False)
        file.write_bytes(key)
    return key


def _is_private(file: Path) -> bool:
    """Windows has no such modes, and keeps a user's own folders private."""
    return os.name == "nt" or (file.stat().st_uid == os.getuid() and not file.stat().st_mode & 0o077)


@contextmanager
def opened_in_browser(url: str) -> Iterator[None]:
    """Open an address without putting it on a command line, which every account can read.

    The browser is given a private file that forwards it. The file lies openly in the home folder, because a sandboxed
    browser, such as Ubuntu's, can read neither hidden folders nor the temporary one.
    """
    try:
        descriptor, name = tempfile.mkstemp(".html", "handful-review-", Path.home())
    except OSError:  # the user can still follow the printed address
        yield
        return
    page = Path(name)
    removal = threading.Timer(OPENING_SECONDS, page.unlink, kwargs={"missing_ok": True})
    try:
        with os.fdopen(descriptor, "w") as stream:
            stream.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">')
        removal.start()
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()  # some browsers block
        yield
    finally:
        removal.cancel()
        page.unlink(missing_ok=True)

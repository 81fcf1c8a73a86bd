"""A temporary folder for the images that come packed, and the limits on what may be written to it."""

import atexit
import shutil
import tempfile
from pathlib import Path

from handful.errors import InputError

MAX_FILES = 60_000  # a model's 20,000 examples, with their test images and the file that macOS adds for each
MAX_BYTES = 20 * 10**9
MAX_GROWTH = 50  # photos hardly shrink when packed, and uncompressed scans about tenfold
FREE_BYTES = 100 * 10**6  # this much may be unpacked whatever the growth

_packed_in: dict[str, str] = {}  # by temporary folder, the file whose content it holds


def scratch_folder(packed: Path) -> Path:
    """A new private folder for the content of the file `packed`. It is removed when the process ends."""
    folder = Path(tempfile.mkdtemp(prefix="handful-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    _packed_in[str(folder)] = str(packed)
    return folder


def as_given(text: str) -> str:
    """A path or a message with each temporary folder named after what was unpacked: `photos.zip/cat/1.jpg`."""
    for folder, packed in reversed(_packed_in.items()):  # a later one may have been packed in an earlier one
        text = text.replace(folder, packed)
    return text


def check_unpacked(files: int, size: int, packed_size: int) -> None:
    """Refuse content past the limits. Sizes are in bytes."""
    if files > MAX_FILES:
        excess = f"holds over {MAX_FILES:,} files"
    elif size > MAX_BYTES:
        excess = f"unpacks to over {MAX_BYTES // 10**9} GB"
    elif size > FREE_BYTES + MAX_GROWTH * packed_size:
        excess = f"unpacks to over {MAX_GROWTH} times its size"
    else:
        return
    raise InputError(f"it {excess}, which is the limit. If you trust it, unpack it and give the folder.")

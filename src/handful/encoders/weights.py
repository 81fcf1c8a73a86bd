"""Official weights, from the Hugging Face Hub or from a folder. They are checked, and read one array at a time."""

import hashlib
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from handful.encoders.encoder import Encoder
from handful.errors import EncoderError

WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class Weights:
    """The arrays of a safetensors file, by name."""

    path: Path

    def __getitem__(self, name: str) -> np.ndarray:
        from safetensors import safe_open

        with safe_open(self.path, "numpy") as file:  # closing it gives back the memory of what was read
            array: np.ndarray = file.get_tensor(name)
        return array

    def rows(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """`self[name][numbers]`, without reading the other rows."""
        from safetensors import safe_open

        wanted, places = np.unique(numbers, return_inverse=True)
        with safe_open(self.path, "numpy") as file:
            table = file.get_slice(name)
            rows = np.concatenate([table[number : number + 1] for number in wanted.tolist()])
        return rows[places.reshape(numbers.shape)]


@dataclass(frozen=True)
class OfficialRelease(ABC):
    """A published network, pinned to a commit and to the SHA-256 of its weights. Calling it gives its encoder.

    Attributes:
        width: The length of its tokens.
        unrounded: The products that stay in float32 at every speed. A few of their inputs are so large that 256
            levels would round all the others to nothing.
        megabytes: The size of the download.
    """

    name: str
    commit: str
    sha256: str
    width: int
    unrounded: tuple[str, ...] = ()
    repository: str = ""
    megabytes: int = 0

    @abstractmethod
    def __call__(self, *, speed: str, crop: bool = False, weights: Path | None = None) -> Encoder:
        """`weights` is the file to use in place of the download."""

    def download(self) -> Path:
        return downloaded(self.repository, self.commit, WEIGHTS_FILE, self.sha256, self.megabytes)

    def read(self, weights: Path | None) -> Weights:
        return Weights(checked(weights, self.sha256) if weights else self.download())


def downloaded(repository: str, commit: str, name: str, sha256: str, megabytes: int) -> Path:
    """A file in the Hub's cache, where other programs find it too. No request is made once it is there and sound."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, name, revision=commit)
        if isinstance(cached, str) and _keep_if_sound(Path(cached), sha256):
            return Path(cached)
        if not constants.HF_HUB_OFFLINE:
            sys.stderr.write(f"Downloading {name} of {repository}, once: {megabytes:,} MB.\n")
        path = Path(hf_hub_download(repository, name, revision=commit))
        if not _keep_if_sound(path, sha256):
            raise ValueError("the server sent another file than the official one")
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = error.__cause__ or error  # the client's own message only says that the file is not in its cache
        reason = str(cause).strip().partition("\n")[0].rstrip(".")
        raise EncoderError(
            f"{repository} is not on this machine and could not be downloaded ({type(cause).__name__}: {reason}): "
            f"mend that and try again, or copy {name} from huggingface.co/{repository} into a folder "
            "and pass --encoder FOLDER."
        ) from error
    return path


def _keep_if_sound(path: Path, sha256: str) -> bool:
    """A wrong file is taken out of the Hub's cache, where it would break other programs too."""
    if digest(path) == sha256:
        return True
    path.resolve().unlink()  # the cache links to its files where it can
    path.unlink(missing_ok=True)
    return False


def checked(path: Path, sha256: str) -> Path:
    if digest(path) != sha256:
        raise EncoderError(f"An encoder's file is damaged: delete {path.resolve()} and try again.")
    return path


def digest(path: Path) -> str:
    """The file's SHA-256. A process reads an unchanged file only once."""
    status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_mtime_ns)


@cache
def _digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

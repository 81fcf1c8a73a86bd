"""Fetches an archive once, and only keeps it if its checksum is right."""

import hashlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from handful.errors import InputError
from handful.files import cache_folder, replacing
from handful.progress import Progress, silent


@dataclass(frozen=True)
class Download:
    address: str
    sha256: str

    def fetch(self, progress: Progress = silent) -> Path:
        file = cache_folder() / "downloads" / self.address.rsplit("/", 1)[-1]
        if file.is_file() and self._is_whole(file):
            return file
        cure = "try again, or download it yourself and give its path"
        with replacing(file) as partial:
            try:
                with urlopen(self.address, timeout=60) as response, partial.open("wb") as stream:
                    total = response.length
                    while chunk := response.read(2**20):
                        stream.write(chunk)
                        progress(f"Downloading {file.name}", stream.tell(), total)
            except (OSError, HTTPException) as error:
                raise InputError(f"{self.address} could not be downloaded ({error}): {cure}.") from None
            if not self._is_whole(partial):
                raise InputError(f"What came from {self.address} has the wrong checksum: {cure}.")
        return file

    def _is_whole(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256


CIFAR_100 = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
    "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
)

"""How the time to read a table grows with its rows, and how quickly an archive past the limits is refused. POSIX only.

python -m benchmarks.files.reading_sources
"""

import gzip
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

from handful.sources import find_examples

ROWS = (10_000, 100_000)
TABLES = {
    "paths.csv": ("path,label\n", "images/{folder}/{number}.jpg,{folder}\n"),
    "ids.csv": ("id,label\n", "{number},{folder}\n"),
    "paths.jsonl": ("", '{{"file_name": "images/{folder}/{number}.jpg", "label": "{folder}"}}\n'),
}
REFUSE = """
import resource, sys, time
from handful.errors import InputError
from handful.sources import find_examples
try:
    find_examples(sys.argv[1])
except InputError as error:
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{time.process_time():.2f} s of processor, {megabytes:.0f} MB:{str(error).partition(':')[2]}")
"""


def seconds_to_read(root: Path, rows: int) -> dict[str, float]:
    for folder in range(100):
        (root / "images" / f"c{folder}").mkdir(parents=True)
    for number in range(rows):
        (root / "images" / f"c{number % 100}" / f"{number}.jpg").touch()
    for name, (header, row) in TABLES.items():
        (root / name).write_text(header + "".join(row.format(folder=f"c{n % 100}", number=n) for n in range(rows)))
    seconds = {}
    for name in (*TABLES, "images"):
        start = time.process_time()
        found = find_examples(root / name, limited=False)
        seconds[name] = time.process_time() - start
        assert len(found.paths) == rows
    return seconds


def write_oversized(root: Path) -> None:
    """Archives with too many files, and archives of zeros."""
    entry = struct.pack("<4s24xH16x", b"PK\x01\x02", 1) + b"a"
    with (root / "million files.zip").open("wb") as file:
        for _ in range(1000):
            file.write(entry * 1000)
        file.write(struct.pack("<4s4x2H2L2x", b"PK\x05\x06", 0xFFFF, 0xFFFF, len(entry) * 10**6, 0))
    with zipfile.ZipFile(root / "zeros.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(20):
            archive.writestr(f"a/{number}.png", bytes(10**7))
    headers = b"".join(tarfile.TarInfo(f"a/{number}.png").tobuf() for number in range(1000))
    (root / "million files.tar.gz").write_bytes(gzip.compress(headers) * 1000)
    member = tarfile.TarInfo("a/1.png")
    member.size = 2**24
    (root / "zeros.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(member.size)) * 2000)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_oversized(root)
        for archive in sorted(root.iterdir()):
            print(archive.name, subprocess.check_output([sys.executable, "-c", REFUSE, archive], text=True), end="")
        seconds_to_read(root / "warm-up", 100)
        few, many = (seconds_to_read(root / str(rows), rows) for rows in ROWS)
        for name in few:
            print(f"{name}: {few[name]:.2f} s and {many[name]:.2f} s of processor, {many[name] / few[name]:.1f} times")


if __name__ == "__main__":
    main()

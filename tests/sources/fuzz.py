"""Feed one reader damaged files for some processor time, and report each traceback, hang or stray write. POSIX only.

    python -m tests.sources.fuzz READER [SECONDS] [SEED]

It prints the file that holds each failing input. After a crash of the process, that input is the file `input.*`.
"""

# ruff: noqa: T201
import io
import json
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from pathlib import Path

from handful.errors import InputError, ModelFileError
from handful.features.clips import example_moments, frames_at
from handful.features.samples import Sample
from handful.images import decode, find_reading
from handful.images.capture import read_capture
from handful.model.events import taken_of
from handful.model.listing import StoredExamples, find_source
from handful.model.options import FitOptions
from handful.sources import SourceOptions, find_examples
from handful.sources.inventory import input_rows, source_rows
from tests.clips import filming
from tests.images import test_colour_codes as codes
from tests.images import test_decoding as decoding
from tests.images import test_instruments as images
from tests.images import test_like_the_examples as like
from tests.images.test_capture import BEYOND_PILLOW
from tests.objects import exports as box_exports
from tests.objects import test_reading as boxes
from tests.sources import packing
from tests.sources import test_archives as archives
from tests.sources import test_exports as known
from tests.sources import test_nesting as nesting
from tests.sources import test_other_tools as tables

HANG_SECONDS = 10  # of processor time
PIECES = [
    *(
        b"\0",
        b"\xff\xff\xff\x7f",
        b"\xff" * 4,
        b"\0" * 4,
        b"../",
        b"/",
        b"\\",
        b'"',
        b",",
        b"\n",
        b"\t",
        b" ",
        b"[]",
        b"{}",
    ),
    *(b"null", b"-1", b"9" * 9, b"1e999", b"\\ud800", b"\\u0000", b".png", b"label", b"path", b"[" * 2000, b"x" * 300),
]


def seeds(reader):
    """The ending of the reader's files, and sound files to start from."""
    exports = [*tables.EXPORTS.values(), *tables.SEVERAL.values()]
    texts = [text.encode() for text in exports if isinstance(text, str)]
    planes = images.np.stack([images.COUNTS[:6, :6] + 1] * 3)
    pictures = [{"bytes": packing.PNG, "path": "a.png"}] * 2
    listed = packing.zipped(archives.FILES | {"metadata.csv": "path,label\ncat/1.png,a\n"})
    return {
        "text": ("csv", [text for text in texts if text[:1] not in b"[{"]),
        "json": ("json", [text for text in texts if text[:1] in b"[{"]),
        "xlsx": ("xlsx", [book for book in exports if isinstance(book, bytes)]),
        "xls": ("xls", [(Path(__file__).parent / "stored" / "labels.xls").read_bytes()]),
        "ods": ("ods", [packing.ods(tables.ROWS)]),
        "parquet": ("parquet", [packing.parquet({"image": pictures, "label": [0, 1]}, ["a", "b"])]),
        "zip": ("zip", [listed, *(data for name, data in archives.ARCHIVES.items() if "zip" in name.lower())]),
        "tar": ("tar", [data for name, data in archives.ARCHIVES.items() if "zip" not in name.lower()]),
        "export": ("csv", [text.encode() for text in known_exports()]),
        "folder": ("folder.zip", list(map(packing.zipped, folders()))),
        "shards": ("folder.zip", [packing.zipped(shards())]),
        "boxes": ("boxes.folder.zip", list(map(packing.zipped, annotated_folders()))),
        "decisions": ("folder.zip", list(map(packing.zipped, reviewed_folders()))),
        "stack": ("image", [*(write(planes) for write in images.STACKS.values()), images.tiff(planes[0] / 7)]),
        "raw": ("image", [*images.RAW_FILES.values(), *BEYOND_PILLOW.values()]),
        "measured": ("image", measured_files()),
        "picture": ("image", picture_files()),
        "clip": ("mp4", clip_files()),
    }[reader]


def known_exports():
    one_hot, timelapse = known.one_hot(["cap", "label", "date"]), known.TIMELAPSE.replace("south", "images")
    return [*known.CORRECTED.values(), *map(known.with_splits, known.SPLITS), one_hot, timelapse]


def folders():
    """Nested classes, splits, masks, other files and boxes."""
    photo = decoding.saved(nesting.photo(8), "JPEG")
    masks = {f"a/1_mask.{kind.lower()}": decoding.saved(nesting.mask(), kind) for kind in ("PNG", "BMP", "TIFF", "GIF")}
    layouts = [
        nesting.HEADINGS,
        "cat/train cat/test dog/train",
        "site1/cat site1/dog site2/cat",
        "train/a test/a gt/a",
    ]
    nested = [{f"{folder}/{n}.png": packing.PNG for folder in layout.split() for n in (1, 2)} for layout in layouts]
    others = {"a/1.jpg": photo, "b/2.jpg": photo, "b/.3.jpg.icloud": "x", "b/4.avi": "x"}
    return [*(others | {name: mask} for name, mask in masks.items()), *nested, *known.BOXES.values()]


def shards():
    return {f"data/train-0000{n}-of-00002.parquet": known.shard(n) for n in (0, 1)}


def annotated_folders():
    for writer in box_exports.WRITERS:
        with tempfile.TemporaryDirectory() as name:
            boxes.write_images(folder := Path(name), boxes.FRAMES)
            writer(folder, boxes.FRAMES)
            yield {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}


def reviewed_folders():
    """One image, so that most changes fall in the decisions file of each version."""
    tests = Path(__file__).parents[1]
    files = [*tests.glob("release/stored*/reviewed/handful-decisions.json"), tests / "fixtures" / "decisions-v3.json"]
    image = (tests / "release/stored/reviewed/ant/wrong.png").read_bytes()
    return [{"emmet/1.png": image, "handful-decisions.json": file.read_bytes()} for file in files]


def damaged(content, generator, is_folder=False):
    """A few small changes. Half of the time a container is changed inside, so that its checksums still hold.

    A ZIP that only stands for a folder is always changed inside.
    """
    if content.startswith(b"PK") and (is_folder or generator.random() < 0.5):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = {entry.filename: archive.read(entry) for entry in archive.infolist()}
        name = generator.choice(list(parts))
        if generator.random() < 0.3:
            parts[changed(name.encode(), generator).decode(errors="replace").lstrip("\0") or "x"] = parts.pop(name)
        else:
            parts[name] = changed(parts[name], generator)
        return packing.zipped(parts, zipfile.ZIP_STORED)
    content = changed(content, generator)
    return with_tar_checksums(content) if b"ustar" in content else content


def changed(content, generator):
    used = len(content.rstrip(b"\0"))
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(min(used, generator.choice([600, used, used])) + 1)
        start = generator.randrange(used + 1)
        piece = generator.choice([generator.randbytes(1), generator.choice(PIECES), content[start : start + 12]])
        dropped = generator.choice([len(piece), len(piece), 0, generator.randrange(12)])
        content = content[:at] + piece + content[at + dropped :]
    return content


def with_tar_checksums(content):
    content = bytearray(content)
    for at in range(0, len(content) - 511, 512):
        if content[at + 257 : at + 262] == b"ustar":
            content[at + 148 : at + 156] = b" " * 8
            content[at + 148 : at + 155] = b"%06o\0" % sum(content[at : at + 512])
    return bytes(content)


class Finding(BaseException):
    """Not an `Exception`, which the readers would turn into their own error."""


def measured_files():
    with_gaps = [content for content in like.WITH_GAPS.values() if isinstance(content, bytes)]
    bands = [write(like.GRAIN[:6, :6]) for write in like.FOUR_BANDS.values()]
    return [*with_gaps, *bands, like.png(like.GRAIN[:6, :6].astype(int) * 9)]


def picture_files():
    pixels = like.GRAIN[:8, :8, :3]
    turned = [decoding.saved(pixels, kind, exif=decoding.exif(6)) for kind in decoding.FORMATS]
    return [*turned, *(write(pixels, 9, 16) for write in (codes.avif, codes.heic, codes.png))]


def clip_files():
    """Every container, and a phone's turned clip of a variable rate with its index first."""
    pictures = [filming.scene(name).resize((32, 32)) for name in filming.visit("ant", 2, 2, 2)]
    endings = ("mp4", "mov", "avi", "mkv", "webm", "ts", "wmv", "flv", "mpg")
    phone = {"turn": 90, "moments": [0, 0.1, 0.7, 0.8, 2, 2.1], "options": {"movflags": "faststart"}}
    with tempfile.TemporaryDirectory() as name:
        for ending, more in [*((ending, {"rate": 2}) for ending in endings), ("mp4", phone)]:
            yield filming.film(Path(name, f"clip.{ending}"), pictures, second=0, **more).read_bytes()


def read_clip(file):
    """As an answer, an example and the review page do. The rows must be fit for JSON."""
    taken = taken_of(Sample(file))
    json.dumps([taken.clock(), taken.clock(taken.length), taken.length], allow_nan=False)
    moments, _ = example_moments(file)
    for sample in frames_at(file, moments):
        json.dumps(sample.time, allow_nan=False)
        sample.picture()
    Sample(file, time=moments[-1]).picture()


def hang(*_):
    raise Finding("a hang")


def forbid_writes_outside(folder):
    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int)
        if (writes or event == "os.mkdir") and not os.path.normpath(os.fsdecode(arguments[0])).startswith(str(folder)):
            raise Finding(f"a write to {arguments[0]}")

    sys.dont_write_bytecode = True
    sys.addaudithook(watch)


def attempt(file, generator):
    if file.suffix == ".image":
        read_capture(file.read_bytes())
        decode(file, reading=find_reading([file]))
    elif file.suffix == ".mp4":
        read_clip(generator.choice([file, file.read_bytes()]))  # `serve` is given the content
    elif file.name == "input.boxes.folder.zip":
        find_examples(file, split="train", with_boxes=True)
    else:
        choices = {"unclear_rows": ["skip", "join"], "class_level": ["2", "last", "all"], "split": ["val", "all"]}
        options = SourceOptions(**{name: generator.choice([None] * 6 + values) for name, values in choices.items()})
        if generator.random() < 0.2:
            list(input_rows(file, options))
        else:
            list(source_rows(find_source(StoredExamples(file, options=options), FitOptions())[0], file))


def main(reader, seconds="600", seed="0"):
    (ending, sound), generator = seeds(reader), random.Random(int(seed))
    sound = list(sound)
    work = Path(tempfile.mkdtemp(prefix=f"fuzz-{reader}-"))
    file = packing.write(work / "set", tables.NAMES) / f"input.{ending}"
    tempfile.tempdir = str(work / "unpacked")
    os.environ["HANDFUL_CACHE"] = str(work / "cache")
    forbid_writes_outside(work)
    signal.signal(signal.SIGPROF, hang)
    runs, accepted, findings, end = 0, 0, set(), time.process_time() + float(seconds)
    while time.process_time() < end:
        shutil.rmtree(work / "unpacked", ignore_errors=True)
        (work / "unpacked").mkdir()
        file.write_bytes(damaged(generator.choice(sound), generator, ending.endswith("folder.zip")))
        runs += 1
        os.utime(file, (runs, runs))  # so that it is unpacked anew
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            attempt(file, generator)
            accepted += 1
        except (InputError, ModelFileError):
            pass
        except BaseException as error:
            place = re.sub(r"\s+", " ", traceback.format_tb(error.__traceback__)[-1])
            if place not in findings:
                findings.add(place)
                print(shutil.copy(file, work / f"{runs}.{ending}"), repr(error)[:200], place, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{reader}: {runs} runs, {accepted} read, {len(findings)} findings, {time.process_time():.0f} s of processor")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

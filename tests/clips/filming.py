"""Photos with a time, and clips, as a camera writes them."""

import csv
import io
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np
from PIL import ExifTags, Image

from tests import making

KINDS = {"ant": 0, "bee": 1, "empty": 2}
NOON = datetime(2024, 5, 1, 12)


def scene(name):
    """The plain pattern of a class, which is more typical than any example. Any other name gives an unknown one."""
    blocks = np.random.default_rng(KINDS.get(name, 9)).uniform(40, 215, (4, 4, 3))
    return Image.fromarray(blocks.astype(np.uint8)).resize(making.pattern(0, 0).size, Image.Resampling.NEAREST)


def photo(path, name, second=None, camera=None):
    """Of a picture, or of the scene with this name. `second` counts from noon."""
    exif = Image.Exif()
    if second is not None:
        stamp = (NOON + timedelta(seconds=second)).strftime("%Y:%m:%d %H:%M:%S")
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = stamp
    if camera:
        exif[ExifTags.Base.Model] = camera
    path.parent.mkdir(parents=True, exist_ok=True)
    (scene(name) if isinstance(name, str) else name).save(path, exif=exif, quality=95)
    return path


def film(path, pictures, rate=10, moments=None, turn=0, second=None, options=None):
    """A clip of pictures or of the names of scenes. With a `turn`, it is stored sideways, as a phone does."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    codec = {".webm": "libvpx", ".avi": "mjpeg"}.get(path.suffix.lower(), "libx264")
    with av.open(str(path), "w", options=options or {}) as container:
        if second is not None:
            container.metadata["creation_time"] = (NOON + timedelta(seconds=second)).isoformat() + "Z"
        stream = container.add_stream(codec, rate, options={"preset": "veryfast"} if codec == "libx264" else {})
        stream.pix_fmt, stream.thread_count = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1
        tick = stream.codec_context.time_base = Fraction(1, 1000 if moments else rate)
        if turn:
            stream.set_display_rotation(turn)
        for number, given in enumerate(pictures):
            picture = (scene(given) if isinstance(given, str) else given).rotate(-turn, expand=True)
            if number == 0:
                stream.width, stream.height = picture.size
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(1000 * moments[number]) if moments else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def visit(name, before=20, during=5, after=25):
    return ["empty"] * before + [name] * during + ["empty"] * after


def table(printed):
    return list(csv.DictReader(io.StringIO(printed.out)))

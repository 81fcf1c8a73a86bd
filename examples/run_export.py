"""Answer images with a file from `handful export`, ordinary or portable. This needs only onnxruntime and Pillow.

python run_export.py parts.onnx a.jpg b.jpg

The answers are those of `handful predict` only if the pixels are, so most of this script reads the image as the model
does. What Pillow alone cannot read in that way, such as a stack or 16-bit colour, gets an error and no answer.
"""

import io
import json
import os
import sys
from contextlib import suppress
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import

import numpy as np
import onnxruntime
from PIL import Image, ImageCms, ImageOps

USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16, 24, 31, 32)]
TIFF_BITS, TIFF_NO_DATA = 258, 42113


class OutOfScaleError(ValueError):
    """The values lie so far from the examples' that the image is unknown, whatever it shows."""


def read(path: str, metadata: dict[str, str]) -> Image.Image:
    """Upright 8-bit sRGB pixels."""
    picture, reading = Image.open(path), json.loads(metadata.get("reading", "{}"))
    tags, is_measured = getattr(picture, "tag_v2", {}), picture.mode[0] in "IF"
    is_deep = any(";16" in str(tile.args) for tile in picture.tile) or np.max(tags.get(TIFF_BITS, 8)) > 8
    is_stack = picture.format == "TIFF" and (picture.n_frames > 1 or reading.get("alpha") == "channel")
    if is_stack or (is_deep and not is_measured and picture.format != "BMP"):
        raise ValueError("stacks and colour of over 8 bits need handful predict")
    if "least_jpeg_side" in metadata:  # decode a large JPEG at reduced size, as the model's examples were
        picture.draft(None, (int(metadata["least_jpeg_side"]),) * 2)
    no_data, picture = float(tags.get(TIFF_NO_DATA, "nan")), ImageOps.exif_transpose(picture)
    return in_srgb(on_scale(np.asarray(picture), no_data, reading) if is_measured else picture, picture.info)


def on_scale(values: np.ndarray, no_data: float, reading: dict[str, Any]) -> Image.Image:
    """Grey measurements, between the black and the white of the model's examples."""
    is_float = values.dtype.kind == "f"
    is_valid = np.isfinite(values) & (values != no_data)
    valid = values[is_valid].astype(float)
    kinds = ["float grey", "integer grey"][:: 1 if is_float else -1]
    if values.dtype.itemsize == 2 and not (values % 257).any():  # it was widened from 8 bits
        black, white = 0, 65535
    elif kind := next((kind for kind in kinds if kind in reading.get("levels", {})), None):
        black, white = reading["levels"][kind]
        lowest, highest = reading.get("reach", {}).get(kind, (black, white))
        spans_outside = np.maximum(lowest - valid, valid - highest)[valid != 0] / (white - black)
        if (spans_outside > 1).sum() > 0.002 * valid.size or (spans_outside > 3).sum() >= 9:
            raise OutOfScaleError
    else:  # a model of ordinary pictures scales each such image by itself
        peak = valid.max()
        white = next((white for white in [1] * is_float + USUAL_WHITES if white >= peak), peak)
        black, white = min(valid.min(), 0), white if peak >= white / 8 else peak
    levels = (np.where(is_valid, values.astype(float), black).clip(black, white) - black) * (255 / (white - black))
    return Image.fromarray(np.rint(levels).astype(np.uint8))


def in_srgb(picture: Image.Image, info: dict[Any, Any]) -> Image.Image:
    """Apply the colour profile or the gamma, and lay what is transparent on a background."""
    mode = "L" if picture.mode in ("1", "L", "LA") else "CMYK" if picture.mode == "CMYK" else "RGB"
    with_alpha = picture.convert("RGBA") if picture.has_transparency_data else None
    picture, alpha = (with_alpha or picture).convert(mode), with_alpha and with_alpha.getchannel("A")
    if info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a faulty profile too
            profile, srgb = io.BytesIO(info["icc_profile"]), ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, profile, srgb, outputMode="RGB")
    elif info.get("gamma") and "srgb" not in info and abs((exponent := 1 / (2.2 * info["gamma"])) - 1) >= 0.05:
        picture = picture.point(lambda level: round(255 * (level / 255) ** exponent))
    picture = picture.convert("RGB")
    if alpha is None or alpha.getextrema()[0] == 255:
        return picture
    on_white = Image.composite(picture, Image.new("RGB", picture.size, "white"), alpha)
    ink = (255 - np.asarray(on_white)).sum(axis=(0, 1)).max()
    is_too_pale = ink < 16 * np.asarray(alpha).sum() / 255  # as a white logo is
    return Image.composite(picture, Image.new("RGB", picture.size, "black"), alpha) if is_too_pale else on_white


def as_input(picture: Image.Image, declared: Any, metadata: dict[str, str]) -> np.ndarray:
    """The ordinary file takes bytes of any size. The portable one takes planes of floats, at one size."""
    if declared.type == "tensor(uint8)":
        if isinstance(declared.shape[1], int) and declared.shape[1:3] != [picture.height, picture.width]:
            raise ValueError(f"this detector takes only frames of {declared.shape[2]}×{declared.shape[1]}")
        return np.asarray(picture)[None]
    if metadata.get("crop") == "centre":
        side = min(picture.size)
        left, top = ((length - side) // 2 for length in picture.size)
        picture = picture.crop((left, top, left + side, top + side))
    height, width = declared.shape[2:]
    for size in ((width, picture.height), (width, height)):  # in the model's order
        picture = picture.resize(size, Image.Resampling.BICUBIC)
    return np.asarray(picture, np.float32).transpose(2, 0, 1)[None]


def answer(session: onnxruntime.InferenceSession, path: str) -> dict[str, Any]:
    metadata, names = session.get_modelmeta().custom_metadata_map, [output.name for output in session.get_outputs()]
    unanswered = {"decision": "review"} if "decisions" in metadata else {}
    try:
        picture = read(path, metadata)
        image = as_input(picture, session.get_inputs()[0], metadata)
    except OutOfScaleError:
        return {"unknown": True} | unanswered
    except (OSError, ValueError) as error:
        return {"error": str(error)} | unanswered
    found = dict(zip(names, session.run(None, {"image": image}), strict=True))
    if "boxes" in found and image.dtype != np.uint8:  # back from the portable file's size to the picture's
        found["boxes"] *= np.tile(np.divide(picture.size, image.shape[:1:-1]), 2)
    return row_of(found, metadata)


def row_of(found: dict[str, np.ndarray], metadata: dict[str, str]) -> dict[str, Any]:
    """One image's outputs, in words."""
    classes = json.loads(metadata["classes"])
    if "boxes" in found:
        columns = [found[name].ravel().tolist() for name in ("is_object", "object_score", "is_unknown")]
        boxes, chances = found["boxes"].reshape(-1, 4).tolist(), found["probabilities"].reshape(-1, len(classes))
        objects = [
            {"closest": classes[own.argmax()], "unknown": bool(is_unknown), "box": box, "object_score": score}
            for is_object, score, is_unknown, box, own in zip(*columns, boxes, chances, strict=True)
            if is_object
        ]
        return {"objects": objects}
    closest = classes[found["probabilities"].argmax()]
    row = {"closest": closest, "unknown": bool(found["is_unknown"].item()), "score": found["unknown_score"].item()}
    if "decision" in found:
        row["decision"] = json.loads(metadata["decisions"])[int(found["decision"].item())]
        row |= {name: found[name].item() for name in ("defect_score", "x", "y")}
    return row


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(sys.argv[1])
    for path in sys.argv[2:]:
        print(json.dumps({"path": path} | answer(session, path)))

"""Classify images with a file from `handful export`. This needs only onnxruntime and Pillow.

python run_export.py parts.onnx a.jpg b.jpg
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
classes = json.loads(metadata["classes"])
for path in sys.argv[2:]:
    picture = Image.open(path)
    if "least_jpeg_side" in metadata:  # decode a large JPEG at reduced size, as the model's examples were
        picture.draft(None, (int(metadata["least_jpeg_side"]),) * 2)
    image = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))[None]
    probabilities, score, unknown = session.run(["probabilities", "unknown_score", "is_unknown"], {"image": image})
    answer = {"closest": classes[probabilities.argmax()], "unknown": bool(unknown[0]), "score": float(score[0])}
    print(json.dumps({"path": path} | answer))

"""Runs a portable export in OpenCV or OpenVINO, for export_agreement.py. It needs no Handful.

python other_runtimes.py RUNTIME FILE.onnx PIXELS SHAPE OUTPUT...

PIXELS holds the bytes of one input after another. For each, a line of JSON lists the outputs.
"""

import json
import sys

import numpy as np

runtime, file, pixels, shape, *names = sys.argv[1:]
if runtime == "opencv":
    import cv2

    cv2.setNumThreads(1)
    network = cv2.dnn.readNetFromONNX(file)
else:
    import openvino

    precision = {"INFERENCE_PRECISION_HINT": "f32"} if runtime == "openvino" else {}
    network = openvino.Core().compile_model(file, "CPU", precision | {"INFERENCE_NUM_THREADS": 1})

for image in np.memmap(pixels, np.uint8, "r").reshape(-1, *json.loads(shape)):
    if runtime == "opencv":
        network.setInput(np.array(image, np.float32))
        outputs = network.forward(names)
    else:
        found = network(np.array(image, np.float32))
        outputs = [found[name] for name in names]
    print(json.dumps([output.tolist() for output in outputs]))

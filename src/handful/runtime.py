"""The one place that starts onnxruntime, so that its telemetry is always off."""

import os
from pathlib import Path
from typing import Any


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(graph: bytes | Path, threads: int = 1) -> Any:
    """An `onnxruntime.InferenceSession` on the CPU. Several threads may call its `run` at once."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures reach the caller as exceptions
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
